import { Injectable } from '@nestjs/common';
import { z } from 'zod';
import { Catalog } from '../catalog/catalog.js';
import { requireNames } from '../catalog/file/names.js';
import type { SkillConfig } from '../catalog/file/skill-schema.js';
import { formatCost } from '../contract/costs.js';
import { PERIOD_MS } from '../contract/periods.js';
import { invalidField, ProblemError } from '../contract/problem.js';
import {
  usageQuery,
  type Parsed,
  type ServiceSummary,
  type SkillDetail,
  type SkillPage,
  type SkillSummary,
  type UsageRow,
} from '../contract/schemas/index.js';
import { healthOf } from '../contract/verdicts.js';
import type { Skill } from '../upstreams/skill.js';
import { Upstreams } from '../upstreams/upstreams.js';
import { decodeCursor, encodeCursor } from './cursor.js';
import { UsageReport } from './ledger/usage-report.js';

type Query = Parsed<'listSkills', 'query'>;
type Traffic = Map<UsageRow['skill'], UsageRow>;

const NO_CALLS = { calls: 0, refused: 0, failed: 0, p50Ms: null, p95Ms: null };

function about({ id, service, pool, title, description }: SkillConfig) {
  return { id, service: service.id, pool, title: title ?? null, description: description ?? null };
}

function summaryOf({ config, isCircuitOpen }: Skill, traffic: Traffic): SkillSummary {
  const { calls, refused, failed, p50Ms, p95Ms } = traffic.get(config.id) ?? NO_CALLS;
  const counts = { calls, refused, failed };
  return { ...about(config), health: healthOf(counts, isCircuitOpen), ...counts, p50Ms, p95Ms };
}

function summarizeServices(skills: Skill[], traffic: Traffic): ServiceSummary[] {
  const services = new Map<string, ServiceSummary>();
  for (const { config, inFlight, isCircuitOpen } of skills) {
    const { id, protocol, maxInFlight } = config.service;
    const before = services.get(id) ?? { ...NO_CALLS, skills: 0 };
    const own = traffic.get(config.id) ?? NO_CALLS;
    const counts = {
      calls: before.calls + own.calls,
      refused: before.refused + own.refused,
      failed: before.failed + own.failed,
    };
    const health = healthOf(counts, isCircuitOpen);
    const size = { skills: before.skills + 1, inFlight, maxInFlight };
    services.set(id, { id, protocol, ...size, health, ...counts });
  }
  return [...services.values()];
}

function matcher({ q = '', service, pool, health }: Query): (skill: SkillSummary) => boolean {
  const words = q.toLowerCase().split(/\s+/);
  return (skill) => {
    if (service !== undefined && skill.service !== service) return false;
    if (pool !== undefined && skill.pool !== pool) return false;
    if (health !== undefined && !health.includes(skill.health)) return false;
    const text = [skill.id, skill.title, skill.description].join(' ').toLowerCase();
    return words.every((word) => text.includes(word));
  };
}

// eslint-disable-next-line @typescript-eslint/require-await -- an export takes only this kind
async function* oneBatch(items: object[]): AsyncGenerator<object[]> {
  yield items;
}

/** What is offered, and how it is doing. It shows no address, header or secret of a service. */
@Injectable()
export class SkillReader {
  constructor(
    private readonly catalog: Catalog,
    private readonly upstreams: Upstreams,
    private readonly usageReport: UsageReport,
  ) {}

  one(id: string): SkillDetail {
    const config = this.catalog.current.skills.get(id);
    if (!config) throw new ProblemError(404, `There is no skill ${JSON.stringify(id)}.`);
    return {
      ...about(config),
      protocol: config.service.protocol,
      toolName: config.mcpName ?? id,
      timeoutMs: config.timeout,
      background: config.background,
      cost: config.cost ? formatCost(config.cost) : null,
      inputSchema: config.inputSchema ?? null,
      outputSchema: config.outputSchema ?? null,
    };
  }

  /** In the file's order. */
  async list(query: Query, signal: AbortSignal) {
    const snapshot = this.catalog.current;
    const skills = [...this.upstreams.skillsOf(snapshot).values()];
    const { service, limit, from = new Date(Date.now() - PERIOD_MS.hour) } = query;
    const start = decodeCursor(z.int().nonnegative(), query.cursor) ?? 0;
    requireNames(snapshot, query);
    if (service !== undefined && !skills.some(({ config }) => config.service.id === service)) {
      throw invalidField('service', `there is no service ${JSON.stringify(service)}`);
    }

    const traffic = await this.trafficSince(from, signal);
    const all = skills.map((skill) => summaryOf(skill, traffic));
    const isMatch = matcher(query);
    // The cursor is a place among all skills, as their health changes between pages.
    const rest = all.slice(start).filter(isMatch);
    if (query.format !== 'json') return { batches: oneBatch(rest) };
    const next = rest[limit];
    return {
      items: rest.slice(0, limit),
      next: next ? encodeCursor(all.indexOf(next)) : null,
      total: all.filter(isMatch).length,
      services: summarizeServices(skills, traffic),
      from: from.toISOString(),
    } satisfies SkillPage;
  }

  private async trafficSince(from: Date, signal: AbortSignal): Promise<Traffic> {
    const query = { ...usageQuery.parse({ groupBy: 'skill' }), from };
    const traffic: Traffic = new Map();
    for await (const rows of this.usageReport.batches(query, signal)) {
      for (const row of rows) traffic.set(row.skill, row);
    }
    return traffic;
  }
}
