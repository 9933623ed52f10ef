// What is asked of the ledger and what it answers. record-types.ts sends these to sql/.
import type { Charge, Quantities } from '../../contract/costs.js';
import type { FinalOutcome, Protocol, Refusal, TaskState } from '../../contract/outcomes.js';
import type { Pieces } from '../../platform/json/pieces.js';
import type { Claim } from '../limits/gauges.js';
import type { LimitUse } from '../limits/limit-use.js';

/** Identifies one admitted call in the ledger. */
export interface CallKey {
  id: string;
  at: number;
  account: string;
}

export interface StoredContent<Body = string | Pieces> {
  contextId: string;
  /** JSON text, or its UTF-8. */
  body: Body;
  /** With the retention `none`: it is stored only while someone waits for it. */
  isAwaited?: boolean;
}

/** How the ledger recognises a retry. sql/4-retries.sql has the rules. */
export interface RetryKeys {
  /** Null if the request is never a retry. */
  retryKey: string | null;
  /** A second key to look for, such as that of the same message with its default skill named. */
  aliasKey?: string;
  /** Identifies this request, if its retry key is a hash of its content and not an idempotency key. */
  tag?: string;
  /** With a tag: whether to answer `twin_running` while an identical call may yet be canceled. */
  waitsForCancel?: boolean;
  /** The task that the request answers. A first turn has none, and its id becomes its task's. */
  taskId?: string;
}

/** The earlier call that a request repeats. */
export type Repeated =
  | { verdict: 'retry'; id: string; taskId: string; at: number; skill: string }
  | { verdict: 'twin_running'; ageMs: number };

export interface Attempt extends Claim, RetryKeys {
  id: string;
  /** For a later turn: the task's latest call when it was read. Without it, only a retry passes. */
  follows?: string;
  /** It answers an elicitation, and so is not counted as a call. */
  isLaterRound?: boolean;
  client: string | null;
  credential: string | null;
  skill: string;
  plan: string | null;
  tokenPlan: string | null;
  protocol: Protocol;
  /** The rule that matched. The attempt is refused, unless its `approvalKey` has been approved. */
  rule?: string;
  approvalKey?: string;
  /** The id of the replica that will run it. */
  replica?: string;
  lifetimeMs: number;
  /** Its skill's own retention, if it has one. */
  retentionMs?: number;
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
  /** Default: true only for a completed call. */
  billable?: boolean;
  /** It ended before its service was reached. Default: true only for an unavailable call. */
  isUnreached?: boolean;
  /** The task's state, where the outcome does not imply it. */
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
