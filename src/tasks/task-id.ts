import { randomUUID } from 'node:crypto';

/** A UUIDv7. Its random bits come from randomUUID, which is many times cheaper than a fresh draw. */
export function newTaskId(): string {
  const time = Date.now().toString(16).padStart(12, '0');
  return `${time.slice(0, 8)}-${time.slice(8)}-7${randomUUID().slice(15)}`;
}

/** Task ids are UUIDv7: those made before `time` are below this, and all later ones are not. */
export function firstTaskIdAt(time: number): string {
  return Math.max(0, time).toString(16).padStart(12, '0').padEnd(32, '0');
}
