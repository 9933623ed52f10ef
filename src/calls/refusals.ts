import type { Rule } from '../catalog/rules/rule-schema.js';
import { DEFAULT_UNIT, formatAmount } from '../contract/amounts.js';
import { isMonthlyTotal, TOTAL, type Limit } from '../contract/limits.js';
import type { ApprovalSummary } from '../contract/schemas/index.js';
import type { CallerUsage } from '../metering/limits/caller-usage.js';
import type { Claim } from '../metering/limits/gauges.js';
import {
  bindingLimit,
  isOutOfReach,
  rateHeaders,
  type LimitUse,
  type Obstacle,
} from '../metering/limits/limit-use.js';
import { isGrantId } from '../identity/grants/grant.js';
import { GatewayError } from '../platform/errors.js';
import { MAX_WAITING } from '../rules/approvals/room.js';
import type { Caller } from './call.js';

type Refused = Pick<Caller, 'identity' | 'entitlement' | 'snapshot'>;

export function upgradeUrlFor({ snapshot, identity }: Refused): string | undefined {
  // The round trip replaces a lone surrogate, on which encodeURIComponent would throw.
  const account = () =>
    encodeURIComponent(Buffer.from((identity.real ?? identity).account).toString());
  return snapshot.upgradeUrl?.replaceAll('{caller.account}', account);
}

function needsUpgrade(caller: Refused, detail: string): GatewayError {
  return new GatewayError('planRequired', detail, { upgradeUrl: upgradeUrlFor(caller) });
}

/** Leave out `pool` if the account may use no pool at all. */
export function planRequired(caller: Refused, pool?: string): GatewayError {
  const { plan, suspended } = caller.entitlement;
  if (suspended) return new GatewayError('planRequired', `the ${suspended} is suspended`);
  if (plan === null) return needsUpgrade(caller, 'the account has no plan');
  const missing = pool === undefined ? 'any skill' : `the pool "${pool}"`;
  return needsUpgrade(caller, `the plan "${plan}" does not include ${missing}`);
}

export function notCovered({ identity }: Refused, skillId: string): GatewayError {
  const other = identity.isForOneService ? "the token's audience" : 'the API key';
  const credential = isGrantId(identity.credential) ? 'the grant' : other;
  return new GatewayError('planRequired', `${credential} does not include the skill "${skillId}"`);
}

/** Joins sentences, some of which an operator wrote and may have left without a full stop. */
function sentences(...texts: (string | null | undefined)[]): string {
  return texts.flatMap((text) => (text ? text.replace(/(?<![.!?])$/, '.') : [])).join(' ');
}

// A model reads a rule's refusal, so each refusal ends with what to do next.
const GIVE_UP = 'Do not send it again or try another way; tell the user';

export function notAllowed({ name, message }: Rule): GatewayError {
  const detail = sentences(`the rule "${name}" refuses this request`, message, GIVE_UP);
  return new GatewayError('notAllowed', detail);
}

/** `approval` is undefined if the account has no room for another waiting request. */
export function heldByRule({ name, message }: Rule, approval?: ApprovalSummary): GatewayError {
  const extras = { approvalId: approval?.id };
  if (approval?.status === 'denied') {
    const reason = approval.reason ? `: ${approval.reason}` : '';
    const detail = sentences(`an administrator denied this request${reason}`, GIVE_UP);
    return new GatewayError('notAllowed', detail, extras);
  }
  const held = `the rule "${name}" holds this request for an administrator, and it has not run`;
  const next = approval
    ? `Tell the user that approval ${approval.id} is waiting. Once it is approved, and before ` +
      `${approval.expiresAt}, send exactly the same request again, and it will run`
    : `No approval was asked for, because the account has too many waiting (up to ${MAX_WAITING}, ` +
      'or fewer large ones). Tell the user, and send it again once some have been decided';
  return new GatewayError('approvalRequired', sentences(held, message, next), extras);
}

function allowance(pool: string, limit: Limit): string {
  const { scope, unit, window, amount, unitName = DEFAULT_UNIT } = limit;
  const size = unit === 'cost' ? `${formatAmount(amount)} ${unitName}` : amount;
  const rate = window === 'concurrent' ? `${size} concurrent` : `${size} per ${window}`;
  const what = scope === 'member' ? `${rate} per member` : rate;
  return pool === TOTAL ? `the plan allows ${what} in total` : `the pool "${pool}" allows ${what}`;
}

function aboveBudget(caller: Refused, pool: string, budget: Limit, hold: number): GatewayError {
  const most = `one call of this skill may cost ${formatAmount(hold)}`;
  return needsUpgrade(caller, `${allowance(pool, budget)}, and ${most}`);
}

/**
 * The refusal for a skill whose highest price exceeds a whole budget, so no wait can help. The
 * ledger judges the monthly total, since only it knows the account's credits.
 */
export function unaffordable(
  caller: Refused,
  pool: string,
  hold: number,
): GatewayError | undefined {
  const { entitlement } = caller;
  const isTooLow = ({ unit, amount }: Limit): boolean => unit === 'cost' && amount < hold;
  const ofPool = entitlement.limitsOf(pool)?.find(isTooLow);
  const limit =
    ofPool ??
    entitlement.totalLimits.find((total) => isTooLow(total) && !isMonthlyTotal(TOTAL, total));
  return limit && aboveBudget(caller, ofPool ? pool : TOTAL, limit, hold);
}

/** The refusal for a call that the ledger found to be above the whole monthly total. */
export function aboveMonthlyTotal(caller: Refused, hold = 0): GatewayError {
  const budget = caller.entitlement.totalLimits.find((limit) => isMonthlyTotal(TOTAL, limit));
  return aboveBudget(caller, TOTAL, budget!, hold);
}

function explainCredits(obstacle: Obstacle, hold: number): string {
  const { limit, used, held, credits: { balance, free } = { balance: 0, free: 0 } } = obstacle;
  const funds =
    limit.amount === 0 ? 'the plan is prepaid' : `${allowance(TOTAL, limit)}, plus credits`;
  const left = `${formatAmount(Math.max(0, limit.amount - used) + free)} ${limit.unitName} is left`;
  const price = `this call may cost ${formatAmount(hold)}`;
  if (obstacle.isRunningCalls) {
    return `${funds}; ${left} while running calls hold ${formatAmount(held + balance - free)}, and ${price}`;
  }
  const orWait = isOutOfReach(obstacle, hold) ? '' : ', or wait for the next month';
  return `${funds}; ${left}, and ${price}; add credits${orWait}`;
}

function explain(obstacle: Obstacle, hold = 0): string {
  const { pool, limit, used, held, credits, isRunningCalls } = obstacle;
  if (credits || limit.amount === 0) return explainCredits(obstacle, hold);
  const allowed = allowance(pool, limit);
  if (limit.window === 'concurrent') return `${allowed}; none is left until a running call ends`;
  if (limit.unit === 'calls') return allowed;
  const left = formatAmount(Math.max(0, limit.amount - used));
  const holds = isRunningCalls ? ` while running calls hold ${formatAmount(held)}` : '';
  return `${allowed}; ${left} is left${holds}, and this call may cost ${formatAmount(hold)}`;
}

export async function rateLimited(
  usage: CallerUsage,
  caller: Refused,
  claim: Claim,
  uses: LimitUse[],
): Promise<GatewayError> {
  const { terms } = caller.entitlement;
  const binding = bindingLimit(uses, claim.hold);
  const waitMs = await usage.waitOf(terms, claim, binding?.waitMs ?? 0);
  return new GatewayError('rateLimited', binding && explain(binding, claim.hold), {
    retryAfter: Math.max(1, Math.ceil(waitMs / 1000)),
    upgradeUrl: upgradeUrlFor(caller),
    headers: rateHeaders(uses, terms.planUntil),
  });
}
