// How much an account may have waiting for approval, and how its members share that.

export const MAX_WAITING = 100;

export interface Held {
  subject: string;
  bytes: number;
}

/**
 * The waiting requests to evict so that a new one fits, or undefined if it cannot fit. The member
 * with the largest share loses its oldest request, unless the new request's own member would have a
 * share as large. `waiting` is oldest first.
 */
export function makeRoom<Request extends Held>(
  waiting: Request[],
  wanted: Held,
  maxBytes: number,
): Request[] | undefined {
  const kept = new Set(waiting);
  const bounds = [
    { most: MAX_WAITING, sizeOf: () => 1 },
    { most: maxBytes, sizeOf: ({ bytes }: Held) => bytes },
  ];
  for (const { most, sizeOf } of bounds) {
    const shares = new Map([[wanted.subject, sizeOf(wanted)]]);
    const add = ({ subject }: Held, size: number) =>
      shares.set(subject, (shares.get(subject) ?? 0) + size);
    for (const request of kept) add(request, sizeOf(request));

    while ([...shares.values()].reduce((sum, share) => sum + share) > most) {
      const largest = Math.max(...shares.values());
      if (largest === shares.get(wanted.subject)) return undefined;
      const oldest = [...kept].find(({ subject }) => shares.get(subject) === largest)!;
      kept.delete(oldest);
      add(oldest, -sizeOf(oldest));
    }
  }
  return waiting.filter((request) => !kept.has(request));
}
