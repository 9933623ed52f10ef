import { randomUUID } from 'node:crypto';

const hexOf = (time: number): string => time.toString(16).padStart(12, '0');

/** A UUIDv7. The uuid package's would stay ahead of a clock that has been corrected. */
export function newTaskId(): string {
  const time = hexOf(Date.now());
  return `${time.slice(0, 8)}-${time.slice(8)}-7${randomUUID().slice(15)}`;
}

/** When the id was made, on its gateway's clock. */
export function timeOfTaskId(id: string): number {
  return parseInt(id.slice(0, 8) + id.slice(9, 13), 16);
}

/** Task ids are UUIDv7: those made before `time` are below this, and all later ones are not. */
export function firstTaskIdAt(time: number): string {
  return hexOf(Math.max(0, time)).padEnd(32, '0');
}
