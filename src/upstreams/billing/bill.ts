// The rules of charging. A caller pays for the work that it caused, and never for a fault of the
// operator's. Figures that a service left out are estimated.

import type { SkillConfig } from '../../catalog/file/skill-schema.js';
import { endsEarly, priceOf, type Bill, type Cost } from '../../contract/costs.js';
import type { FinalOutcome } from '../../contract/outcomes.js';
import type { UsageMeter } from './usage-meter.js';

/** What is known of a call when it ends. */
export interface EndedCall {
  outcome: FinalOutcome;
  hasReachedService: boolean;
  /** The call failed because a tool rejected it in words that callers may not read. */
  isHiddenRejection?: boolean;
  /** It answers an elicitation. The first round was charged `base`, and any estimates. */
  isLaterRound?: boolean;
  /** Its server asked the caller a question on the open call, which was work. */
  hasAsked?: boolean;
  /** Present if the skill's cost depends on its reply. */
  usage?: UsageMeter;
  countPromptTokens(): number;
}

function isBillable(skill: SkillConfig, call: EndedCall): boolean {
  const billRejections = skill.billRejections || call.hasAsked === true;
  switch (call.outcome) {
    case 'completed':
    case 'cut_short':
      return true;
    case 'canceled':
      return call.hasReachedService;
    case 'rejected':
      return billRejections || call.usage?.reported !== undefined;
    case 'failed':
      return billRejections && call.isHiddenRejection === true;
    case 'unavailable':
      return false;
  }
}

/** The estimated input or output tokens to add to those that were reported. */
function missingTokens(side: 'input' | 'output', call: EndedCall, usage: UsageMeter): number {
  // A later round adds only what it reports, unless it is stopped before it can.
  if (call.isLaterRound && (side === 'input' || !endsEarly(call.outcome))) return 0;
  const reported = usage.reported ?? {};
  const isReported = usage.places.some(
    ({ kind, quantity }) => kind === side && Object.hasOwn(reported, quantity),
  );
  if (side === 'input') return isReported ? 0 : call.countPromptTokens();
  // The words of a rejection are not output.
  const isMissing = endsEarly(call.outcome) || (call.outcome === 'completed' && !isReported);
  return isMissing ? usage.tokensSinceReportOf('output') : 0;
}

function measuredBill(cost: Cost, call: EndedCall, usage: UsageMeter): Bill {
  const figures = { ...usage.reported };
  let estimated = !call.isLaterRound && Object.keys(figures).length === 0;
  for (const side of ['input', 'output'] as const) {
    const first = usage.places.find(({ kind }) => kind === side)?.quantity;
    if (first === undefined) continue;
    const tokens = Math.ceil(missingTokens(side, call, usage));
    if (tokens === 0) continue;
    figures[first] = (figures[first] ?? 0) + tokens;
    estimated = true;
  }

  // Quantities such as pages or seconds cannot be estimated from text, so unreported ones are
  // unknown.
  const isUnbounded = endsEarly(call.outcome) && usage.tokensSinceReportOf('other') > 0;
  const charge = isUnbounded
    ? { cost: cost.max, estimated: true }
    : { cost: priceOf(cost, figures), estimated };
  const quantities = Object.keys(figures).length > 0 ? figures : undefined;
  return { billable: true, charge, quantities };
}

export function billFor(skill: SkillConfig, call: EndedCall): Bill {
  const cost = skill.cost && call.isLaterRound ? { ...skill.cost, base: 0 } : skill.cost;
  const { usage } = call;
  const billable = isBillable(skill, call);
  if (!cost) return { billable };
  if (billable && usage) return measuredBill(cost, call, usage);
  const charge = { cost: billable ? cost.base : 0, estimated: false };
  return { billable, charge, quantities: usage?.reported };
}
