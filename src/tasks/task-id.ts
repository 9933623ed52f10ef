/** Task ids are UUIDv7: those made before `time` are below this, and all later ones are not. */
export function firstTaskIdAt(time: number): string {
  return Math.max(0, time).toString(16).padStart(12, '0').padEnd(32, '0');
}
