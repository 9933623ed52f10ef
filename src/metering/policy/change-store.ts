import {
  READ_ACTIONS,
  WRITE_ACTIONS,
  type Action,
  type ChangeView,
  type Parsed,
} from '../../contract/schemas/index.js';
import type { Actor } from '../../identity/identity.js';
import { maskSecrets } from '../../contract/secrets.js';
import { withoutKeys } from '../../identity/keys/key-format.js';
import type { Change } from '../../platform/database/generated/client.js';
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
import type { JsonObject } from '../../platform/json/json.js';
import { entriesOf, type Intake, type Stretch } from '../ledger/feed-store.js';
import { noteStamp } from '../ledger/stamps.js';
import type { Queryable } from './policy-tables.js';

export interface NewChange {
  action: Action;
  account?: string;
  target?: string;
  before?: object;
  after?: object;
  reason?: string | null;
  /** The tasks, or requests for approval, whose content a read showed. */
  tasks?: { id: string; account: string }[];
}

type ChangeRow = Omit<Change, 'shownAccounts' | 'inFeed'>;

// For these, the column `target` holds the ids of the tasks that were shown, separated by spaces.
const TASK_READS: readonly string[] = READ_ACTIONS.filter((action) =>
  /^(tasks|rules)\./.test(action),
);
const SAYS_SUSPENDED = '%"suspended":true%';

const COLUMNS = sql`id, at, operator, role, token_id AS "tokenId", action, account, target,
                    before, after, reason`;

// These actions are recorded first and get their result later, unless their gateway dies in between.
const WITH_LATE_RESULT: Action[] = ['tasks.erase', 'account.forget', 'config.reload'];
const ROWS_PER_INTAKE = 500;

export const WAITING_CHANGES: Intake = {
  queries: sql`
    taken AS (
      UPDATE changes SET in_feed = true WHERE id = ANY (ARRAY(
        SELECT id FROM changes WHERE NOT in_feed AND (
          after IS NOT NULL OR action <> ALL (${WITH_LATE_RESULT}::text[])
          OR at < now() - INTERVAL '5 minutes')
        ORDER BY id LIMIT ${ROWS_PER_INTAKE} FOR UPDATE SKIP LOCKED))
      RETURNING at, id
    ), entries AS (SELECT at, id AS number, NULL::uuid AS id FROM taken)`,
  order: sql`number`,
  most: ROWS_PER_INTAKE,
};

/** A whole key becomes its id, and any other secret is masked. */
const encodeText = (text?: string | null) => storedOrNull(text && maskSecrets(withoutKeys(text)));
const encodeState = (state?: object) => encodeText(state && JSON.stringify(state));
const decodeState = (json: string | null) =>
  JSON.parse(textOrNull(json) ?? 'null') as JsonObject | null;

function changeView(row: ChangeRow): ChangeView {
  const showsTasks = TASK_READS.includes(row.action);
  return {
    id: String(row.id),
    at: row.at.toISOString(),
    operator: fromStored(row.operator),
    role: row.role as Actor['role'],
    tokenId: fromStored(row.tokenId),
    kind: WRITE_ACTIONS.some((action) => action === row.action) ? 'write' : 'read',
    action: row.action as Action,
    account: textOrNull(row.account),
    target: showsTasks ? null : textOrNull(row.target),
    before: decodeState(row.before),
    after: decodeState(row.after),
    reason: textOrNull(row.reason),
    taskIds: showsTasks ? (row.target?.split(' ') ?? []) : [],
  };
}

/** The record of what operators changed and read. It is never purged, and holds no key or token. */
export class ChangeStore {
  constructor(private readonly db: Queryable) {}

  /** Resolves to the record's id. */
  async add(operator: Actor, { tasks = [], ...change }: NewChange): Promise<bigint> {
    const target = encodeText(change.target ?? tasks.map(({ id }) => id).join(' '));
    const shownAccounts = [...new Set(tasks.map(({ account }) => toStored(account)))];
    // Prisma would fill in this machine's time. Seals go by the database's, like the ledger.
    const [{ id, at }] = await this.db.$queryRaw<[{ id: bigint; at: number }]>`
      INSERT INTO changes (operator, role, token_id, action, account, target,
                           before, after, reason, shown_accounts)
      VALUES (${toStored(operator.name)}, ${operator.role}, ${toStored(operator.tokenId)},
              ${change.action}, ${encodeText(change.account)}, ${target},
              ${encodeState(change.before)}, ${encodeState(change.after)},
              ${encodeText(change.reason)}, ${shownAccounts}::text[])
      RETURNING id, epoch_ms(at) AS at`;
    noteStamp(at);
    return id;
  }

  /**
   * Adds a result to a record. A record that has already entered the feed is final, so in that case
   * the result is written as a second record.
   */
  async setResult(id: bigint, result: object): Promise<void> {
    const after = encodeState(result);
    const [added] = await this.db.$queryRaw<{ at: number }[]>`
      WITH updated AS (UPDATE changes SET after = ${after} WHERE id = ${id} AND NOT in_feed RETURNING id)
      INSERT INTO changes (operator, role, token_id, action, account, target, before, after, reason)
      SELECT operator, role, token_id, action, account, target, before, ${after}, reason
      FROM changes WHERE id = ${id} AND NOT EXISTS (SELECT FROM updated)
      RETURNING epoch_ms(at) AS at`;
    if (added) noteStamp(added.at);
  }

  /** Newest first. `byOperator` is the condition that stands for `operatorContains`. */
  async find(
    filter: Parsed<'listChanges', 'query'> & { byOperator?: Sql },
    beforeId: number | undefined,
    limit: number,
  ) {
    const { kind, action, operator, byOperator, account, plan, task, from, to } = filter;
    const condition = all(
      beforeId !== undefined && sql`id < ${beforeId}::bigint`,
      equal({ operator }),
      byOperator,
      account !== undefined &&
        sql`(${equal({ account })} OR shown_accounts @> ARRAY[${toStored(account)}::text])`,
      plan !== undefined &&
        sql`(action = 'config.plan' AND ${equal({ target: plan })}
             OR action IN ('plan.override.set', 'plan.override.delete')
                AND starts_with(target, ${toStored(`${plan}/`)})
             OR action = 'account.update'
                AND strpos(before || after, ${toStored(`"plan":${JSON.stringify(plan)}`)}) > 0)`,
      kind && sql`action = ANY (${kind === 'write' ? WRITE_ACTIONS : READ_ACTIONS}::text[])`,
      action && sql`action = ANY (${action}::text[])`,
      task !== undefined &&
        // The first four actions match a partial index. Trials are few, so they need no index.
        sql`(action IN ('tasks.read', 'tasks.list', 'tasks.search', 'tasks.export')
             AND string_to_array(target, ' ') @> ARRAY[${task.toLowerCase()}::text]
             OR action = 'rules.try' AND strpos(target, ${task.toLowerCase()}) > 0)`,
      from && sql`at >= ${time(from.getTime())}`,
      to && sql`at < ${time(to.getTime())}`,
    );
    // OFFSET 0 makes the planner filter by index first, rather than read every change in order.
    const fence = task === undefined && account === undefined ? sql`` : sql`OFFSET 0`;
    const rows = await this.db.$queryRaw<ChangeRow[]>`
      SELECT ${COLUMNS} FROM (SELECT * FROM changes WHERE ${condition} ${fence}) matches
      ORDER BY id DESC LIMIT ${limit}`;
    return rows.map(changeView);
  }

  async inFeed(stretch: Stretch): Promise<ChangeView[]> {
    const rows = await this.db.$queryRaw<ChangeRow[]>`
      SELECT found.* FROM ${entriesOf('change', stretch)} entry,
           LATERAL (SELECT ${COLUMNS} FROM changes WHERE id = entry.number LIMIT 1) found
      ORDER BY entry.place`;
    return rows.map(changeView);
  }

  async authorOf(id: number): Promise<{ operator: string; action: string } | null> {
    const select = { operator: true, action: true };
    const row = await this.db.change.findUnique({ where: { id }, select });
    return row && { ...row, operator: fromStored(row.operator) };
  }

  /** When each account, or only this one, was suspended. `to` is Infinity while it still is. */
  async suspensions(account?: string): Promise<Map<string, { from: number; to: number }[]>> {
    const rows = await this.db.$queryRaw<{ account: string; at: number; begins: boolean }[]>`
      SELECT account, epoch_ms(at) AS at, after LIKE ${SAYS_SUSPENDED} AS begins FROM changes
      WHERE action = 'account.update' AND ${equal({ account })}
        AND (before LIKE ${SAYS_SUSPENDED}) <> (after LIKE ${SAYS_SUSPENDED})
      ORDER BY id`;
    const byAccount = new Map<string, { from: number; to: number }[]>();
    for (const { account, at, begins } of rows) {
      const spans = byAccount.get(fromStored(account)) ?? [];
      const latest = spans.at(-1);
      if (begins) spans.push({ from: at, to: Infinity });
      else if (latest) latest.to = at;
      byAccount.set(fromStored(account), spans);
    }
    return byAccount;
  }
}
