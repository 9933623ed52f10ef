// The records that the functions in sql/ receive. Their SQL types are generated from these lists.
import { isMonthlyTotal, ROLLING_WINDOW_MS, TOTAL, type Limit } from '../../contract/limits.js';
import { C_TEXT, RecordType } from '../../platform/database/record-array.js';
import { toStored } from '../../platform/database/stored-text.js';
import { ABANDONED, stateOf } from '../../tasks/task.js';
import { isOnMeter, type Claim, type Gauge, type Gauges } from '../limits/gauges.js';
import type { Attempt, CallNews, Settlement } from './records.js';

const stored = (text: string | null | undefined) => text && toStored(text);
const rollingMs: Partial<Record<Limit['window'], number>> = ROLLING_WINDOW_MS;
const finiteAmount = ({ amount }: Limit) => Math.min(amount, Number.MAX_SAFE_INTEGER);

/** A limit that a meter counts. */
const QUOTA = new RecordType<Limit>('quota', {
  period: ['text', ({ window }) => window],
  rolling_ms: ['int4', ({ window }) => rollingMs[window]],
  amount: ['int8', finiteAmount],
});

const GAUGE = new RecordType<Gauge>('gauge', {
  account: [C_TEXT, ({ account }) => stored(account)],
  pool: [C_TEXT, ({ pool }) => pool],
  subject: [C_TEXT, ({ subject }) => stored(subject)],
  period: ['text', ({ limit }) => limit.window],
  rolling_ms: ['int4', ({ limit }) => rollingMs[limit.window]],
  renews_on: ['int4', ({ renewsOn }) => renewsOn],
  is_cost: ['bool', ({ limit }) => limit.unit === 'cost'],
  amount: ['int8', ({ limit }) => finiteAmount(limit)],
  takes_credits: ['bool', ({ pool, limit }) => isMonthlyTotal(pool ?? TOTAL, limit)],
});

export const ATTEMPT = new RecordType<Attempt, Gauges>('attempt', {
  id: ['uuid', ({ id }) => id],
  task_id: ['uuid', ({ id, taskId }) => (taskId === id ? null : taskId)],
  follows: ['uuid', ({ follows }) => follows],
  is_later_round: ['bool', ({ isLaterRound }) => isLaterRound],
  account: [C_TEXT, ({ account }) => stored(account)],
  subject: [C_TEXT, ({ subject }) => stored(subject)],
  client: [C_TEXT, ({ client }) => stored(client)],
  credential: [C_TEXT, ({ credential }) => stored(credential)],
  skill: [C_TEXT, ({ skill }) => skill],
  pool: [C_TEXT, ({ pool }) => pool],
  plan: [C_TEXT, ({ plan }) => plan],
  token_plan: ['text', ({ tokenPlan }) => tokenPlan],
  protocol: [C_TEXT, ({ protocol }) => protocol],
  limits: ['versioned.quota[]', encodeMeteredLimits],
  // These two are array literals, of places in the batch's gauges.
  limited_by: [
    'text',
    (row, gauges) => (gauges.isEmpty ? null : `{${gauges.limiting(row).join()}}`),
  ],
  counts_in: [
    'text',
    (row, gauges) => (gauges.isEmpty ? null : `{${gauges.covering(row).join()}}`),
  ],
  hold: ['int8', ({ hold }) => hold],
  rule: [C_TEXT, ({ rule }) => rule],
  approval_key: ['uuid', ({ approvalKey }) => approvalKey],
  replica: ['uuid', ({ replica }) => replica],
  lifetime_ms: ['int4', ({ lifetimeMs }) => lifetimeMs],
  retention_ms: ['int8', ({ retentionMs }) => retentionMs],
  retry_key: ['uuid', ({ retryKey }) => retryKey],
  alias_key: ['uuid', ({ aliasKey }) => aliasKey],
  tag: ['text', ({ tag }) => tag],
  waits_for_cancel: ['bool', ({ waitsForCancel = false }) => waitsForCancel],
  context_id: ['text', ({ content }) => stored(content?.contextId)],
  body: ['text', ({ content }) => content?.body],
});

type SettlementRow = Partial<Omit<Settlement, 'kind'>> & Pick<CallNews, 'kind'>;

export const SETTLEMENT = new RecordType<SettlementRow>('settlement', {
  id: ['uuid', ({ id }) => id],
  at: ['timestamptz', ({ at }) => at],
  account: [C_TEXT, ({ account }) => stored(account)],
  kind: ['text', ({ kind = 'ending' }) => kind],
  outcome: ['text', ({ outcome }) => outcome],
  is_billable: ['bool', ({ outcome, billable }) => billable ?? outcome === 'completed'],
  is_unreached: ['bool', ({ outcome, isUnreached }) => isUnreached ?? outcome === 'unavailable'],
  cost: ['int8', ({ charge }) => charge?.cost],
  cost_estimated: ['bool', ({ charge }) => charge?.estimated],
  quantities: ['text', ({ quantities }) => quantities && JSON.stringify(quantities)],
  // Late content has no outcome. It makes a task only for a call that was abandoned.
  state: ['text', ({ outcome, state }) => state ?? stateOf(outcome ?? ABANDONED.outcome)],
  reason: ['text', (row) => (row.outcome ? stored(row.reason) : ABANDONED.reason)],
  context_id: ['text', ({ content }) => stored(content?.contextId)],
  is_awaited: ['bool', ({ content }) => content?.isAwaited],
});

export const CREATE_TYPES = [QUOTA, GAUGE, ATTEMPT, SETTLEMENT].map(({ sql }) => sql).join('\n');

export function encodeMeteredLimits(claim: Claim): Buffer | null {
  const limits = claim.limits?.filter((limit) => isOnMeter(claim, limit));
  return limits ? QUOTA.encode(limits) : null;
}

export function encodeGauges(gauges: Gauges): Buffer | null {
  return gauges.isEmpty ? null : GAUGE.encode(gauges.all);
}
