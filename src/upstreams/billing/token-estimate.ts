// Estimates how many tokens a prompt or an answer has. No vendor's tokenizer is used: the aim is to
// come within a factor of three of all of them. Results are fractions, so that pieces add up.

import { isJsonObject, parseJsonObject, type JsonObject } from '../../platform/json/json.js';
import { partList, type Part } from '../../wire/parts.js';

const BYTES_PER_TOKEN = 4;
// Tokenizers give digits and punctuation about twice the tokens that they give letters.
const DENSE_CHARACTERS = /[!-@[-`{-~]+/g;

// A model takes an image as about a thousand tokens, however long its base64 is.
const LEAST_FILE_TOKENS = 1000;
const FILE_CHARACTERS_PER_TOKEN = 1000;
const FILE_KEY = /^(data|bytes|blob|url|embedding)$|image|audio|file|b64|base64/i;
const ENCODED_FILE = /^(data:[^,\s]{0,200},)?[\w+/-]{256}/;

/** Where the model APIs put what the model wrote. */
const MODEL_TEXT_KEY =
  /^(text|content|delta|response|completion|refusal|thinking|reasoning(_content)?|arguments|partial_json|transcript)$/;
/** A tool call's arguments, where they are JSON and not text. */
const MODEL_JSON_KEY = /^(args|arguments|input)$/;
const MODEL_EVENT_TYPE = /^(response\.|message(_|$)|content_block_)/;
/** Keys that hold metadata about an answer, and not the answer itself. */
const ENVELOPE_KEY =
  /^(id|type|kind|object|model|role|index|status|state|stage|resultType|requestState|usage|_?meta(data)?|error|created|timestamp)$|(_id|Id|_at|At)$/;
const NO_OUTPUT_EVENT = /progress|status|ping|heartbeat|keep.?alive|^(start|done|end|close)$/i;
// A deeper value is counted as nothing, so that no reply can overflow the stack.
const MAX_DEPTH = 64;

/** Counting bytes suits most scripts: a Chinese character has three, and is nearly one token. */
export function tokensInText(text: string): number {
  const denseCharacters = text.length - text.replace(DENSE_CHARACTERS, '').length;
  return (Buffer.byteLength(text) + denseCharacters) / BYTES_PER_TOKEN;
}

export function tokensInFile(length: number): number {
  return Math.max(LEAST_FILE_TOKENS, length / FILE_CHARACTERS_PER_TOKEN);
}

/** Gives a value's tokens, or undefined to have those of its items or fields added up. */
type Counter = (value: unknown, key: string) => number | undefined;

function sumOf(value: unknown, count: Counter, key = '', depth = 0): number {
  const own = count(value, key);
  if (own !== undefined || depth > MAX_DEPTH) return own ?? 0;
  let sum = 0;
  if (Array.isArray(value)) {
    for (const item of value) sum += sumOf(item, count, key, depth + 1);
  } else if (isJsonObject(value)) {
    for (const name of Object.keys(value)) sum += sumOf(value[name], count, name, depth + 1);
  }
  return sum;
}

function tokensInString(text: string, key: string): number {
  const isFile = FILE_KEY.test(key) && ENCODED_FILE.test(text) && !text.includes(' ');
  return isFile ? tokensInFile(text.length) : tokensInText(text);
}

/** Keys and numbers count too, as a model reads them in a tool's schema or arguments. */
function tokensInJson(json: unknown): number {
  let inKeys = 0;
  const inValues = sumOf(json, (value, key) => {
    if (isJsonObject(value)) inKeys += tokensInText(Object.keys(value).join(''));
    if (typeof value === 'number') return tokensInText(String(value));
    return typeof value === 'string' ? tokensInString(value, key) : undefined;
  });
  return inKeys + inValues;
}

function tokensInPart(part: Part): number {
  if (part.kind === 'data') return tokensInJson(part.data);
  if (part.kind === 'file') return tokensInFile(part.file.bytes?.length ?? 0);
  // A caller that can send only text writes a request's fields, and its images, as JSON.
  const fields = part.text.startsWith('{') ? parseJsonObject(part.text) : undefined;
  return fields ? tokensInJson(fields) : tokensInText(part.text);
}

export function tokensInParts(parts: Part[]): number {
  return parts.reduce((sum, part) => sum + tokensInPart(part), 0);
}

/** Whether it has the shape of OpenAI's, Anthropic's, Gemini's or Ollama's replies. */
function isFromModel(reply: JsonObject): boolean {
  if (Array.isArray(reply.choices ?? reply.candidates) || reply.usageMetadata) return true;
  if (reply.object === 'response' || (reply.model && typeof reply.done === 'boolean')) return true;
  return typeof reply.type === 'string' && MODEL_EVENT_TYPE.test(reply.type);
}

function tokensFromModel(reply: JsonObject): number {
  // OpenAI's Responses API sends text once as deltas, and then again in several other events.
  const type = typeof reply.type === 'string' ? reply.type : '';
  if (type.startsWith('response.') && !type.endsWith('.delta')) return 0;
  return sumOf(reply, (value, key) => {
    if (typeof value === 'string') return MODEL_TEXT_KEY.test(key) ? tokensInText(value) : 0;
    return MODEL_JSON_KEY.test(key) ? tokensInJson(value) : undefined;
  });
}

/** The tokens of what a service answered, without the envelope. `perNumber` is what a number adds. */
export function tokensInReply(reply: unknown, perNumber = 0): number {
  if (isJsonObject(reply)) {
    if (isFromModel(reply)) return tokensFromModel(reply);
    const parts = Array.isArray(reply.parts) && partList.safeParse(reply.parts).data;
    if (parts) return tokensInParts(parts);
    // An MCP tool repeats its structured result as text.
    const { content, structuredContent } = reply;
    if (structuredContent) return Math.max(tokensInReply(content), tokensInJson(structuredContent));
  }
  return sumOf(reply, (value, key) => {
    if (ENVELOPE_KEY.test(key)) return 0;
    if (typeof value === 'number') return perNumber;
    return typeof value === 'string' ? tokensInString(value, key) : undefined;
  });
}

/** The same for one event of a stream, which may be progress or a heartbeat and so no output. */
export function tokensInEvent(event: unknown, name?: string, perNumber = 0): number {
  const fields = isJsonObject(event) ? event : {};
  const label = name ?? (typeof fields.type === 'string' ? fields.type : '');
  const isProgress = NO_OUTPUT_EVENT.test(label) || fields.progress !== undefined;
  if (event === '[DONE]' || (isProgress && !fields.parts)) return 0;
  const tokens = tokensInReply(event, perNumber);
  // A model sends no less than a token at a time.
  return tokens > 0 ? Math.max(1, tokens) : 0;
}
