import { Injectable } from '@nestjs/common';
import { poolsAndTotal } from '../../catalog/file/names.js';
import type { Snapshot } from '../../catalog/snapshot.js';
import { formatAmount, parseAmount } from '../../contract/amounts.js';
import {
  isRolling,
  isSameKind,
  ofKind,
  ROLLING_WINDOW_MS,
  TOTAL,
  type Limit,
} from '../../contract/limits.js';
import { periodAround } from '../../contract/periods.js';
import type { AccountView, LimitUseView, Spend } from '../../contract/schemas/index.js';
import { isFull } from '../../contract/phrases/verdicts.js';
import { LedgerStore } from '../../metering/ledger/ledger-store.js';
import type { LimitUse } from '../../metering/limits/limit-use.js';
import {
  amountView,
  limitView,
  type LimitInForce,
  type Terms,
} from '../../metering/policy/policy.js';
import { waitAcrossEnds, type Waiter } from '../../metering/limits/waits.js';
import { Database } from '../../platform/database/database.js';
import { equal, raw, sql, time, type Sql } from '../../platform/database/sql.js';
import { fromStored } from '../../platform/database/stored-text.js';
import { judgeSkills } from './refused-skills.js';

const SPENDERS_LISTED = 20;
// Only this many of a rolling window's latest calls are read to find its busiest members.
const LATEST_CALLS = 10_000;

interface AccountHolder {
  account: string;
  /** The member whose use of a limit per member is wanted. Without it, the busiest are found. */
  subject?: string;
  renewsOn: number;
}

/** SQL for (subject, weight) rows. A member's weights add up to roughly its use of the limit. */
function weightsOf(
  { account, renewsOn }: AccountHolder,
  pool: string,
  { unit, window }: Limit,
): Sql {
  const isOwn = equal({ account, pool: pool === TOTAL ? undefined : pool });
  if (isRolling(window)) {
    return sql`
      SELECT subject, 1 FROM calls
      WHERE ${isOwn} AND refused = false AND at > ${time(Date.now() - ROLLING_WINDOW_MS[window])}
      ORDER BY at DESC LIMIT ${LATEST_CALLS}`;
  }
  const running = sql`
    SELECT subject, ${raw(unit === 'cost' ? 'hold' : '1')} FROM running_calls WHERE ${isOwn}`;
  if (window === 'concurrent') return running;
  const { start } = periodAround(window, Date.now(), renewsOn);
  return sql`
    SELECT subject, ${raw(unit)} FROM usage_days
    WHERE ${isOwn} AND subject > '' AND day >= utc_day(${time(start)})
    UNION ALL ${running}`;
}

function useView({ limit, used, held, credits, freesInMs }: LimitUse) {
  const creditsHeld = credits ? credits.balance - credits.free : 0;
  return {
    used: amountView(limit, used),
    ...(held > 0 && { held: formatAmount(held) }),
    ...(credits && { credits: formatAmount(credits.free) }),
    ...(creditsHeld > 0 && { creditsHeld: formatAmount(creditsHeld) }),
    freesInMs,
  };
}

/** The time until this limit rises because an override or a plan expires. May be Infinity. */
function timeUntilRaised(terms: Terms, pool: string, limit: Limit): number {
  const later = terms.next(pool);
  if (!later || (pool !== TOTAL && !later.limitsOf(pool))) return Infinity;
  const amount = ofKind(later.limitsOf(pool), limit)?.amount ?? Infinity;
  if (amount === limit.amount) return timeUntilRaised(later, pool, limit);
  return amount > limit.amount ? Math.max(0, later.at - Date.now()) : Infinity;
}

/** What an account and its members have used, as operators see it. */
@Injectable()
export class AccountUse {
  constructor(
    private readonly database: Database,
    private readonly ledger: LedgerStore,
  ) {}

  /**
   * The account's use of each limit, and how many skills the limits refuse now. A per-member limit
   * lists up to `mostMembers` members.
   */
  async of(file: Snapshot, terms: Terms, holder: AccountHolder, mostMembers: number) {
    const pools: AccountView['pools'] = [];
    for (const pool of poolsAndTotal(file)) {
      const limits = terms.limitsOf(pool);
      if (limits)
        pools.push({ pool, limits: await this.ofPool(holder, pool, limits, mostMembers) });
    }
    const skills = judgeSkills(file, pools);
    for (const { pool, limits } of pools) {
      for (const view of limits) await this.correctWaits(terms, holder, pool, view);
    }
    return { pools, skills };
  }

  async spenders(holder: AccountHolder): Promise<Pick<Spend, 'members' | 'hasMoreMembers'>> {
    const members = await this.ledger.topMembers(holder, TOTAL, SPENDERS_LISTED + 1);
    return {
      members: members
        .slice(0, SPENDERS_LISTED)
        .map((member) => ({ ...member, cost: formatAmount(member.cost) })),
      hasMoreMembers: members.length > SPENDERS_LISTED,
    };
  }

  private async ofPool(holder: AccountHolder, pool: string, limits: LimitInForce[], most: number) {
    const uses = await this.ledger.useOf(holder, pool, limits);
    const views: LimitUseView[] = [];
    for (const limit of limits) {
      const own = uses.find((use) => use.limit === limit);
      const use = own ? useView(own) : await this.ofMembers(holder, pool, limit, most);
      const view: LimitUseView = { ...limitView(limit), ...use };
      if (limit.unit === 'cost') view.hold = '0';
      if (own?.credits) view.credited = await this.creditedThisMonth(holder);
      views.push(view);
    }
    return views;
  }

  private async creditedThisMonth({ account, renewsOn }: AccountHolder): Promise<string> {
    const { start } = periodAround('month', Date.now(), renewsOn);
    const [{ sum }] = await this.database.adminPrisma.$queryRaw<[{ sum: string }]>`
      SELECT coalesce(sum(credited), 0)::text AS sum FROM usage_days
      WHERE ${equal({ account })} AND subject = '' AND day >= utc_day(${time(start)})`;
    return formatAmount(BigInt(sum));
  }

  /** Corrects a limit's `freesInMs` for any override or plan that expires during the wait. */
  private async correctWaits(
    terms: Terms,
    holder: AccountHolder,
    pool: string,
    view: LimitUseView,
  ) {
    const limit = ofKind(terms.limitsOf(pool), view)!;
    const hold = view.hold === undefined ? undefined : parseAmount(view.hold);
    for (const one of [view, ...(view.members ?? [])]) {
      const subject = ('subject' in one ? one : view.members?.[0])?.subject ?? holder.subject ?? '';
      one.freesInMs = isFull({ ...view, used: one.used })
        ? await this.waitFor(terms, { ...holder, subject, pool, hold }, limit, one.freesInMs)
        : Math.min(one.freesInMs, timeUntilRaised(terms, pool, limit));
    }
  }

  /** How long until a full limit admits a call, under whatever limits are in force by then. */
  private waitFor(terms: Terms, waiter: Waiter, full: Limit, freesInMs: number): Promise<number> {
    const counts = (limit: Limit, pool: string): boolean =>
      (pool === waiter.pool && isSameKind(limit, full)) ||
      ofKind(terms.limitsOf(pool), limit)?.amount !== limit.amount;
    return waitAcrossEnds(this.ledger, terms, waiter, freesInMs, { counts });
  }

  /** An estimate picks the busiest members, and the limiter then gives each one's exact use. */
  private async ofMembers(holder: AccountHolder, pool: string, limit: LimitInForce, most: number) {
    const busiest = await this.database.adminPrisma.$queryRaw<{ subject: string }[]>`
      SELECT subject FROM (${weightsOf(holder, pool, limit)}) used (subject, weight)
      GROUP BY subject HAVING sum(weight) > 0 ORDER BY sum(weight) DESC, subject LIMIT ${most + 1}`;
    const uses = [];
    for (const subject of busiest.slice(0, most).map((row) => fromStored(row.subject))) {
      const [use] = await this.ledger.useOf({ ...holder, subject }, pool, [limit]);
      if (use!.used > 0) uses.push({ subject, ...use! });
    }
    const [first] = uses.sort((one, other) => other.used - one.used);
    const members = uses.map((use) => ({ subject: use.subject, ...useView(use) }));
    const highest = first ? useView(first) : { used: amountView(limit, 0), freesInMs: 0 };
    return { ...highest, members, ...(busiest.length > most && { hasMoreMembers: true }) };
  }
}
