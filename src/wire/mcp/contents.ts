// The results of `resources/read` and `prompts/get`, to and from parts. Text becomes a text part
// and a blob a file, so that tasks show and search them as they do a tool's result.

import { z } from 'zod';
import { isJsonObject, type JsonObject } from '../../platform/json/json.js';
import { asObject } from '../../platform/json/loose-json.js';
import { jsonObject, listOf, type Part } from '../parts.js';
import { blockForRevision, blockOf, EMPTY_RESULT, hasBlock, partOf } from './tools.js';

/** What a resource or a prompt's message has besides the content that its part holds. */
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
    const { text, ...resource } = asObject(content.resource);
    if (content.type === 'resource' && typeof text === 'string') {
      const item = { ...fields, content: { ...content, resource } };
      return { kind: 'text', text, metadata: { [MCP_ITEM]: item } };
    }
    const part = partOf(content);
    return { ...part, metadata: { ...part.metadata, [MCP_ITEM]: fields } };
  });
  return orEmpty(parts);
}

export function messagesOfParts(parts: Part[], revision: string): JsonObject[] {
  return parts.filter(hasBlock).map((part) => {
    const { content: frame, ...fields } = asObject(part.metadata?.[MCP_ITEM]);
    if (part.kind !== 'text' || !isJsonObject(frame)) {
      return { ...fields, content: blockForRevision(blockOf(part), revision) };
    }
    const resource = { ...asObject(frame.resource), text: part.text };
    return { ...fields, content: { ...frame, resource } };
  });
}
