// MCP's tools and their results, to and from parts.

import { isSpecType, type CallToolResult, type ContentBlock } from '@modelcontextprotocol/server';
import { z } from 'zod';
import {
  isJsonObject,
  parseJsonObject,
  stringifyJson,
  type JsonObject,
} from '../../platform/json/json.js';
import { dataPart, jsonObject, listOf, optional, type Part } from '../parts.js';
import { blockOfFile, fileOfBlock } from './files.js';

// These keys of a part's metadata let a tool's result be put together again as it was.
/** True on a data part that is a content block. False on the text that stands for no block at all. */
export const MCP_BLOCK = 'ostiary/mcpBlock';
/** What a block has besides its text or bytes, such as annotations. */
export const MCP_FIELDS = 'ostiary/mcpFields';
/** True where `structuredContent` is no object, and so is under the key `value`. */
const MCP_VALUE = 'ostiary/mcpValue';

export const NEEDS_TASKS = "requires MCP's tasks, which the gateway does not use";

/** A field that is left out if it is odd, so that one tool cannot spoil a list. */
const lenient = <T extends z.ZodType>(schema: T) => schema.optional().catch(undefined);

export const listedTool = z
  .object({
    name: z.string().catch(''),
    title: lenient(z.string()),
    description: lenient(z.string()),
    inputSchema: lenient(jsonObject),
    outputSchema: lenient(jsonObject),
    annotations: lenient(jsonObject),
    icons: lenient(listOf(jsonObject)),
    _meta: lenient(jsonObject),
    execution: lenient(jsonObject),
  })
  .catch({ name: '' })
  .transform(({ execution, ...tool }) => ({
    ...tool,
    requiresTasks: execution?.taskSupport === 'required',
  }));

export type ListedTool = z.output<typeof listedTool>;

export const toolAnswer = z.object({
  content: optional(listOf(jsonObject)),
  structuredContent: z.unknown().optional(),
  isError: optional(z.boolean()),
});

/** A block that is neither text nor a file is passed on as data, as the server wrote it. */
export function partOf(block: JsonObject): Part {
  const { type, text, ...fields } = block;
  if (type !== 'text' || typeof text !== 'string') {
    const { file, frame } = fileOfBlock(block) ?? {};
    if (file) return { kind: 'file', file, ...(frame && { metadata: { [MCP_FIELDS]: frame } }) };
    return { kind: 'data', data: block, metadata: { [MCP_BLOCK]: true } };
  }
  const hasFields = Object.keys(fields).length > 0;
  return { kind: 'text', text, ...(hasFields && { metadata: { [MCP_FIELDS]: fields } }) };
}

/** Stands for a result with no content, as an answer needs at least one part. */
export const EMPTY_RESULT: Part = { kind: 'text', text: '', metadata: { [MCP_BLOCK]: false } };

export const hasBlock = (part: Part): boolean => part.metadata?.[MCP_BLOCK] !== false;

/** Reads a tool's result as parts. */
export function partsOfResult(content: JsonObject[], structured: unknown): Part[] {
  const parts = content.map(partOf);
  if (isJsonObject(structured)) parts.push(dataPart(structured));
  else if (structured !== undefined) {
    parts.push({ ...dataPart(structured), metadata: { [MCP_VALUE]: true } });
  }
  return parts.length > 0 ? parts : [EMPTY_RESULT];
}

export const textBlock = (text: string): ContentBlock => ({ type: 'text', text });

/** A client throws on a kind of block that is newer than its revision, so it gets an older kind. */
export function blockForRevision(block: ContentBlock, revision: string): ContentBlock {
  if (block.type === 'resource_link' && revision < '2025-06-18') {
    const { type, annotations, _meta, icons, ...link } = block;
    return { type: 'text', text: stringifyJson(link), annotations };
  }
  if (block.type === 'audio' && revision < '2025-03-26') {
    const { mimeType, data: blob, annotations } = block;
    return {
      type: 'resource',
      resource: { uri: 'attachment:///audio', mimeType, blob },
      annotations,
    };
  }
  return block;
}

const isBlock = (part: Part): boolean => part.metadata?.[MCP_BLOCK] === true;

/** Clients refuse a whole result for one malformed block, so that is sent as plain text. */
export function blockOf(part: Part): ContentBlock {
  if (part.kind === 'data') {
    const { data } = part;
    return isBlock(part) && isSpecType.ContentBlock(data) ? data : textBlock(stringifyJson(data));
  }
  const fields = part.metadata?.[MCP_FIELDS];
  if (part.kind === 'file') return blockOfFile(part.file, fields);
  const block: unknown = isJsonObject(fields) && { ...fields, ...textBlock(part.text) };
  return block && isSpecType.ContentBlock(block) ? block : textBlock(part.text);
}

/** The JSON objects in the text parts, serialized without whitespace. */
function jsonInText(parts: Part[]): Set<string> {
  const texts = parts.flatMap((part) => (part.kind === 'text' ? part.text.trim() : []));
  const objects = texts.flatMap((text) => (text.startsWith('{') && parseJsonObject(text)) || []);
  return new Set(objects.map((object) => stringifyJson(object)));
}

export function contentOf(parts: Part[]): ContentBlock[] {
  let alreadySaid: Set<string> | undefined;
  return parts.flatMap((part): ContentBlock[] => {
    if (part.kind !== 'data' || isBlock(part)) return [blockOf(part)];
    // Data is repeated as text, because many clients show the model nothing else.
    const json = stringifyJson(part.data);
    alreadySaid ??= jsonInText(parts);
    return alreadySaid.has(json) ? [] : [textBlock(json)];
  });
}

/** The result that an MCP tool wrote, from the parts that it was read as. */
export function resultAsWritten(parts: Part[]): CallToolResult {
  const structured = parts.find((part) => part.kind === 'data' && !isBlock(part));
  const blocks = parts.filter((part) => part !== structured && hasBlock(part));
  const content = blocks.map(blockOf);
  if (structured?.kind !== 'data') return { content };
  const { data, metadata } = structured;
  return { content, structuredContent: metadata?.[MCP_VALUE] ? data.value : data };
}

/** Writes any other skill's parts as a tool's result. */
export function resultOfParts(parts: Part[]): CallToolResult {
  const content = contentOf(parts);
  const data = parts.flatMap((part) => (part.kind === 'data' && !isBlock(part) ? [part.data] : []));
  if (data.length === 0) return { content };
  return { content, structuredContent: data.length === 1 ? data[0] : { items: data } };
}
