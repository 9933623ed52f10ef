import { setTimeout as sleep } from 'node:timers/promises';
import type { ChangeNotices } from '../api/mcp/notices/change-notices.js';
import type { Follower } from '../calls/follower.js';
import type { Runner } from '../calls/runner.js';
import type { WaitingTasks } from '../calls/waiting-tasks.js';
import type { Ledger } from '../metering/ledger/ledger.js';
import type { Listeners } from './listeners.js';

// A busy replica accepts new requests for this long, while proxies learn that it is not ready.
const LAME_DUCK_MS = 2000;
// Calls that outlast `shutdownGrace` are failed, and get this long to record that.
const LAST_WRITES_MS = 4000;
// Even under load there are moments with no open request, so one quiet poll does not mean idle.
const QUIET_POLLS = 10;
const POLL_MS = 20;

interface Work {
  listeners: Listeners;
  runner: Runner;
  follower: Follower;
  waitingTasks: WaitingTasks;
  ledger: Ledger;
  notices: ChangeNotices;
}

/** Lets running calls finish for up to `graceMs`, then fails those that are left. */
export async function drain(work: Work, graceMs: number): Promise<void> {
  const { listeners, runner, follower, waitingTasks, ledger, notices } = work;
  // The ledger may be admitting a call whose caller has hung up.
  const isBusy = (): boolean => listeners.openRequests + runner.count > 0 || ledger.isBusy;
  const fallsIdleBy = async (deadline: number): Promise<boolean> => {
    let quietPolls = 0;
    while (quietPolls < QUIET_POLLS) {
      await sleep(POLL_MS);
      quietPolls = isBusy() ? 0 : quietPolls + 1;
      if (quietPolls === 0 && Date.now() >= deadline) return false;
    }
    return true;
  };
  const graceEnds = Date.now() + graceMs;

  listeners.isDraining = true;
  notices.close();
  await fallsIdleBy(Math.min(graceEnds, Date.now() + LAME_DUCK_MS));
  await listeners.stopAccepting();
  // A task may wait hours for its caller's answer, so the drain does not wait for its subscribers.
  waitingTasks.releaseAll();
  if (await fallsIdleBy(graceEnds)) return;

  runner.stopAll();
  follower.releaseAll();
  await fallsIdleBy(Date.now() + LAST_WRITES_MS);
}
