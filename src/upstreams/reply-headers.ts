import { REPLY_HEADERS, type Part } from '../wire/parts.js';
import type { Reply } from './transport/reply.js';

/** Adds the named headers of the reply to the first part's metadata. */
export function withReplyHeaders(parts: Part[], reply: Reply | undefined, names: string[]): Part[] {
  if (names.length === 0) return parts;
  const [first, ...others] = parts;
  if (!first || !reply) return parts;
  const found = names
    .filter((name) => Object.hasOwn(reply.headers, name))
    .map((name) => [name, [reply.headers[name]].flat().join(', ')] as const);
  if (found.length === 0) return parts;
  const metadata = { ...first.metadata, [REPLY_HEADERS]: Object.fromEntries(found) };
  return [{ ...first, metadata }, ...others];
}
