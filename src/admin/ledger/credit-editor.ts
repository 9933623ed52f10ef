import { Injectable } from '@nestjs/common';
import { z } from 'zod';
import { Catalog } from '../../catalog/catalog.js';
import { formatAmount } from '../../contract/amounts.js';
import { isMonthlyTotal, TOTAL } from '../../contract/limits.js';
import { isoOrNull } from '../../contract/periods.js';
import { invalidField, ProblemError } from '../../contract/problem.js';
import {
  endTime,
  type CreditChange,
  type CreditList,
  type CreditView,
  type Parsed,
  type RefundedCall,
} from '../../contract/schemas/index.js';
import { MAX_ID_BYTES, storedBytes, type Operator } from '../../identity/identity.js';
import { PSEUDONYM_PREFIX } from '../../identity/pseudonyms/forgotten-ids.js';
import { Pseudonyms } from '../../identity/pseudonyms/pseudonyms.js';
import {
  CreditStore,
  type AccountCredits,
  type Credit,
} from '../../metering/credits/credit-store.js';
import { ChangeStore } from '../../metering/policy/change-store.js';
import { PolicyStore } from '../../metering/policy/policy-store.js';
import { AccountStore, type Queryable } from '../../metering/policy/policy-tables.js';
import { isCurrent, isFiniteLimit, termsInForce } from '../../metering/policy/policy.js';
import { decodeCursor, toPage } from '../cursor.js';
import { CallReader } from './call-reader.js';

// Every batch of an account's calls reads all of its unspent credits.
const MOST_UNSPENT = 1000;
const NO_BUDGET =
  'The account has no monthly `total` budget, so no call will spend these credits until it has one.';

type Terms = Parsed<'addCredits', 'body'>;

function statusOf({ isVoided, remaining, until }: Credit, now: number): CreditView['status'] {
  if (isVoided) return 'voided';
  if (remaining === 0n) return 'spent';
  return isCurrent(until, now) ? 'active' : 'expired';
}

function creditView(credit: Credit, now: number): CreditView {
  const { id, amount, remaining, voided, refundOf } = credit;
  const status = statusOf(credit, now);
  return {
    id,
    amount: formatAmount(amount),
    left: formatAmount(status === 'active' ? remaining : 0),
    until: isoOrNull(credit.until),
    addedAt: new Date(credit.addedAt).toISOString(),
    status,
    spent: formatAmount(amount - remaining - voided),
    expired: formatAmount(status === 'expired' ? remaining : 0),
    voided: formatAmount(status === 'voided' ? remaining + voided : 0),
    refundOf,
  };
}

async function withBalance(credits: AccountCredits, credit: Credit) {
  const { balance } = await credits.balance();
  return { ...creditView(credit, credits.now), balance: formatAmount(balance) };
}

function requireSameTerms({ id, amount, writtenUntil }: Credit, terms: Terms): void {
  if (amount === BigInt(terms.amount) && writtenUntil === (terms.until ?? null)) return;
  const end = writtenUntil === null ? 'with no end' : `until ${writtenUntil}`;
  const used = `The id ${JSON.stringify(id)} was used to add ${formatAmount(amount)} ${end}`;
  throw new ProblemError(409, `${used}. Nothing was added; to add more, use another id.`);
}

async function addNew(credits: AccountCredits, { id, amount, until }: Terms): Promise<Credit> {
  const end = endTime.optional().safeParse(until);
  if (!end.success) throw invalidField('until', end.error.issues[0]!.message);
  const { balance } = await credits.balance();
  if (!Number.isSafeInteger(Number(balance) + amount)) {
    const most = formatAmount(Number.MAX_SAFE_INTEGER);
    throw invalidField('amount', `expected one that leaves a balance of at most ${most}`);
  }
  if ((await credits.countLive()) >= MOST_UNSPENT) {
    const advice = 'Void some, and add their sum as one.';
    throw new ProblemError(409, `The account has ${MOST_UNSPENT} unspent credits. ${advice}`);
  }
  return credits.add({
    id,
    amount: BigInt(amount),
    until: end.data?.getTime(),
    writtenUntil: until,
  });
}

/** Adds and voids credits, and refunds calls. A change and its record share one transaction. */
@Injectable()
export class CreditEditor {
  constructor(
    private readonly calls: CallReader,
    private readonly catalog: Catalog,
    private readonly policies: PolicyStore,
    private readonly pseudonyms: Pseudonyms,
    private readonly store: CreditStore,
  ) {}

  list(account: string, { limit, cursor }: Parsed<'listCredits', 'query'>): Promise<CreditList> {
    return this.store.read(account, async (credits) => {
      const found = await credits.list(limit + 1, decodeCursor(z.int(), cursor));
      const { items, next } = toPage(found, limit, ({ number }) => number);
      const { balance, held } = await credits.balance();
      return {
        balance: formatAmount(balance),
        held: formatAmount(held),
        items: items.map((credit) => creditView(credit, credits.now)),
        next,
      };
    });
  }

  async add(operator: Operator, account: string, terms: Terms): Promise<CreditChange> {
    if (storedBytes(account) > MAX_ID_BYTES) {
      throw invalidField('id', `expected at most ${MAX_ID_BYTES} bytes`);
    }
    await this.policies.refresh();
    return this.store.change(account, async (credits) => {
      const earlier =
        terms.id === undefined ? undefined : await this.usedFor(account, credits, terms.id);
      if (earlier) requireSameTerms(earlier, terms);
      const view = await withBalance(credits, earlier ?? (await addNew(credits, terms)));
      if (!earlier) {
        const { id: target, amount, until, balance } = view;
        const change = { account, target, after: { amount, until, balance }, reason: terms.reason };
        await new ChangeStore(credits.db).add(operator, { action: 'credits.add', ...change });
      }
      const warnings = (await this.hasBudget(credits.db, account)) ? [] : [NO_BUDGET];
      return { ...view, changed: !earlier, warnings };
    });
  }

  /** The credits that were added with this id, even if forgetting has since renamed a part of it. */
  private async usedFor(account: string, credits: AccountCredits, id: string) {
    const same = await credits.one(id);
    if (same) return same;
    const renamed = await credits.withInId(PSEUDONYM_PREFIX, MOST_UNSPENT);
    return renamed.find((each) => this.pseudonyms.wasRenamedTo(account, id, each.id));
  }

  void(operator: Operator, account: string, id: string, reason?: string): Promise<CreditChange> {
    return this.store.change(account, async (credits) => {
      const credit = await credits.one(id);
      if (!credit) {
        throw new ProblemError(
          404,
          `The account has no credits with the id ${JSON.stringify(id)}.`,
        );
      }
      const changed = await credits.void(credit);
      const view = await withBalance(credits, (await credits.one(id))!);
      if (changed) {
        const after = { voided: view.voided, balance: view.balance };
        const change = { account, target: id, after, reason };
        await new ChangeStore(credits.db).add(operator, { action: 'credits.void', ...change });
      }
      return { ...view, changed, warnings: [] };
    });
  }

  async refund(operator: Operator, callId: string, reason?: string): Promise<RefundedCall> {
    const call = await this.calls.one(callId);
    const { id, account } = call;
    if (call.outcome === 'running') {
      throw new ProblemError(409, 'The call is still running, and has not been charged yet.');
    }
    const changed = await this.store.change(account, async (credits) => {
      // During a forgetting, the call and the credits that paid for it may be under different ids.
      this.pseudonyms.toChange({ account, subject: call.subject });
      if (!(await credits.refund({ id, at: Date.parse(call.at) }))) return false;
      const after = { refunded: call.cost, credited: call.credited, due: call.due };
      const change = { account, target: id, after, reason };
      await new ChangeStore(credits.db).add(operator, { action: 'call.refund', ...change });
      return true;
    });
    return { ...call, refunded: call.cost, changed };
  }

  private async hasBudget(db: Queryable, account: string): Promise<boolean> {
    const { tokenPlan } = await new AccountStore(db).one(account);
    const policy = this.policies.of(account, tokenPlan);
    const limits = termsInForce(this.catalog.current, policy, Date.now()).limitsOf(TOTAL) ?? [];
    return limits.some((limit) => isMonthlyTotal(TOTAL, limit) && isFiniteLimit(limit));
  }
}
