import { Injectable } from '@nestjs/common';
import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry } from 'prom-client';

const GATEWAY_SECONDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5];
const SKILL_SECONDS = [0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300];

type CallLabels = Record<'skill' | 'plan' | 'protocol' | 'outcome', string>;

/** Every label is a name from the configuration or the source, never one from a caller. */
@Injectable()
export class Metrics {
  readonly registry = new Registry();
  private readonly registers = [this.registry];

  private readonly calls = new Counter({
    name: 'ostiary_calls_total',
    help: 'Attempts to run a skill that this replica refused or finished.',
    labelNames: ['skill', 'plan', 'protocol', 'outcome'],
    registers: this.registers,
  });
  private readonly ruleRefusals = new Counter({
    name: 'ostiary_rule_refusals_total',
    help: 'Attempts that a rule denied, or held for approval.',
    labelNames: ['rule', 'outcome'],
    registers: this.registers,
  });
  private readonly maskedCalls = new Counter({
    name: 'ostiary_masked_calls_total',
    help: 'Finished calls in which a rule masked something.',
    labelNames: ['rule'],
    registers: this.registers,
  });
  private readonly cost = new Counter({
    name: 'ostiary_cost_total',
    help: "What this replica's finished calls were charged, in the gateway's unit.",
    labelNames: ['skill', 'plan'],
    registers: this.registers,
  });
  private readonly gatewaySeconds = new Histogram({
    name: 'ostiary_gateway_seconds',
    help: 'Time that an admitted call spent in the gateway, both commits included.',
    buckets: GATEWAY_SECONDS,
    registers: this.registers,
  });
  private readonly skillSeconds = new Histogram({
    name: 'ostiary_skill_seconds',
    help: 'Time that an admitted call spent in its skill.',
    labelNames: ['skill'],
    buckets: SKILL_SECONDS,
    registers: this.registers,
  });
  private readonly batchRows = new Histogram({
    name: 'ostiary_batch_rows',
    help: 'Admissions or settlements in one commit.',
    labelNames: ['step'],
    buckets: [1, 2, 4, 8, 16, 32, 64, 128, 256],
    registers: this.registers,
  });
  private readonly errors = new Counter({
    name: 'ostiary_errors_total',
    help: 'Requests on the public listener that were answered with an error.',
    labelNames: ['kind'],
    registers: this.registers,
  });
  private readonly reloads = new Counter({
    name: 'ostiary_config_reloads_total',
    help: 'Times that this replica read its configuration again.',
    labelNames: ['outcome'],
    registers: this.registers,
  });
  private readonly deliveries = new Counter({
    name: 'ostiary_webhook_attempts_total',
    help: 'Events that this replica delivered, failed to deliver, or dropped.',
    labelNames: ['webhook', 'outcome'],
    registers: this.registers,
  });

  constructor() {
    collectDefaultMetrics({ register: this.registry });
    // Prometheus sees no increase in a series that first appears above zero, and alerts read this.
    this.errors.inc({ kind: 'internal' }, 0);
    for (const outcome of ['reloaded', 'refused']) this.reloads.inc({ outcome }, 0);
  }

  countRuleRefusal(labels: Record<'rule' | 'outcome', string>): void {
    this.ruleRefusals.inc(labels);
  }

  countMaskedCall(rule: string): void {
    this.maskedCalls.inc({ rule });
  }

  countCall(labels: CallLabels): void {
    this.calls.inc(labels);
  }

  countCost(labels: Pick<CallLabels, 'skill' | 'plan'>, millionths: number): void {
    this.cost.inc(labels, millionths / 1e6);
  }

  /** Labelled by service, as histograms for a thousand imported skills would swamp a scrape. */
  timeCall(service: string, gatewayMs: number, skillMs: number): void {
    this.gatewaySeconds.observe(gatewayMs / 1000);
    this.skillSeconds.observe({ skill: service }, skillMs / 1000);
  }

  countBatch(admissions: number, settlements: number): void {
    if (admissions > 0) this.batchRows.observe({ step: 'admit' }, admissions);
    if (settlements > 0) this.batchRows.observe({ step: 'settle' }, settlements);
  }

  countError(kind: string): void {
    this.errors.inc({ kind });
  }

  countReload(outcome: 'reloaded' | 'refused'): void {
    this.reloads.inc({ outcome });
  }

  countDelivery(webhook: string, outcome: 'delivered' | 'failed' | 'dropped'): void {
    this.deliveries.inc({ webhook, outcome });
  }

  /** Adds a gauge that is read at each scrape. */
  addGauge(
    name: string,
    help: string,
    read: (gauge: Gauge) => void | Promise<void>,
    labelNames: string[] = [],
  ): void {
    const { registers } = this;
    const gauge: Gauge = new Gauge({
      name,
      help,
      labelNames,
      registers,
      collect: () => read(gauge),
    });
  }
}
