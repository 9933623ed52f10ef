// What a rule sees of a message: `args` and `text`.

import { parse as parseStrictly } from 'lossless-json';
import { unescape } from 'node:querystring';
import type { SkillConfig } from '../catalog/file/skill-schema.js';
import { GatewayError } from '../platform/errors.js';
import { ExactNumber, parseJsonObject, type JsonObject } from '../platform/json/json.js';
import { asList, asObject } from '../platform/json/loose-json.js';
import { fieldsOf, textOf } from '../upstreams/adapter.js';
import { capabilitiesOf } from '../upstreams/protocols.js';
import type { Message, Part } from '../wire/parts.js';
import { MAX_LEVELS } from './masks/escapes.js';

const MAX_READINGS = 16;

export type Content = Pick<Message, 'parts' | 'metadata'>;

const looksLikeJson = (text: string): boolean => text.trimStart().startsWith('{');

const HOLDS_JSON = /^\s*(\{|\[\s*["[{])/;

/** The text after each round of decoding its escapes, since JSON strings may hold more JSON. */
function withoutEscapes(json: string, levels = MAX_LEVELS): string[] {
  const read = json.replace(/(?:\\(?:u[\da-fA-F]{4}|["\\/bfnrt])){1,1000}/g, (escapes) =>
    String(JSON.parse(`"${escapes}"`)),
  );
  if (read === json) return [];
  return [read, ...(levels > 1 ? withoutEscapes(read, levels - 1) : [])];
}

function hasRepeatedKey(json: string): boolean {
  try {
    parseStrictly(json);
    return false;
  } catch {
    return true;
  }
}

/** The texts that a service may take for JSON: all the text together, or else each part's. */
function jsonTextsIn(parts: Part[]): string[] {
  const texts = parts.filter((part) => part.kind === 'text').map(({ text }) => text.trim());
  const whole = texts.length > 1 && texts.some(looksLikeJson) && textOf(parts).trim();
  return whole && parseJsonObject(whole) ? [whole] : texts.filter(looksLikeJson);
}

/** A service that gets the parts themselves may find its fields in any of them. */
function readingsOfParts(parts: Part[]): JsonObject[] | undefined {
  const readings = parts.filter((part) => part.kind === 'data').map(({ data }) => data);
  const texts = jsonTextsIn(parts);
  if (readings.length + texts.length > MAX_READINGS) return undefined;
  for (const text of texts) {
    const fields = parseJsonObject(text);
    // Parsers differ on broken JSON, and on which of two values for one key counts.
    if (!fields || hasRepeatedKey(text)) return undefined;
    readings.push(fields);
  }
  return readings.length > 0 ? readings : [{ text: textOf(parts) }];
}

/** A server may take a URI as it is written, in its normal form, or with every escape undone. */
function readingsOfResource(params: JsonObject): JsonObject[] {
  const unescaped = String(params.uri).replace(/%[\da-f]{2}/gi, (escape) => {
    const character = unescape(escape);
    return /[\w.~/-]/.test(character) ? character : escape.toUpperCase();
  });
  const uri = URL.canParse(unescaped) ? new URL(unescaped).href : unescaped;
  return [...new Set([params.uri, uri, unescape(uri)])].map((each) => ({ uri: each }));
}

/** A prompt's arguments are fields like a tool's. Only one that it declares may replace `name`. */
function fieldsOfPrompt({ prompts }: SkillConfig, params: JsonObject): JsonObject {
  const given = asObject(params.arguments);
  const prompt = prompts?.definitions.find(({ name }) => name === params.name);
  const declaresName = asList(prompt?.arguments).some((each) => asObject(each).name === 'name');
  return declaresName ? { ...params, ...given } : { ...given, ...params };
}

/**
 * Each set of fields that the service may read in a message. There is usually one. Undefined if the
 * gateway cannot tell what the service would read.
 */
export function readingsOf(skill: SkillConfig, { parts }: Content): JsonObject[] | undefined {
  const { kind, argumentsOf } = capabilitiesOf(skill);
  try {
    if (kind === 'resources') return readingsOfResource(fieldsOf(parts));
    if (kind === 'prompts') return [fieldsOfPrompt(skill, fieldsOf(parts))];
    return argumentsOf ? [argumentsOf(parts)] : readingsOfParts(parts);
  } catch (error) {
    if (error instanceof GatewayError) return undefined;
    throw error;
  }
}

function collectStrings(value: unknown, strings: string[]): void {
  if (typeof value === 'string') strings.push(value);
  else if (typeof value === 'object' && value !== null && !(value instanceof ExactNumber)) {
    for (const item of Object.values(value)) collectStrings(item, strings);
  }
}

/** Every string in a message, one to a line. */
export function allTextOf({ parts, metadata }: Content): string {
  const strings: string[] = [];
  for (const part of parts) {
    if (part.kind === 'text') strings.push(part.text);
    else if (part.kind === 'data') collectStrings(part.data, strings);
    else collectStrings([part.file.name, part.file.uri], strings);
    collectStrings(part.metadata, strings);
  }
  // The skill's id only addresses the message, and MCP has it elsewhere.
  if (metadata) collectStrings({ ...metadata, skillId: undefined }, strings);
  // In JSON, an escape can stand for any letter. So text with escapes is added again without them.
  if (!strings.some((text) => HOLDS_JSON.test(text))) return strings.join('\n');
  const escaped = strings.filter((text) => text.includes('\\'));
  return strings.concat(escaped.flatMap((text) => withoutEscapes(text))).join('\n');
}

/** A rule's `text` for a request. For a resource, it has each way of reading the URI. */
export function textFor(skill: SkillConfig, request: Content): string {
  const readings = skill.resources && readingsOf(skill, request);
  return readings ? readings.map(({ uri }) => uri).join('\n') : allTextOf(request);
}
