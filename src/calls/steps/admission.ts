import { Injectable } from '@nestjs/common';
import type { Limit } from '../../contract/limits.js';
import { isRefusal, isRuleRefusal } from '../../contract/outcomes.js';
import { LostAnswerError } from '../../metering/ledger/batch-queue.js';
import { Ledger } from '../../metering/ledger/ledger.js';
import type { Attempt, Decision } from '../../metering/ledger/records.js';
import { CallerUsage } from '../../metering/limits/caller-usage.js';
import { appliesTo } from '../../metering/limits/gauges.js';
import { REPLICA_ID } from '../../platform/replica-id.js';
import { newTaskId } from '../../tasks/task-id.js';
import { CallReport } from '../call-report.js';
import type { Call, Caller, RunCommand, Target } from '../call.js';
import { DEADLINE_MARGIN_MS } from '../deadlines.js';
import { holdFor, isElicitation } from '../elicitation/rounds.js';
import { LostAdmissions } from './lost-admissions.js';
import { aboveMonthlyTotal, rateLimited } from '../refusals.js';
import { retryKeysOf } from '../retry-key.js';
import type { Verdict } from './checks.js';
import { Retries } from './retries.js';
import { RuleRefusals } from './rule-refusals.js';
import type { Screening } from './screening.js';
import { Pseudonyms } from '../../identity/pseudonyms/pseudonyms.js';
import { GatewayError } from '../../platform/errors.js';

/** The results of the checks and the rules. Rules are not evaluated for a call that fails a check. */
export interface Assessment {
  verdict?: Verdict;
  screening?: Screening;
}

/** The attempt that the ledger decides on. A verdict sets `limits` to null, which refuses it. */
export function attemptFor(
  caller: Caller,
  target: Target,
  command: RunCommand,
  { verdict, screening }: Assessment,
): Attempt {
  const { identity, entitlement } = caller;
  const { id: skill, pool, timeout } = target.skill.config;
  const hold = holdFor(target);
  const isLaterRound = isElicitation(target.task);
  const applies = (limit: Limit): boolean =>
    appliesTo(hold, limit) && !(isLaterRound && limit.unit === 'calls');
  const keys =
    verdict?.type === 'forbidden' ? undefined : retryKeysOf(caller, command, target.task);
  return {
    id: newTaskId(),
    taskId: target.task?.id,
    follows: undefined,
    isLaterRound,
    account: identity.account,
    subject: identity.subject,
    client: identity.client,
    credential: identity.credential,
    skill,
    pool,
    plan: entitlement.plan,
    tokenPlan: identity.claimedPlan,
    protocol: command.protocol,
    limits: verdict ? null : entitlement.limitsOf(pool)!.filter(applies),
    totalLimits: entitlement.totalLimits.filter(applies),
    renewsOn: entitlement.renewsOn,
    hold: verdict ? verdict.hold : hold,
    rule: screening?.rule?.name,
    approvalKey: screening?.approvalKey,
    replica: REPLICA_ID,
    lifetimeMs: timeout + DEADLINE_MARGIN_MS,
    retentionMs: target.skill.config.retention || undefined,
    retryKey: keys?.retryKey ?? null,
    aliasKey: keys?.aliasKey,
    tag: keys?.tag,
    waitsForCancel: false,
    content: undefined,
  };
}

/** Has the ledger recognise a retry, apply the quotas and record the attempt, in one commit. */
@Injectable()
export class Admission {
  constructor(
    private readonly ledger: Ledger,
    private readonly usage: CallerUsage,
    private readonly retries: Retries,
    private readonly lostAdmissions: LostAdmissions,
    private readonly ruleRefusals: RuleRefusals,
    private readonly report: CallReport,
    private readonly pseudonyms: Pseudonyms,
  ) {}

  /** Throws if the call was refused, by a check's verdict, a rule or a quota. */
  async admit(call: Call, { verdict, screening }: Assessment): Promise<Decision> {
    const { caller, attempt, trace } = call;
    let decision: Decision;
    try {
      decision = await this.retries.decide(attempt, () => this.commit(call));
    } catch (error) {
      if (error instanceof LostAnswerError) this.lostAdmissions.add(attempt);
      trace.end({ outcome: 'error' });
      throw error;
    } finally {
      attempt.content = undefined;
    }
    if (!isRefusal(decision.verdict)) return decision;
    this.report.refused(call, decision.verdict);
    if (isRuleRefusal(decision.verdict)) throw await this.ruleRefusals.errorFor(call, screening!);
    if (verdict) throw verdict.error;
    if (decision.verdict === 'plan_required') throw aboveMonthlyTotal(caller, attempt.hold);
    throw await rateLimited(this.usage, caller, attempt, decision.uses);
  }

  /** A request that began before its caller was forgotten must not write the id back. */
  private commit({ caller: { identity }, attempt }: Call): Promise<Decision> {
    if (this.pseudonyms.apply(identity) === identity) return this.ledger.admit(attempt);
    throw new GatewayError('planRequired', 'the caller was forgotten during this request');
  }
}
