// What the SQL function `commit_batch` answers, and what that means for each row of its batch.
import { fromStored } from '../../platform/database/stored-text.js';
import { weightOf, type Gauges } from '../limits/gauges.js';
import type { Attempt, Decision, Repeated, Settled } from './records.js';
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
  | ({ verdict: Decision['verdict']; slot: number; repeated: RepeatedRow | null } & Reading);

/** Slots count from 1. */
export interface BatchResult {
  busy: string[];
  endings: { slot: number; at: number; cost: number | null }[];
  answers: Answer[] | null;
}

export interface RepeatedRow {
  verdict: Repeated['verdict'] | null;
  call_id: string;
  task_id: string | null;
  skill: string;
  at: number;
  twin_age_ms: number;
}

export function repeatedFrom(row: RepeatedRow | null): Repeated | undefined {
  if (!row?.verdict) return undefined;
  const { verdict, call_id: id, at, skill } = row;
  if (verdict === 'twin_running') return { verdict, ageMs: row.twin_age_ms };
  return { verdict, id, taskId: row.task_id ?? id, at, skill };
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
      const repeated = repeatedFrom(answer.repeated);
      const earlier = repeated?.verdict === 'retry' ? repeated : undefined;
      if (levels && answer.verdict === 'admitted') raise(levels, gauges, attempt);
      const gauged = gauges.limiting(attempt).map((place) => levels![place - 1]!);
      committed.decisions.set(answer.slot - 1, {
        verdict: answer.verdict,
        repeated,
        id: earlier?.id ?? attempt.id,
        taskId: earlier?.taskId ?? attempt.taskId ?? attempt.id,
        at: earlier?.at ?? answer.stamp,
        uses: limitUses(attempt, answer, gauged),
      });
    }
  }
  return committed;
}
