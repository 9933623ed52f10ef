import { randomUUID } from 'node:crypto';

/** A UUIDv7. Its random bits come from randomUUID, which is many times cheaper than a fresh draw. */
export function newCallId(): string {
  const time = Date.now().toString(16).padStart(12, '0');
  return `${time.slice(0, 8)}-${time.slice(8)}-7${randomUUID().slice(15)}`;
}
