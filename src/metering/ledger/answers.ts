// What the SQL function `commit_batch` answers, and what that means for each row of its batch.
import { fromStored } from '../../platform/database/stored-text.js';
import { weightOf, type Gauges } from '../limits/gauges.js';
import type { Attempt, Decision, Repeated, Settled } from './records.js';
import { limitUses, type Level, type MeterReading } from '../limits/limit-use.js';

/** A batch's results. The keys are indexes into its settlements and its attempts. */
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

type Answer = MeterReading & {
  verdict: Decision['verdict'];
  slot: number;
  repeated: RepeatedRow | null;
};

/** Slots count from 1. */
export interface BatchResult {
  busy: string[];
  endings: { slot: number; at: number; cost: number | null }[];
  decisions: {
    answers: Answer[] | null;
    levels: Level[] | null;
    clock_step_ms: number | null;
  } | null;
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

/** Counts an admitted call in the gauges' levels, as SQL's `raise_levels` did. */
function raise(levels: Level[], gauges: Gauges, attempt: Attempt): void {
  const hasCredits = (place: number): boolean => levels[place - 1]![2] !== null;
  const own = gauges.limiting(attempt).find(hasCredits);
  const room = own ? gauges.all[own - 1]!.limit.amount - levels[own - 1]![0] : Infinity;
  const creditHold = Math.max(0, (attempt.hold ?? 0) - Math.max(0, room));
  for (const place of gauges.covering(attempt)) {
    const [level, { limit }] = [levels[place - 1]!, gauges.all[place - 1]!];
    const weight = weightOf(attempt, limit) - (hasCredits(place) ? creditHold : 0);
    level[0] += weight;
    if (limit.unit === 'cost') level[1]! += weight;
    if (hasCredits(place)) level[2]! -= creditHold;
  }
}

export function committedFrom(result: BatchResult, attempts: Attempt[], gauges: Gauges): Committed {
  const busy = result.busy.map(fromStored);
  const { answers, levels, clock_step_ms: clockStepMs } = result.decisions ?? {};
  const ends = new Map<number, Settled>();
  for (const { slot, at, cost } of result.endings) ends.set(slot - 1, settled(at, cost));
  const decisions = new Map<number, Decision>();
  for (const answer of answers ?? []) {
    const attempt = attempts[answer.slot - 1]!;
    const repeated = repeatedFrom(answer.repeated);
    const earlier = repeated?.verdict === 'retry' ? repeated : undefined;
    if (levels && answer.verdict === 'admitted') raise(levels, gauges, attempt);
    const gauged = gauges.limiting(attempt).map((place) => levels![place - 1]!);
    decisions.set(answer.slot - 1, {
      verdict: answer.verdict,
      repeated,
      id: earlier?.id ?? attempt.id,
      taskId: earlier?.taskId ?? attempt.taskId ?? attempt.id,
      at: earlier?.at ?? answer.stamp,
      uses: limitUses(attempt, answer, gauged),
    });
  }
  return { ends, decisions, busy, clockStepMs: clockStepMs ?? 0 };
}
