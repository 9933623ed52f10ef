// A store for each table of policy. Each works on the connection or transaction that it is given.

import { formatLimits, LimitError, parseLimits } from '../../contract/limits.js';
import type { Layer } from '../../contract/overrides.js';
import { ProblemError } from '../../contract/problem.js';
import type { Override as OverrideRow, Prisma } from '../../platform/database/generated/client.js';
import {
  all,
  equal,
  sql,
  storedOrNull,
  textOrNull,
  time,
  type Sql,
} from '../../platform/database/sql.js';
import { fromStored, toStored } from '../../platform/database/stored-text.js';
import type { AccountSettings, Override, OverrideKey } from './policy.js';
import { parseRetention } from '../../contract/times.js';

export type Queryable = Prisma.TransactionClient;

const dateOf = (moment: number | null) => (moment === null ? null : new Date(moment));

/** Counts the changes of policy, so that a replica can ask for those that it lacks. */
export class RevisionStore {
  constructor(private readonly db: Queryable) {}

  /** Locks out every other change until the transaction ends, so revisions commit in order. */
  async advance(): Promise<bigint> {
    const data = { policyRevision: { increment: 1 } };
    return (await this.db.gatewayState.update({ where: { id: true }, data })).policyRevision;
  }

  /** Makes the purge restart its passes, so that it reconsiders the rows that it has kept. */
  async noteRetentionChange(): Promise<void> {
    await this.db.gatewayState.updateMany({ data: { retentionRevision: { increment: 1 } } });
  }
}

export interface Account extends AccountSettings {
  id: string;
  createdAt: number;
  seenAt: number | null;
  /** The plan that the account's token named at its last call. */
  tokenPlan: string | null;
  /** The account's latest streak of refusals by `limits.unmeteredPerSecond`. */
  throttled: { count: number; since: number; lastAt: number } | null;
}

type AccountPlace = [createdAt: number, id: string];

export function placeOf({ createdAt, id }: Pick<Account, 'id' | 'createdAt'>): AccountPlace {
  return [createdAt, id];
}

interface AccountSearch {
  suspended?: boolean;
  before?: AccountPlace;
  /** A rough filter on the id: it may let through ids that do not match. */
  phrase?: { mayBeIn(column: Sql): Sql };
}

const ACCOUNTS_PER_STATEMENT = 20_000;
const SETTINGS = sql`
  id, plan, epoch_ms(plan_until) AS "planUntil", plan_beneath AS "planBeneath", suspended,
  renews_on AS "renewsOn", retention`;
const LATEST_METER = sql`
  LATERAL (SELECT seen_at, token_plan FROM meters WHERE account = accounts.id
           ORDER BY seen_at DESC LIMIT 1) latest`;

function matching({ suspended, phrase }: AccountSearch): Sql {
  return all(suspended !== undefined && sql`suspended = ${suspended}`, phrase?.mayBeIn(sql`id`));
}

export class AccountStore {
  constructor(private readonly db: Queryable) {}

  async one(id: string): Promise<Account> {
    const [account] = await this.find(equal({ id }), 1);
    if (account) return account;
    const detail = `The account ${JSON.stringify(id)} has made no call, and no admin has named it.`;
    throw new ProblemError(404, detail);
  }

  /** Newest first, up to `size` at a time. A batch may be empty. */
  async *batches(search: AccountSearch, size: number) {
    let { before } = search;
    const place = sql`(created_at, id)`;
    const valueOf = ([at, id]: AccountPlace) => sql`(${time(at)}, ${toStored(id)})`;
    do {
      const older = all(before && sql`${place} < ${valueOf(before)}`);
      // No index serves the filters, so each statement covers a bounded range of accounts.
      const [floor] = await this.select<Pick<Account, 'id' | 'createdAt'>>(sql`
        SELECT id, epoch_ms(created_at) AS "createdAt" FROM (
          SELECT id, created_at FROM accounts WHERE ${older}
          ORDER BY created_at DESC, id DESC OFFSET ${ACCOUNTS_PER_STATEMENT} LIMIT 1) floor`);
      const condition = all(
        older,
        floor && sql`${place} >= ${valueOf(placeOf(floor))}`,
        matching(search),
      );
      const accounts = await this.find(condition, size);
      yield accounts;
      const last = accounts[size - 1] ?? floor;
      before = last && placeOf(last);
    } while (before);
  }

  /** Those of these accounts that match, in the order given. */
  async among(ids: string[], search: AccountSearch): Promise<Account[]> {
    const condition = all(sql`id = ANY (${ids.map(toStored)}::text[])`, matching(search));
    const found = new Map((await this.find(condition, ids.length)).map((one) => [one.id, one]));
    return ids.flatMap((id) => found.get(id) ?? []);
  }

  /** Every account's id, up to `size` at a time, and if asked the plan of its latest token. */
  async *inOrderOfId(size: number, withTokenPlan: boolean) {
    const tokenPlan = withTokenPlan ? sql`(SELECT token_plan FROM ${LATEST_METER})` : sql`NULL`;
    for (let after = ''; ;) {
      const [{ rows }] = await this.db.$queryRaw<[{ rows: [string, string | null][] | null }]>`
        SELECT json_agg(json_build_array(id, ${tokenPlan}) ORDER BY id) AS rows
        FROM (SELECT id FROM accounts WHERE id > ${after} ORDER BY id LIMIT ${size}) accounts`;
      if (!rows) return;
      yield rows.map(([id, plan]) => [fromStored(id), plan] as const);
      [after] = rows.at(-1)!;
    }
  }

  async hasOver(count: number): Promise<boolean> {
    return (await this.db.account.findFirst({ skip: count, select: { id: true } })) !== null;
  }

  private find(condition: Sql, limit: number): Promise<Account[]> {
    return this.select(sql`
      SELECT ${SETTINGS}, epoch_ms(created_at) AS "createdAt", epoch_ms(seen_at) AS "seenAt",
             token_plan AS "tokenPlan",
             CASE WHEN throttled_at > now() - INTERVAL '24 h' THEN json_build_object(
               'count', throttled_count, 'since', epoch_ms(throttled_since),
               'lastAt', epoch_ms(throttled_at)) END AS throttled
      FROM (SELECT * FROM accounts WHERE ${condition}
            ORDER BY created_at DESC, id DESC LIMIT ${limit}) accounts
      LEFT JOIN ${LATEST_METER} ON true
      ORDER BY created_at DESC, id DESC`);
  }

  async has(account: string): Promise<boolean> {
    return (await this.db.account.count({ where: { id: toStored(account) } })) > 0;
  }

  /** The plan that each account's token named at its last call. */
  tokenPlans(ids: string[]) {
    return this.select<Pick<Account, 'id' | 'tokenPlan'>>(sql`
      SELECT id, token_plan AS "tokenPlan"
      FROM unnest(${ids.map(toStored)}::text[]) accounts (id), ${LATEST_METER}`);
  }

  /** Adds to each account's streak of throttled requests. A day without any ends a streak. */
  async addThrottled(counts: ReadonlyMap<string, number>): Promise<void> {
    const goesOn = sql`a.throttled_at > now() - INTERVAL '24 h'`;
    // Rows are locked in order, so that two replicas cannot deadlock.
    await this.db.$executeRaw`
      INSERT INTO accounts AS a (id, throttled_count, throttled_since, throttled_at)
      SELECT id, count, now(), now()
      FROM unnest(${[...counts.keys()].map(toStored)}::text[], ${[...counts.values()]}::integer[])
           refused (id, count)
      ORDER BY id
      ON CONFLICT (id) DO UPDATE SET
        throttled_count = excluded.throttled_count + CASE WHEN ${goesOn} THEN a.throttled_count ELSE 0 END,
        throttled_since = CASE WHEN ${goesOn} THEN a.throttled_since ELSE now() END,
        throttled_at = now()`;
  }

  changedAfter(revision: bigint, limit: number) {
    return this.select<AccountSettings & { id: string; revision: bigint }>(sql`
      SELECT ${SETTINGS}, revision FROM accounts WHERE revision > ${revision}
      ORDER BY revision LIMIT ${limit}`);
  }

  /** The suspended subjects of each account. An account that has none is left out. */
  async suspendedMembers(ids: string[]): Promise<Map<string, Set<string>>> {
    const rows = await this.select<{ id: string; subjects: string[] }>(sql`
      SELECT account AS id, array_agg(subject) AS subjects FROM suspended_members
      WHERE account = ANY (${ids.map(toStored)}::text[]) GROUP BY account`);
    return new Map(rows.map(({ id, subjects }) => [id, new Set(subjects.map(fromStored))]));
  }

  /** Marks the account as changed, and adds it if it has made no call yet. */
  async touch(account: string, revision: bigint): Promise<void> {
    const id = toStored(account);
    await this.db.account.upsert({ where: { id }, create: { id, revision }, update: { revision } });
  }

  async update(id: string, settings: AccountSettings): Promise<void> {
    const { plan, planUntil, planBeneath, suspended, renewsOn } = settings;
    const data = { plan, planUntil: dateOf(planUntil), planBeneath, suspended, renewsOn };
    await this.db.account.update({ where: { id: toStored(id) }, data });
  }

  async setRetention(id: string, retention: string | null): Promise<void> {
    const data = { retention, retentionMs: retention === null ? null : parseRetention(retention) };
    await this.db.account.update({ where: { id: toStored(id) }, data });
    await new RevisionStore(this.db).noteRetentionChange();
  }

  private async select<Row extends { id: string }>(query: Sql): Promise<Row[]> {
    const rows = await this.db.$queryRaw<Row[]>(query);
    return rows.map((row) => ({ ...row, id: fromStored(row.id) }));
  }
}

function storedKey({ scope, target, pool }: OverrideKey) {
  return { scope, target: toStored(target), pool: toStored(pool) };
}

/** A row whose limits cannot be read is left out, so that it hides no other. */
export class OverrideStore {
  constructor(
    private readonly db: Queryable,
    private readonly onUnreadable?: (key: OverrideKey) => void,
  ) {}

  /** By target, each in order of pool. Without `targets`, all of the scope's. */
  async of(scope: OverrideKey['scope'], targets?: string[]): Promise<Map<string, Override[]>> {
    const rows = await this.db.override.findMany({
      where: { scope, target: targets && { in: targets.map(toStored) } },
      orderBy: [{ target: 'asc' }, { pool: 'asc' }, { isTemporary: 'asc' }],
    });
    const byTarget = new Map<string, Override[]>();
    for (const override of rows.flatMap((row) => this.decode(scope, row) ?? [])) {
      byTarget.set(override.target, [...(byTarget.get(override.target) ?? []), override]);
    }
    return byTarget;
  }

  async ofTarget(scope: OverrideKey['scope'], target: string): Promise<Override[]> {
    return (await this.of(scope, [target])).get(target) ?? [];
  }

  /** Stores an override. It replaces the pool's override in the layer `only`, or else both layers. */
  async put(override: Override, only?: Layer): Promise<void> {
    await this.delete(override, only);
    const data = {
      ...storedKey(override),
      isTemporary: override.until !== null,
      limits: formatLimits(override.limits),
      grant: override.grant,
      until: dateOf(override.until),
      reason: storedOrNull(override.reason),
    };
    await this.db.override.create({ data });
  }

  /** Resolves to whether there was an override to delete. */
  async delete(key: OverrideKey, only?: Layer): Promise<boolean> {
    const where = { ...storedKey(key), isTemporary: only && only === 'temporary' };
    return (await this.db.override.deleteMany({ where })).count > 0;
  }

  private decode(scope: OverrideKey['scope'], row: OverrideRow): Override | undefined {
    const key = { scope, target: fromStored(row.target), pool: fromStored(row.pool) };
    const rest = { until: row.until?.getTime() ?? null, reason: textOrNull(row.reason) };
    try {
      return { ...key, limits: parseLimits(row.limits), grant: row.grant, ...rest };
    } catch (error) {
      if (!(error instanceof LimitError)) throw error;
      this.onUnreadable?.(key);
    }
  }
}
