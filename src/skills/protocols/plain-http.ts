import { isJsonObject } from '../../json/json.js';
import type { Part } from '../../tasks/task.js';
import { SkillFailure, SkillRejection } from '../failure.js';
import { parseReplyJson, type Reply } from '../transport/reply.js';

// What the protocols share about statuses and bodies.

const REJECTING_STATUSES = new Set([400, 409, 410, 413, 422]);

export function unexpectedStatus({ status }: Reply): SkillFailure {
  const isRedirect = status >= 300 && status < 400;
  return new SkillFailure(`HTTP ${status}${isRedirect ? '; redirects are not followed' : ''}`);
}

/** What a status other than 2xx means. A bare 404 is a wrong `url`, unless it names a resource. */
export function refusal(reply: Reply, { namesResource = false } = {}): SkillFailure {
  const body = reply.jsonIfAny();
  const words = isJsonObject(body) && isJsonObject(body.error) ? body.error.message : undefined;
  const isNotFound = reply.status === 404 && (namesResource || typeof words === 'string');
  if (!isNotFound && !REJECTING_STATUSES.has(reply.status)) return unexpectedStatus(reply);
  return new SkillRejection(`HTTP ${reply.status}`, words);
}

export function dataPart(value: unknown): Part {
  return { kind: 'data', data: isJsonObject(value) ? value : { value } };
}

/** A whole body as one part. With no Content-Type, a JSON object or list still counts as JSON. */
export function bodyAsPart(reply: Reply): Part {
  const text = reply.text();
  if (reply.isJson && text !== '') return dataPart(parseReplyJson(text));
  const undeclared = reply.type === '' ? reply.jsonIfAny() : undefined;
  const isStructured = isJsonObject(undeclared) || Array.isArray(undeclared);
  return isStructured ? dataPart(undeclared) : { kind: 'text', text };
}
