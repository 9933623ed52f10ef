import { setTimeout as sleep } from 'node:timers/promises';
import type { Follower } from '../calls/follower.js';
import type { Runner } from '../calls/runner.js';
import type { Listeners } from './listeners.js';

// While busy, new requests are still served this long, as proxies learn that we are not ready.
const LAME_DUCK_MS = 2000;
const LAST_WRITES_MS = 4000;
const POLL_MS = 20;

/** Lets running calls finish for up to `graceMs`, then fails those that are left. */
export async function drain(
  listeners: Listeners,
  runner: Runner,
  follower: Follower,
  graceMs: number,
): Promise<void> {
  const untilIdle = async (deadline: number): Promise<void> => {
    do await sleep(POLL_MS);
    while (listeners.openRequests + runner.count > 0 && Date.now() < deadline);
  };
  const graceEnds = Date.now() + graceMs;

  listeners.isDraining = true;
  await untilIdle(Math.min(graceEnds, Date.now() + LAME_DUCK_MS));
  listeners.stopAccepting();
  await untilIdle(graceEnds);

  runner.stopAll();
  follower.releaseAll();
  await untilIdle(Date.now() + LAST_WRITES_MS);
}
