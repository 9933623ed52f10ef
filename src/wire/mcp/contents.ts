// The results of `resources/read` and `prompts/get`, to and from parts. Text becomes a text part
// and a blob a file, so that tasks show and search them as they do a tool's result.

import { z } from 'zod';
import type { JsonObject } from '../../platform/json/json.js';
import { asObject } from '../../platform/json/loose-json.js';
import { jsonObject, listOf, type Part } from '../parts.js';
import { blockOf, EMPTY_RESULT, hasBlock, partOf } from './tools.js';

/** What a text resource has besides its text, or a prompt's message besides its content. */
const MCP_ITEM = 'ostiary/mcpItem';

/** The code of a missing resource before the stateless revision, which uses that of invalid params. */
export const RESOURCE_NOT_FOUND = -32002;
// A task keeps only the reason for its failure, so these words say which JSON-RPC error it was.
export const MISSING_RESOURCE = 'Resource not found';
export const BAD_ARGUMENTS = 'Invalid arguments';

export const readResult = z.object({ contents: listOf(jsonObject) });
export const promptResult = z.object({ messages: listOf(z.looseObject({ content: jsonObject })) });

const orEmpty = (parts: Part[]): Part[] => (parts.length > 0 ? parts : [EMPTY_RESULT]);

export function partsOfContents({ contents }: z.output<typeof readResult>): Part[] {
  const parts = contents.map((resource): Part => {
    const { text, ...fields } = resource;
    if (typeof text !== 'string') return partOf({ type: 'resource', resource });
    return { kind: 'text', text, metadata: { [MCP_ITEM]: fields } };
  });
  return orEmpty(parts);
}

export function contentsOfParts(parts: Part[]): JsonObject[] {
  return parts.filter(hasBlock).map((part) => {
    if (part.kind === 'text') return { ...asObject(part.metadata?.[MCP_ITEM]), text: part.text };
    return asObject(asObject(part.kind === 'data' ? part.data : blockOf(part)).resource);
  });
}

export function partsOfMessages({ messages }: z.output<typeof promptResult>): Part[] {
  const parts = messages.map(({ content, ...fields }): Part => {
    const part = partOf(content);
    return { ...part, metadata: { ...part.metadata, [MCP_ITEM]: fields } };
  });
  return orEmpty(parts);
}

export function messagesOfParts(parts: Part[]): JsonObject[] {
  return parts
    .filter(hasBlock)
    .map((part) => ({ ...asObject(part.metadata?.[MCP_ITEM]), content: blockOf(part) }));
}
