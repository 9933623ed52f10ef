import type { ReplayAccount } from '../schemas/index.js';

export type Tally = Pick<ReplayAccount, 'attempts' | 'refusedThen' | 'refusedNow'>;

/** How many more attempts the proposal refuses; negative if it refuses fewer. */
export function harmOf({ refusedThen, refusedNow }: Tally): number {
  return refusedNow - refusedThen;
}
