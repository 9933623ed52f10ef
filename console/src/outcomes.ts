import {
  FAILED_OUTCOMES,
  REFUSALS,
  type ApprovalStatus,
  type Outcome,
  type TaskState,
} from './contract';

export interface Look {
  label: string;
  color: string;
}

/** In the order in which a chart stacks them. */
export const OUTCOME_LOOKS: Record<Outcome, Look> = {
  completed: { label: 'Completed', color: 'teal.6' },
  running: { label: 'Running', color: 'blue.4' },
  rejected: { label: 'Input rejected', color: 'indigo.3' },
  cut_short: { label: 'Cut short', color: 'orange.6' },
  canceled: { label: 'Canceled', color: 'gray.5' },
  rate_limited: { label: 'Rate limited', color: 'yellow.6' },
  plan_required: { label: 'Plan required', color: 'grape.4' },
  denied: { label: 'Not allowed', color: 'violet.7' },
  approval_required: { label: 'Approval required', color: 'cyan.5' },
  failed: { label: 'Failed', color: 'red.7' },
  unavailable: { label: 'Unavailable', color: 'pink.4' },
};

export const STATE_LOOKS: Record<TaskState, Look> = {
  working: { ...OUTCOME_LOOKS.running, label: 'Working' },
  'input-required': { label: 'Waiting for input', color: 'yellow.6' },
  completed: OUTCOME_LOOKS.completed,
  failed: OUTCOME_LOOKS.failed,
  canceled: OUTCOME_LOOKS.canceled,
};

export const APPROVAL_LOOKS: Record<ApprovalStatus, Look> = {
  waiting: { ...OUTCOME_LOOKS.approval_required, label: 'Waiting' },
  approved: { ...OUTCOME_LOOKS.running, label: 'Approved' },
  used: { ...OUTCOME_LOOKS.completed, label: 'Used' },
  denied: { ...OUTCOME_LOOKS.denied, label: 'Denied' },
  lapsed: { ...OUTCOME_LOOKS.canceled, label: 'Lapsed' },
};

// The outcomes behind two of the usage report's totals, as a filter of the ledger.
export const REFUSED = REFUSALS.join();
export const FAILED = FAILED_OUTCOMES.join();
