import { endOfTurn } from '../event-loop.js';
import { FairSemaphore } from './semaphore.js';

const thread = new FairSemaphore({ perAccount: 1, total: 1 });
// A step shorter than this delays nobody noticeably.
const LONG_STEP_MS = 20;
// Short steps follow each other for this long before other sockets are read.
const RUN_OF_STEPS_MS = 2;
let runStartedAt: number | undefined;

/**
 * Await this just before one long synchronous step, such as parsing megabytes. Accounts take turns
 * on the thread, and a pause after each long step lets small calls through.
 */
export async function takeTurn(account: string): Promise<void> {
  const turn = thread.permit(account);
  await turn.growTo(1);
  const startedAt = performance.now();
  if (runStartedAt === undefined) void endOfTurn().then(() => (runStartedAt = undefined));
  const runEndsAt = (runStartedAt ??= startedAt) + RUN_OF_STEPS_MS;
  // Node runs pending promise callbacks before this one, so by then the step is done.
  process.nextTick(() => {
    const now = performance.now();
    if (now < runEndsAt) turn.release();
    else if (now - startedAt < LONG_STEP_MS) setImmediate(() => turn.release());
    else setTimeout(() => turn.release(), (now - startedAt) / 4);
  });
}

/** For the turns of work that an operator or several accounts need. No account's id is empty. */
export const NO_ACCOUNT = '';

/** Yields the items, and waits for another turn whenever the loop over them has run for `turnMs`. */
export async function* inTurns<Item>(
  account: string,
  items: Iterable<Item>,
  turnMs = RUN_OF_STEPS_MS,
): AsyncGenerator<Item> {
  let turnEndsAt = performance.now() + turnMs;
  for (const item of items) {
    if (performance.now() > turnEndsAt) {
      await takeTurn(account);
      turnEndsAt = performance.now() + turnMs;
    }
    yield item;
  }
}
