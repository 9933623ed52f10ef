import { Injectable } from '@nestjs/common';
import { formatAmount } from '../contract/amounts.js';
import { isRuleRefusal, type Outcome } from '../contract/outcomes.js';
import { describeError, Log } from '../platform/telemetry/log.js';
import { Metrics } from '../platform/telemetry/metrics.js';
import type { Call } from './call.js';
import { MaskCounts } from './mask-counts.js';

const WARNED_OF: Outcome[] = ['failed', 'unavailable', 'cut_short'];

const tenths = (milliseconds: number): number => Math.round(milliseconds * 10) / 10;

/** Tells the log, the metrics and the trace how a call ended. */
@Injectable()
export class CallReport {
  constructor(
    private readonly log: Log,
    private readonly metrics: Metrics,
    private readonly maskCounts: MaskCounts,
  ) {}

  refused(call: Call, outcome: Outcome): void {
    const { account, skill, rule } = call.attempt;
    this.count(call, outcome);
    if (rule && isRuleRefusal(outcome)) this.metrics.countRuleRefusal({ rule, outcome });
    // The ledger records every refusal, and at a higher level a flood of them would fill the log.
    this.log.debug({ requestId: call.caller.requestId, account, skill, outcome }, 'call refused');
  }

  finished(call: Call, outcome: Outcome, skillMs: number, detail?: string, cost?: number): void {
    const { id, taskId = id, account, skill, plan, protocol } = call.attempt;
    const gatewayMs = performance.now() - call.caller.receivedAt - skillMs;
    this.count(call, outcome);
    const service = call.caller.snapshot.skills.get(skill)?.service.id ?? skill;
    this.metrics.timeCall(service, gatewayMs, skillMs);
    for (const rule of call.maskedBy?.() ?? []) {
      this.metrics.countMaskedCall(rule);
      this.maskCounts.add(rule);
    }
    if (cost) this.metrics.countCost({ skill, plan: plan ?? '' }, cost);
    const fields = {
      requestId: call.caller.requestId,
      taskId,
      account,
      skill,
      protocol,
      outcome,
      gatewayMs: tenths(gatewayMs),
      skillMs: tenths(skillMs),
      cost: cost === undefined ? undefined : formatAmount(cost),
      detail,
    };
    if (WARNED_OF.includes(outcome)) this.log.warn(fields, 'call finished');
    else this.log.info(fields, 'call finished');
  }

  unmeasured({ caller, attempt: { id, taskId = id, skill } }: Call): void {
    const fields = { requestId: caller.requestId, taskId, skill };
    this.log.warn(fields, 'the reply lacked quantities in cost.per, so its charge is an estimate');
  }

  unsaved({ caller, attempt, trace }: Call, error: unknown): void {
    trace.end({ outcome: 'error' });
    const { id, taskId = id } = attempt;
    const fields = { requestId: caller.requestId, taskId, ...describeError(error) };
    this.log.error(fields, 'the outcome of a call could not be saved');
  }

  private count({ attempt, trace }: Call, outcome: Outcome): void {
    const { skill, plan, protocol } = attempt;
    const labels = { skill, plan: plan ?? '', protocol, outcome };
    this.metrics.countCall(labels);
    trace.end(labels);
  }
}
