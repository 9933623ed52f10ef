// The database gives each new call, refund and change its time. If its clock steps back, such a row
// looks back-dated. So this process notes the times of the rows that it wrote itself, and the seals
// can tell the two apart.
let earliest = Infinity;

export function noteStamp(at: number): void {
  earliest = Math.min(earliest, at);
}

/** The earliest time that has been noted since this was last called. */
export function takeEarliestStamp(): number {
  const stamp = earliest;
  earliest = Infinity;
  return stamp;
}
