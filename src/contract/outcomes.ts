// The only statement of what each outcome means for quota and billing. SQL takes these as values.

/** The skill did the work, or began it. These count in every window. */
export const BILLABLE_OUTCOMES = ['completed', 'rejected', 'canceled', 'cut_short'] as const;

/** Admitted, and not billable. Once ended, these count in no day or month. */
export const FAILED_OUTCOMES = ['failed', 'unavailable'] as const;

/** Failed before the skill was reached. Once ended, these count in no rolling window either. */
export const UNREACHED_OUTCOMES = ['unavailable'] as const;

/** Never admitted. */
export const REFUSALS = ['rate_limited', 'plan_required'] as const;
export type Refusal = (typeof REFUSALS)[number];

export const OUTCOMES = ['running', ...BILLABLE_OUTCOMES, ...FAILED_OUTCOMES, ...REFUSALS] as const;
export type Outcome = (typeof OUTCOMES)[number];

/** How an admitted call can end. */
export type FinalOutcome = Exclude<Outcome, 'running' | Refusal>;

export function isBillable(outcome: string): boolean {
  return BILLABLE_OUTCOMES.some((billable) => billable === outcome);
}

export function isRefusal(outcome: string): outcome is Refusal {
  return REFUSALS.some((refusal) => refusal === outcome);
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
