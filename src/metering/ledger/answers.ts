// What the SQL function `commit_batch` answers, and what that means for each row of its batch.
import { fromStored } from '../../platform/database/stored-text.js';
import { weightOf, type Gauges } from '../limits/gauges.js';
import type { Attempt, Decision, Settled } from './records.js';
import { limitUses, type Level, type Reading } from '../limits/limit-use.js';

/** A batch's results. The keys are places in its lists. */
export interface Committed {
  /** For the settlements that ended their call. */
  ends: Map<number, Settled>;
  /** In the order in which they were made. */
  decisions: Map<number, Decision>;
  /** Accounts whose lock was held, and none of whose rows was looked at. */
  busy: string[];
  /** How far the clock was found to have stepped back, or 0. */
  clockStepMs: number;
}

type Answer =
  | { verdict: 'gauges'; uses: Level[] }
  | { verdict: 'clock_stepped'; clock: number; stamp: number }
  | ({ verdict: Exclude<Decision['verdict'], 'retry'>; slot: number } & Reading)
  | ({ verdict: 'retry'; slot: number } & RepeatedCall & Reading);

/** Slots count from 1. */
export interface BatchResult {
  busy: string[];
  endings: { slot: number; at: number; cost: number | null }[];
  answers: Answer[] | null;
}

interface RepeatedCall {
  call_id: string;
  task_id: string | null;
  at: number;
}

export function settled(endedAt: number, cost: number | bigint | null): Settled {
  return { endedAt, cost: cost === null ? undefined : Number(cost) };
}

/** Counts an admitted call in the gauges' levels, as `admit` did. */
function raise(levels: Level[], gauges: Gauges, attempt: Attempt): void {
  for (const place of gauges.covering(attempt)) {
    const [level, { limit }] = [levels[place - 1]!, gauges.all[place - 1]!];
    level[0] += weightOf(attempt, limit);
    if (limit.unit === 'cost') level[1]! += weightOf(attempt, limit);
  }
}

export function committedFrom(result: BatchResult, attempts: Attempt[], gauges: Gauges): Committed {
  const busy = result.busy.map(fromStored);
  const committed: Committed = { ends: new Map(), decisions: new Map(), busy, clockStepMs: 0 };
  for (const { slot, at, cost } of result.endings) committed.ends.set(slot - 1, settled(at, cost));
  let levels: Level[] | undefined;
  for (const answer of result.answers ?? []) {
    if (answer.verdict === 'gauges') {
      levels = answer.uses;
    } else if (answer.verdict === 'clock_stepped') {
      committed.clockStepMs = Math.max(committed.clockStepMs, answer.stamp - answer.clock);
    } else {
      const attempt = attempts[answer.slot - 1]!;
      const isRetry = answer.verdict === 'retry';
      const id = isRetry ? answer.call_id : attempt.id;
      if (levels && answer.verdict === 'admitted') raise(levels, gauges, attempt);
      const gauged = gauges.limiting(attempt).map((place) => levels![place - 1]!);
      committed.decisions.set(answer.slot - 1, {
        verdict: answer.verdict,
        id,
        taskId: (isRetry ? answer.task_id : attempt.taskId) ?? id,
        at: isRetry ? answer.at : answer.stamp,
        uses: limitUses(attempt, answer, gauged),
      });
    }
  }
  return committed;
}
