import { Injectable } from '@nestjs/common';
import { z } from 'zod';
import { Catalog } from '../catalog/catalog.js';
import { ProblemError } from '../contract/problem.js';
import type { ApprovalSummary, ApprovalView, Page, Parsed } from '../contract/schemas/index.js';
import type { Operator } from '../identity/identity.js';
import { Pseudonyms } from '../identity/pseudonyms/pseudonyms.js';
import { ChangeStore } from '../metering/policy/change-store.js';
import { Database } from '../platform/database/database.js';
import { all, equal, sql, storedOrNull, time, type Sql } from '../platform/database/sql.js';
import { toStored } from '../platform/database/stored-text.js';
import { MAX_JSON_DEPTH, parseJson } from '../platform/json/json.js';
import {
  IS_WAITING,
  isPastWaiting,
  STATUS,
  SUMMARY,
  summaryOf,
  type SummaryRow,
} from '../rules/approvals/approval-store.js';
import { allPages, cursorTime, decodeCursor, encodeCursor } from './cursor.js';
import type { Listing } from './recorded-access.js';

// A page ends early once its requests' content is this large.
const PAGE_BYTES = 8 * 2 ** 20;
const DECISIONS = { approve: 'approved', deny: 'denied' } as const;
const CLIENT_NAME = sql`(
  SELECT client_name FROM grants
  WHERE (account, subject, client) = (held.account, held.subject, held.client)
  ORDER BY created_at DESC LIMIT 1) AS "clientName"`;

type Query = Parsed<'listApprovals', 'query'>;
type Row = SummaryRow & { body: string | null; clientName: string | null };

const placeSchema = z.tuple([cursorTime, z.guid()]);
const hasId = (id: string): Sql =>
  z.guid().safeParse(id).success ? sql`id = ${id}::uuid` : sql`false`;
const notFound = () =>
  new ProblemError(404, 'No such request for approval is stored. It may have been erased.');

function viewOf({ body, clientName, ...row }: Row): ApprovalView {
  const content = parseJson(body ?? '{}', 2 * MAX_JSON_DEPTH) as Partial<ApprovalView>;
  const { parts = null, metadata = null } = content;
  return { ...summaryOf(row), clientName, parts, metadata };
}

/** Operators' view of requests for approval. Reads are recorded, since they show content. */
@Injectable()
export class Approvals {
  constructor(
    private readonly database: Database,
    private readonly catalog: Catalog,
    private readonly pseudonyms: Pseudonyms,
  ) {}

  async list(operator: Operator, query: Query): Promise<Listing> {
    const { status, account, subject, skill, rule, format } = query;
    const filters = { status, account, subject, skill, rule, format };
    const after = this.pseudonyms.withoutForgotten(filters);
    const action = format === 'json' ? 'approvals.list' : 'approvals.export';
    const read = async (paging: Partial<Query>) => {
      const page = await this.page({ ...query, ...paging });
      await this.changes.add(operator, {
        action,
        account: after.account,
        after,
        tasks: page.items,
      });
      return page;
    };
    return format === 'json' ? read({}) : { batches: allPages(read, query.cursor) };
  }

  async one(operator: Operator, id: string): Promise<ApprovalView> {
    const [row] = await this.database.adminPrisma.$queryRaw<Row[]>`
      SELECT ${SUMMARY}, ${CLIENT_NAME}, shown AS body
      FROM (SELECT *, ${this.shownBody} AS shown FROM approvals WHERE ${hasId(id)}) held`;
    if (!row) throw notFound();
    const view = viewOf(row);
    const { account } = view;
    await this.changes.add(operator, { action: 'approvals.read', account, tasks: [view] });
    return view;
  }

  async count(): Promise<{ waiting: number }> {
    const [counted] = await this.database.adminPrisma.$queryRaw<[{ waiting: number }]>`
      SELECT count(*)::integer AS waiting FROM approvals WHERE ${IS_WAITING}`;
    return counted;
  }

  decide(
    operator: Operator,
    id: string,
    decision: keyof typeof DECISIONS,
    reason?: string,
  ): Promise<ApprovalSummary> {
    const status = DECISIONS[decision];
    return this.database.adminPrisma.$transaction(async (db) => {
      const [row] = await db.$queryRaw<SummaryRow[]>`
        UPDATE approvals
        SET status = ${status}, decided_at = now(), decided_by = ${toStored(operator.name)},
            reason = ${storedOrNull(reason)}, body = CASE WHEN is_awaited IS NOT TRUE THEN body END,
            ends_at = ${decision === 'deny' ? sql`now()` : sql`expires_at`}
        WHERE ${hasId(id)} AND ${IS_WAITING} RETURNING ${SUMMARY}`;
      if (!row) {
        const [found] = await db.$queryRaw<{ status: string }[]>`
          SELECT ${STATUS} AS status FROM approvals WHERE ${hasId(id)}`;
        if (!found) throw notFound();
        throw new ProblemError(409, `The request is no longer waiting: it is ${found.status}.`);
      }
      const decided = summaryOf(row);
      const { account, subject, skill, rule } = decided;
      await new ChangeStore(db).add(operator, {
        action: `approval.${decision}`,
        account,
        target: decided.id,
        after: { subject, skill, rule },
        reason,
      });
      return decided;
    });
  }

  private get shownBody(): Sql {
    return sql`CASE WHEN NOT ${isPastWaiting(this.catalog.current)} THEN body END`;
  }

  private get changes(): ChangeStore {
    return new ChangeStore(this.database.adminPrisma);
  }

  private async page(query: Query): Promise<Page<ApprovalView>> {
    const { status, account, subject, skill, rule, limit } = query;
    const after = decodeCursor(placeSchema, query.cursor);
    const condition = all(
      equal({ account, subject, skill, rule }),
      // The usual filter, for waiting requests alone, has an index of its own.
      status &&
        (status.join() === 'waiting' ? IS_WAITING : sql`${STATUS} = ANY (${status}::text[])`),
      after && sql`(created_at, id) < (${time(after[0])}, ${after[1]}::uuid)`,
    );
    const rows = await this.database.adminPrisma.$queryRaw<(Row & { found: number })[]>`
      SELECT ${SUMMARY}, ${CLIENT_NAME}, shown AS body, found FROM (
        SELECT *, count(*) OVER ()::integer AS found,
               sum(octet_length(body)) OVER (ORDER BY created_at DESC, id DESC
                 ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
        FROM (SELECT *, ${this.shownBody} AS shown FROM approvals WHERE ${condition}
              ORDER BY created_at DESC, id DESC LIMIT ${limit + 1}) newest
      ) held WHERE coalesce(bytes_before, 0) < ${PAGE_BYTES}
      ORDER BY created_at DESC, id DESC LIMIT ${limit}`;
    const last = rows.at(-1);
    const hasMore = last !== undefined && last.found > rows.length;
    return {
      items: rows.map(({ found, ...row }) => viewOf(row)),
      next: hasMore ? encodeCursor([last.createdAt.getTime(), last.id]) : null,
    };
  }
}
