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
import { fold } from '../contract/tasks/phrase.js';
import { healthOf, rejectsNearlyAll, sumOf } from '../contract/phrases/verdicts.js';
import type { Skill } from '../upstreams/skill.js';
import { loadOf, Upstreams } from '../upstreams/upstreams.js';
import { decodeCursor, encodeCursor } from './cursor.js';
import {
  addEndings,
  EndingCounts,
  sumEndings,
  type EndingsByAccount,
} from './ledger/ending-counts.js';
import { UsageReport } from './ledger/usage-report.js';

type Query = Parsed<'listSkills', 'query'>;

/** By skill. */
interface Traffic {
  usage: Map<UsageRow['skill'], UsageRow>;
  endings: Map<string, EndingsByAccount>;
}

const NO_CALLS = { calls: 0, refused: 0, failed: 0, p50Ms: null, p95Ms: null };

function about({ id, service, pool, title, description }: SkillConfig) {
  return { id, service: service.id, pool, title: title ?? null, description: description ?? null };
}

/** The combined traffic and health of some skills of one service. */
function judge(skills: Skill[], traffic: Traffic) {
  const usage = skills.map(({ config }) => traffic.usage.get(config.id) ?? NO_CALLS);
  const counts = {
    calls: sumOf(usage, 'calls'),
    refused: sumOf(usage, 'refused'),
    failed: sumOf(usage, 'failed'),
  };
  const byAccount: EndingsByAccount = new Map();
  for (const { config } of skills) {
    for (const [account, endings] of traffic.endings.get(config.id) ?? []) {
      addEndings(byAccount, account, endings);
    }
  }
  const endings = sumEndings(byAccount.values());
  const isRejecting = rejectsNearlyAll(endings, [...byAccount.values()]);
  const health = healthOf(counts, { isCircuitOpen: loadOf(skills).isCircuitOpen, isRejecting });
  return { health, counts, endings };
}

function summaryOf(skill: Skill, traffic: Traffic): SkillSummary {
  const { health, counts, endings } = judge([skill], traffic);
  const { p50Ms, p95Ms } = traffic.usage.get(skill.config.id) ?? NO_CALLS;
  const { rejected, cutShort, estimated, billable } = endings;
  const recent = { rejected, cutShort, estimated, mostlyEstimated: estimated > billable / 2 };
  return { ...about(skill.config), health, ...counts, p50Ms, p95Ms, ...recent };
}

/** `summaries` are those of `skills`, in the same order. */
function summarizeServices(
  skills: Skill[],
  summaries: SkillSummary[],
  traffic: Traffic,
): ServiceSummary[] {
  const placesByService = new Map<string, number[]>();
  for (const [place, { service }] of summaries.entries()) {
    if (!placesByService.has(service)) placesByService.set(service, []);
    placesByService.get(service)!.push(place);
  }
  return [...placesByService.values()].map((places) => {
    const own = places.map((place) => skills[place]!);
    const ownSummaries = places.map((place) => summaries[place]!);
    const { id, protocol } = own[0]!.config.service;
    const { inFlight, maxInFlight } = loadOf(own);
    const { health, counts } = judge(own, traffic);
    return {
      id,
      protocol,
      skills: own.length,
      inFlight,
      maxInFlight,
      health,
      ...counts,
      failingSkills: ownSummaries.filter((skill) => skill.health === 'failing').length,
      mostlyEstimatedSkills: ownSummaries.filter((skill) => skill.mostlyEstimated).length,
    };
  });
}

function matcher(query: Query): (skill: SkillSummary) => boolean {
  const { q = '', service, pool, health, mostlyEstimated } = query;
  const words = fold(q).split(' ');
  return (skill) => {
    if (service !== undefined && skill.service !== service) return false;
    if (pool !== undefined && skill.pool !== pool) return false;
    if (health !== undefined && !health.includes(skill.health)) return false;
    if (mostlyEstimated !== undefined && skill.mostlyEstimated !== mostlyEstimated) return false;
    if (q === '') return true;
    const text = fold([skill.id, skill.title, skill.description].join(' '));
    return words.every((word) => text.includes(word));
  };
}

// eslint-disable-next-line @typescript-eslint/require-await -- an export takes only this kind
async function* oneBatch(items: object[]): AsyncGenerator<object[]> {
  yield items;
}

/**
 * Reads the skills with their health and traffic. It shows no service's address, header or secret.
 */
@Injectable()
export class SkillReader {
  constructor(
    private readonly catalog: Catalog,
    private readonly upstreams: Upstreams,
    private readonly usageReport: UsageReport,
    private readonly endingCounts: EndingCounts,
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
    // The cursor is a position among all skills, since those that match can change between pages.
    const rest = all.slice(start).filter(isMatch);
    if (query.format !== 'json') return { batches: oneBatch(rest) };
    const next = rest[limit];
    return {
      items: rest.slice(0, limit),
      next: next ? encodeCursor(all.indexOf(next)) : null,
      total: all.filter(isMatch).length,
      services: summarizeServices(skills, all, traffic),
      from: from.toISOString(),
    } satisfies SkillPage;
  }

  private async trafficSince(from: Date, signal: AbortSignal): Promise<Traffic> {
    const query = { ...usageQuery.parse({ groupBy: 'skill' }), from };
    const usage: Traffic['usage'] = new Map();
    for await (const rows of this.usageReport.batches(query, signal)) {
      for (const row of rows) usage.set(row.skill, row);
    }
    return { usage, endings: await this.endingCounts.since(from, signal) };
  }
}
