// Reading a resource and getting a prompt. The message of either call is the request's params.

import type { SkillConfig } from '../../catalog/file/skill-schema.js';
import type { JsonObject } from '../../platform/json/json.js';
import { INVALID_PARAMS } from '../../wire/json-rpc.js';
import {
  BAD_ARGUMENTS,
  MISSING_RESOURCE,
  partsOfContents,
  partsOfMessages,
  promptResult,
  readResult,
  RESOURCE_NOT_FOUND,
} from '../../wire/mcp/contents.js';
import type { Part } from '../../wire/parts.js';
import { SkillRejection } from '../failure.js';
import { readShape, RpcError } from '../transport/reply.js';
import { toolError } from './tool-errors.js';

export interface ContentMethod {
  method: string;
  partsOf(result: JsonObject): Part[];
  /** Turns an error that is about the caller's input into a rejection. Returns others unchanged. */
  failureOf(error: unknown, skill: SkillConfig): unknown;
}

export const isMissingResource = (error: unknown): error is RpcError =>
  error instanceof RpcError && [INVALID_PARAMS, RESOURCE_NOT_FOUND].includes(error.code);

const READ: ContentMethod = {
  method: 'resources/read',
  partsOf: (result) => partsOfContents(readShape(readResult, result)),
  failureOf(error, skill) {
    if (!isMissingResource(error)) return error;
    // A server may explain what is wrong with the URI, such as the form that an id must have.
    const words = typeof error.words === 'string' ? error.words : '';
    const explained = toolError(`${MISSING_RESOURCE}: ${words}`, skill, error.message);
    const saysMore = words !== '' && !/not found/i.test(words);
    if (saysMore && explained instanceof SkillRejection) return explained;
    return new SkillRejection(error.message, MISSING_RESOURCE).withCause(words);
  },
};

const GET_PROMPT: ContentMethod = {
  method: 'prompts/get',
  partsOf: (result) => partsOfMessages(readShape(promptResult, result)),
  failureOf(error, skill) {
    if (!(error instanceof RpcError) || error.code !== INVALID_PARAMS) return error;
    const words = typeof error.words === 'string' ? `: ${error.words}` : '';
    return toolError(BAD_ARGUMENTS + words, skill, error.message);
  },
};

/** Undefined if the skill is a tool. */
export function contentMethodOf({ resources, prompts }: SkillConfig): ContentMethod | undefined {
  if (resources) return READ;
  return prompts && GET_PROMPT;
}
