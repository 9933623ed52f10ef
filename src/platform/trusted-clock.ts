import { Injectable, Module, type OnModuleDestroy, type OnModuleInit } from '@nestjs/common';
import { Database } from './database/database.js';
import { sql, time } from './database/sql.js';
import { PlatformModule } from './platform.module.js';
import { Poller } from './poller.js';
import { Log } from './telemetry/log.js';

const READ_EVERY_MS = 5000;
// A smaller step, or a shorter stop of every replica, is followed at once.
const TOLERANCE_MS = 60_000;
const LONGEST_DOUBT_MS = 3_600_000;

export interface Trust {
  trustedAt: number;
  /** Present while the database's clock is ahead of the trusted time. */
  doubt?: { since: number; leastLeadMs: number };
}

interface ClockRow {
  clock: number;
  trustedAt: number;
  since: number | null;
  leastLeadMs: number;
}

/**
 * Moves the trusted time towards the database's clock. If that clock is far ahead, its lead is
 * accepted only once it has lasted as long as the lead itself, or an hour. The smallest lead seen
 * in that period is the one accepted, so a brief further jump is not accepted along with it.
 */
export function reconcile({ trustedAt, doubt }: Trust, clock: number): Trust {
  const leadMs = clock - trustedAt;
  if (leadMs <= TOLERANCE_MS) return { trustedAt: clock };
  const since = doubt?.since ?? trustedAt;
  const leastLeadMs = Math.min(leadMs, doubt?.leastLeadMs ?? Infinity);
  const hasLasted = trustedAt - since >= Math.min(leastLeadMs, LONGEST_DOUBT_MS);
  if (hasLasted) return reconcile({ trustedAt: trustedAt + leastLeadMs }, clock);
  return { trustedAt, doubt: { since, leastLeadMs } };
}

/**
 * The time that decides what may be deleted for good, so that a wrong clock cannot destroy data.
 * It follows the database's clock, but ignores a jump forward until the jump has lasted. It is
 * stored, so a gateway that starts during a jump is not misled. Downtime looks like a jump too.
 */
@Injectable()
export class TrustedClock implements OnModuleInit, OnModuleDestroy {
  /** Whether the clock stepped forward while this replica ran, and is not yet believed. */
  hasJumped = false;

  private last?: Trust & { leadMs: number; readAt: number };
  private readonly poller = new Poller({
    poll: async () => void (await this.now()),
    pauseMs: READ_EVERY_MS,
  });

  constructor(
    private readonly database: Database,
    private readonly log: Log,
  ) {}

  async onModuleInit(): Promise<void> {
    await this.now();
    this.poller.start();
  }

  onModuleDestroy(): void {
    void this.poller.stop();
  }

  /** Never later than the database's clock. */
  async now(): Promise<number> {
    const { last } = this;
    const measured = last ? last.trustedAt + performance.now() - last.readAt : -Infinity;
    const { clock, trustedAt, since, leastLeadMs } = await this.load();
    const doubt = since === null ? undefined : { since, leastLeadMs };
    const trust = reconcile({ trustedAt: Math.max(trustedAt, Math.floor(measured)), doubt }, clock);
    const leadMs = clock - trust.trustedAt;
    this.noteLead(leadMs);
    this.last = { ...trust, leadMs, readAt: performance.now() };
    await this.save(trust);
    return trust.trustedAt;
  }

  private noteLead(leadMs: number): void {
    const earlierMs = this.last?.leadMs ?? 0;
    if (leadMs - earlierMs > TOLERANCE_MS) {
      this.hasJumped = this.last !== undefined;
      const cause = this.hasJumped
        ? "The database's clock has stepped forward"
        : "No gateway has run for a while, or the database's clock has stepped forward";
      const seconds = Math.round(leadMs / 1000);
      this.log.warn({ seconds }, `${cause}; the purge waits up to an hour to follow the new time`);
    } else if (leadMs === 0 && earlierMs > 0) {
      this.hasJumped = false;
      this.log.info({}, "The purge follows the database's clock again");
    }
  }

  /** Until a trusted time has been stored, the time of the newest call stands in for it. */
  private async load(): Promise<ClockRow> {
    const [row] = await this.database.adminPrisma.$queryRaw<[ClockRow]>`
      SELECT floor(epoch_ms(now())) AS clock,
             epoch_ms(coalesce(trusted_at, (SELECT max(at) FROM calls), now())) AS "trustedAt",
             epoch_ms(doubted_since) AS since, least_lead_ms AS "leastLeadMs"
      FROM (SELECT) always LEFT JOIN trusted_clock ON true`;
    return row;
  }

  private async save({ trustedAt, doubt }: Trust): Promise<void> {
    await this.database.adminPrisma.$executeRaw`
      INSERT INTO trusted_clock (trusted_at, doubted_since, least_lead_ms)
      VALUES (${time(trustedAt)}, ${doubt ? time(doubt.since) : sql`NULL`},
              ${doubt?.leastLeadMs ?? null}::float8)
      ON CONFLICT (id) DO UPDATE SET trusted_at = excluded.trusted_at,
        doubted_since = excluded.doubted_since, least_lead_ms = excluded.least_lead_ms`;
  }
}

@Module({ imports: [PlatformModule], providers: [TrustedClock], exports: [TrustedClock] })
export class TrustedClockModule {}
