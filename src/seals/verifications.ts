import { Injectable, type OnModuleDestroy } from '@nestjs/common';
import { randomUUID } from 'node:crypto';
import { ProblemError } from '../contract/problem.js';
import type { Checkpoint, Verification } from '../contract/schemas/index.js';
import type { Operator } from '../identity/identity.js';
import { sql, type Sql } from '../platform/database/sql.js';
import { describeError, Log } from '../platform/telemetry/log.js';
import { Chain } from './chain.js';
import { Sealer } from './sealer.js';
import { verify } from './verify.js';

const MOST_RUNNING = 3;
const MOST_KEPT = 50;
const REPORT_EVERY_MS = 500;

const NOTHING_YET = {
  status: 'running',
  endedAt: null,
  step: 'seals',
  rows: 0,
  seals: 0,
  purged: 0,
  forgotten: 0,
  acceptedAt: null,
  findingCount: 0,
} as const;

/**
 * Runs verifications in the background. Each stored report has a MAC, so that someone who can write
 * to the database cannot forge a passing one.
 */
@Injectable()
export class Verifications implements OnModuleDestroy {
  private running = 0;
  private readonly stopping = new AbortController();

  constructor(
    private readonly chain: Chain,
    private readonly sealer: Sealer,
    private readonly log: Log,
  ) {}

  onModuleDestroy(): void {
    this.stopping.abort();
  }

  async start(operator: Operator, checkpoint?: Checkpoint): Promise<Verification> {
    const report: Verification = {
      id: randomUUID(),
      ...NOTHING_YET,
      startedBy: operator.name,
      startedAt: new Date().toISOString(),
      checkpoint: checkpoint?.seal ?? null,
      findings: [],
    };
    if (this.running >= MOST_RUNNING) {
      throw new ProblemError(409, `${MOST_RUNNING} verifications are running. Wait for one to end`);
    }
    this.running++;
    const saved = this.save(report);
    void saved
      .then(() => this.run(report, checkpoint))
      .catch(async (error) => {
        this.log.warn(describeError(error), 'A verification was interrupted');
        await this.save({ ...report, status: 'interrupted' }).catch(() => {});
      })
      .finally(() => this.running--);
    await saved;
    return report;
  }

  async one(id: string): Promise<Verification> {
    const [report] = await this.find(sql`id = ${id}::uuid`);
    if (report?.id === id.toLowerCase()) return report;
    throw new ProblemError(404, 'There is no such verification, or its report was altered');
  }

  async latest(): Promise<Verification | null> {
    const ended = (await this.find(sql`true`)).filter(({ endedAt }) => endedAt !== null);
    return ended.sort((one, other) => other.endedAt!.localeCompare(one.endedAt!))[0] ?? null;
  }

  private async run(report: Verification, checkpoint?: Checkpoint): Promise<void> {
    let savedAt = performance.now();
    const result = await verify(this.chain, this.sealer, checkpoint, async (progress) => {
      this.stopping.signal.throwIfAborted();
      if (performance.now() - savedAt < REPORT_EVERY_MS) return;
      savedAt = performance.now();
      await this.save({ ...report, ...progress });
    });
    const { findingCount } = result;
    if (findingCount > 0) this.log.error({ findingCount }, 'The records do not match their seals');
    const status = findingCount > 0 ? 'broken' : 'intact';
    await this.save({ ...report, ...result, status, endedAt: new Date().toISOString() });
  }

  private async save(report: Verification): Promise<void> {
    const text = JSON.stringify(report);
    await this.chain.database.adminPrisma.$executeRaw`
      WITH purged AS (
        DELETE FROM verifications WHERE id <> ${report.id}::uuid AND id IN (
          SELECT id FROM verifications ORDER BY seen_at DESC OFFSET ${MOST_KEPT}))
      INSERT INTO verifications
      VALUES (${report.id}::uuid, now(), ${text}, ${this.chain.keys.macOf('verification', text)})
      ON CONFLICT (id) DO UPDATE SET
        seen_at = excluded.seen_at, report = excluded.report, mac = excluded.mac`;
  }

  private async find(condition: Sql): Promise<Verification[]> {
    const rows = await this.chain.database.adminPrisma.$queryRaw<
      { report: string; mac: string; isSilent: boolean }[]
    >`SELECT report, mac, seen_at < now() - INTERVAL '2 minutes' AS "isSilent"
      FROM verifications WHERE ${condition} ORDER BY seen_at DESC LIMIT ${MOST_KEPT}`;
    return rows
      .filter(({ report, mac }) => mac === this.chain.keys.macOf('verification', report))
      .map(({ report: text, isSilent }) => {
        const report = JSON.parse(text) as Verification;
        const hasDied = report.status === 'running' && isSilent;
        return hasDied ? { ...report, status: 'interrupted' } : report;
      });
  }
}
