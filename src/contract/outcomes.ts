// How a call can end. Whether it is billable is a separate field of its row in the ledger.

/** Faults of the service or the gateway. They are never billable. */
export const FAILED_OUTCOMES = ['failed', 'unavailable'] as const;

/** The message was not sent, so sending it again is a new call and not a retry. */
export const UNREACHED_OUTCOMES = ['unavailable'] as const;

/** The outcomes of calls that a rule refused. */
export const RULE_REFUSALS = ['denied', 'approval_required'] as const;

/** The outcomes of calls that were refused before they ran. */
export const REFUSALS = ['rate_limited', 'plan_required', ...RULE_REFUSALS] as const;
export type Refusal = (typeof REFUSALS)[number];

export const OUTCOMES = [
  'running',
  'completed',
  'rejected',
  'canceled',
  'cut_short',
  ...FAILED_OUTCOMES,
  ...REFUSALS,
] as const;
export type Outcome = (typeof OUTCOMES)[number];

/** How an admitted call can end. */
export type FinalOutcome = Exclude<Outcome, 'running' | Refusal>;

export function isRefusal(outcome: string): outcome is Refusal {
  return REFUSALS.some((refusal) => refusal === outcome);
}

export function isRuleRefusal(outcome: string): boolean {
  return RULE_REFUSALS.some((refusal) => refusal === outcome);
}

export const PROTOCOLS = ['a2a-0.3', 'a2a-1.0', 'mcp'] as const;
export type Protocol = (typeof PROTOCOLS)[number];

export const TASK_STATES = [
  'working',
  'input-required',
  'completed',
  'failed',
  'canceled',
] as const;
export type TaskState = (typeof TASK_STATES)[number];

/** How a skill or a service is doing, worst first. */
export const HEALTHS = ['unreachable', 'failing', 'healthy', 'idle'] as const;
export type Health = (typeof HEALTHS)[number];
