// What a customer may read about itself, in the portal and from a program.
// - Calls are those of its own subject, and never another member's.
// - A credential that names its skills sees no other skill, nor any call of one.

import { Injectable } from '@nestjs/common';
import { z } from 'zod';
import { decodeCursor, toPage } from '../../admin/cursor.js';
import { CallReader } from '../../admin/ledger/call-reader.js';
import { maySee, type Caller } from '../../calls/call.js';
import { Catalog } from '../../catalog/catalog.js';
import type { SkillConfig } from '../../catalog/file/skill-schema.js';
import { perSnapshot } from '../../catalog/snapshot.js';
import { formatAmount } from '../../contract/amounts.js';
import { formatCost } from '../../contract/costs.js';
import type { OwnCall, OwnSkill } from '../../contract/portal.js';
import { invalidField } from '../../contract/problem.js';
import { pageSize, paging } from '../../contract/schemas/common.js';
import type { CallView, Page } from '../../contract/schemas/index.js';
import { coversSkill, type Identity } from '../../identity/identity.js';
import { Entitlements } from '../../metering/policy/entitlements.js';
import { AccountTurns } from '../../platform/account-turns.js';
import { Database } from '../../platform/database/database.js';
import { textOrNull } from '../../platform/database/sql.js';
import { toStored } from '../../platform/database/stored-text.js';

// Other accounts wait behind a search, so it stops after this long and resumes on the next page.
const SEARCH_MS = 1000;
const DESCRIPTION_LENGTH = 500;

export type Customer = Pick<Caller, 'identity' | 'entitlement' | 'snapshot'>;

const callsQuery = z.object({ limit: pageSize(50), cursor: paging.cursor });
const skillsQuery = z.object({ limit: pageSize(1000), cursor: paging.cursor });

/** Throws a ProblemError that names the first bad field. */
export function parseFields<Fields>(schema: z.ZodType<Fields>, value: unknown): Fields {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const { path, message } = result.error.issues[0]!;
  throw invalidField(String(path[0] ?? 'body'), message);
}

const skillsInOrder = perSnapshot(({ skills }) =>
  [...skills.values()].sort((one, other) => (one.id < other.id ? -1 : 1)),
);

function ownSkill({ id, description = '', pool, cost }: SkillConfig): OwnSkill {
  const prices = { cost: formatAmount(cost?.max ?? 0), price: cost ? formatCost(cost) : '0' };
  return { id, description: description.slice(0, DESCRIPTION_LENGTH), pool, ...prices };
}

@Injectable()
export class OwnRecords {
  /** Customers' queries use the operators' connection pool, so only one of them runs at a time. */
  readonly turns = new AccountTurns('reads');

  constructor(
    private readonly catalog: Catalog,
    private readonly entitlements: Entitlements,
    private readonly database: Database,
    private readonly reader: CallReader,
  ) {}

  customerOf(identity: Identity): Customer {
    return this.entitlements.viewerOf(this.catalog.current, identity);
  }

  skills(identity: Identity, query: unknown): Page<OwnSkill> {
    const customer = this.customerOf(identity);
    const { limit, cursor } = parseFields(skillsQuery, query);
    const after = decodeCursor(z.string(), cursor) ?? '';
    const skills = skillsInOrder(customer.snapshot).filter(
      (skill) => skill.id > after && maySee(customer, skill),
    );
    return toPage(skills.slice(0, limit + 1).map(ownSkill), limit, ({ id }) => id);
  }

  /** Newest first. */
  calls(identity: Identity, query: unknown): Promise<Page<OwnCall>> {
    const { account, subject } = identity;
    // Older calls may remain under a legal hold, which a customer should not be able to notice.
    const from = new Date(Date.now() - this.catalog.current.retention.calls);
    const filter = {
      ...parseFields(callsQuery, query),
      account,
      subject,
      from,
      format: 'json',
    } as const;
    return this.turns.run(account, async () => {
      const { items, next } = await this.reader.page(filter, undefined, SEARCH_MS);
      const calls = items.filter(({ skill }) => coversSkill(identity, skill));
      const names = await this.namesOfKeys(account, calls);
      const ownCall = (call: CallView): OwnCall => {
        const { id, at, skill, outcome, count, cost, costEstimated, credited, refunded } = call;
        const app = call.clientName ?? names.get(call.credential) ?? call.client;
        return { id, at, skill, outcome, count, cost, costEstimated, credited, refunded, app };
      };
      return { items: calls.map(ownCall), next };
    });
  }

  private async namesOfKeys(account: string, calls: CallView[]) {
    const ids = new Set(calls.flatMap(({ credential }) => credential ?? []));
    const where = { account: toStored(account), id: { in: [...ids].map(toStored) } };
    const keys = await this.database.adminPrisma.apiKey.findMany({ where });
    return new Map<string | null, string>(keys.map(({ id, name }) => [id, textOrNull(name) ?? id]));
  }
}
