// What is asked of the ledger and what it answers, and how the SQL in sql/ receives it.
import type { Charge, Quantities } from '../../contract/costs.js';
import { ROLLING_WINDOW_MS, type Limit } from '../../contract/limits.js';
import type { FinalOutcome, Protocol, Refusal, TaskState } from '../../contract/outcomes.js';
import { encodeRecords, type Field } from '../../platform/database/record-array.js';
import { toStored } from '../../platform/database/stored-text.js';
import { rememberingLast } from '../../platform/memo.js';
import type { Pieces } from '../../platform/json/pieces.js';
import { ABANDONED, stateOf } from '../../tasks/task.js';
import { isOnMeter, type Claim, type Gauge, type Gauges } from '../limits/gauges.js';
import type { LimitUse } from '../limits/limit-use.js';

/** Finds one admitted call in the ledger. */
export interface CallKey {
  id: string;
  at: number;
  account: string;
}

export interface StoredContent<Body = string | Pieces> {
  contextId: string;
  /** JSON text, or its UTF-8. */
  body: Body;
}

/** How the ledger recognises a retry. sql/3-retries.sql has the rules. */
export interface RetryKeys {
  /** Null if the request is never a retry. */
  retryKey: string | null;
  /** The key of the same message with its default skill named, or with that name left out. */
  aliasKey?: string;
  /** Names a request whose caller chose no idempotency key. */
  tag?: string;
  /** With a tag: whether to answer `twin_running` while an identical call runs. */
  waitsForCancel?: boolean;
}

/** The earlier call that a request repeats. */
export type Repeated =
  | { verdict: 'retry'; id: string; taskId: string; at: number; skill: string }
  | { verdict: 'twin_running'; ageMs: number };

export interface Attempt extends Claim, RetryKeys {
  id: string;
  /** The task of which this call is a turn. A first turn has its task's id. */
  taskId?: string;
  /** For a later turn: the task's latest call when it was read. Without it, only a retry passes. */
  follows?: string;
  client: string | null;
  credential: string | null;
  skill: string;
  plan: string | null;
  tokenPlan: string | null;
  protocol: Protocol;
  /** The id of the replica that will run it. */
  replica?: string;
  lifetimeMs: number;
  /** The working task to store, for long work and later turns. */
  content?: StoredContent<string>;
}

export interface Decision {
  /** A later turn is `overtaken` if its task is no longer as it was read. Nothing is recorded. */
  verdict: 'admitted' | 'overtaken' | Repeated['verdict'] | Refusal;
  repeated?: Repeated;
  /** These three describe the call, or for a retry the call that it repeats. */
  id: string;
  taskId: string;
  at: number;
  /** One for each of the attempt's limits and totals. They include this call, if it was admitted. */
  uses: LimitUse[];
}

export interface Settlement extends CallKey {
  kind?: 'ending';
  outcome: FinalOutcome;
  /** By default, only a completed call is. */
  billable?: boolean;
  /** It ended before its service was reached. By default, only an unavailable call did. */
  isUnreached?: boolean;
  /** The task's, where the outcome does not imply it. */
  state?: TaskState;
  reason?: string;
  /** Without one, a billable call is charged its whole hold. */
  charge?: Charge;
  quantities?: Quantities;
  /** Absent when the call is ended from outside the replica that runs it. */
  content?: StoredContent;
}

export interface Settled {
  endedAt: number;
  /** What it was charged, in millionths. Absent if its skill has no cost. */
  cost?: number;
}

/** The content of a call that has already ended. */
export interface LateContent extends CallKey {
  kind: 'late_content';
  content: StoredContent;
}

/** Asks the replica that runs a call to cancel it. */
export interface CancelRequest extends CallKey {
  kind: 'cancel_request';
  content?: undefined;
}

/** Whatever the ledger is told of a call after its admission. */
export type CallNews = Settlement | LateContent | CancelRequest;

const stored = (text: string | null | undefined) => text && toStored(text);
const rollingMs: Partial<Record<Limit['window'], number>> = ROLLING_WINDOW_MS;
const finiteAmount = ({ amount }: Limit) => Math.min(amount, Number.MAX_SAFE_INTEGER);

const LIMIT_FIELDS: Field<Limit>[] = [
  ['text', ({ window }) => window],
  ['int4', ({ window }) => rollingMs[window]],
  ['int8', finiteAmount],
];

const GAUGE_FIELDS: Field<Gauge>[] = [
  ['text', ({ account }) => stored(account)],
  ['text', ({ pool }) => pool],
  ['text', ({ subject }) => stored(subject)],
  ['text', ({ limit }) => limit.window],
  ['int4', ({ limit }) => rollingMs[limit.window]],
  ['int4', ({ renewsOn }) => renewsOn],
  ['bool', ({ limit }) => limit.unit === 'cost'],
  ['int8', ({ limit }) => finiteAmount(limit)],
];

const attemptFields = (gauges: Gauges): Field<Attempt>[] => [
  ['uuid', ({ id }) => id],
  ['uuid', ({ id, taskId }) => (taskId === id ? null : taskId)],
  ['uuid', ({ follows }) => follows],
  ['text', ({ account }) => stored(account)],
  ['text', ({ subject }) => stored(subject)],
  ['text', ({ client }) => stored(client)],
  ['text', ({ credential }) => stored(credential)],
  ['text', ({ skill }) => skill],
  ['text', ({ pool }) => pool],
  ['text', ({ plan }) => plan],
  ['text', ({ tokenPlan }) => tokenPlan],
  ['text', ({ protocol }) => protocol],
  ['records', encodeMeteredLimits],
  ['text', (row) => (gauges.all.length > 0 ? `{${gauges.limiting(row).join()}}` : null)],
  ['text', (row) => (gauges.all.length > 0 ? `{${gauges.covering(row).join()}}` : null)],
  ['int8', ({ hold }) => hold],
  ['uuid', ({ replica }) => replica],
  ['int4', ({ lifetimeMs }) => lifetimeMs],
  ['uuid', ({ retryKey }) => retryKey],
  ['uuid', ({ aliasKey }) => aliasKey],
  ['text', ({ tag }) => tag],
  ['bool', ({ waitsForCancel = false }) => waitsForCancel],
  ['text', ({ content }) => stored(content?.contextId)],
  ['text', ({ content }) => content?.body],
];

// Late content makes a task only for a call that was abandoned.
const SETTLEMENT_FIELDS: Field<Partial<Omit<Settlement, 'kind'>> & Pick<CallNews, 'kind'>>[] = [
  ['uuid', ({ id }) => id],
  ['timestamptz', ({ at }) => at],
  ['text', ({ account }) => stored(account)],
  ['text', ({ kind = 'ending' }) => kind],
  ['text', ({ outcome }) => outcome],
  ['bool', ({ outcome, billable }) => billable ?? outcome === 'completed'],
  ['bool', ({ outcome, isUnreached }) => isUnreached ?? outcome === 'unavailable'],
  ['int8', ({ charge }) => charge?.cost],
  ['bool', ({ charge }) => charge?.estimated],
  ['text', ({ quantities }) => quantities && JSON.stringify(quantities)],
  ['text', ({ outcome, state }) => state ?? stateOf(outcome ?? ABANDONED.outcome)],
  ['text', (row) => (row.outcome ? stored(row.reason) : ABANDONED.reason)],
  ['text', ({ content }) => stored(content?.contextId)],
];

// Most calls in a batch are on the same plan as the one before.
const encodeLimits = rememberingLast(
  (limits: Limit[]) => encodeRecords(LIMIT_FIELDS, limits),
  (one, other) =>
    one.length === other.length &&
    one.every(
      ({ window, amount }, at) => window === other[at]!.window && amount === other[at]!.amount,
    ),
);

export function encodeMeteredLimits(claim: Claim): Buffer | null {
  const limits = claim.limits?.filter((limit) => isOnMeter(claim, limit));
  return limits ? encodeLimits(limits) : null;
}

export function encodeGauges({ all }: Gauges): Buffer | null {
  return all.length > 0 ? encodeRecords(GAUGE_FIELDS, all) : null;
}

export function encodeAttempts(attempts: Attempt[], gauges: Gauges): Buffer {
  return encodeRecords(attemptFields(gauges), attempts);
}

export function encodeSettlements(settlements: CallNews[]): Buffer {
  return encodeRecords(SETTLEMENT_FIELDS, settlements);
}
