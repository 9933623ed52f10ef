import { Injectable } from '@nestjs/common';
import { CreditEditor } from '../../admin/ledger/credit-editor.js';
import { AccountUse } from '../../admin/policy/account-use.js';
import { maySee } from '../../calls/call.js';
import { upgradeUrlFor } from '../../calls/refusals.js';
import { isoOrNull } from '../../contract/periods.js';
import type { Overview } from '../../contract/portal.js';
import { coversSkill, type Identity } from '../../identity/identity.js';
import { Database } from '../../platform/database/database.js';
import { ApprovalStore } from '../../rules/approvals/approval-store.js';
import type { Customer } from '../usage/own-records.js';

const LATEST_CREDITS = 1000;
const ENDING_CREDITS_SHOWN = 3;

/** Reads the portal's first page. */
@Injectable()
export class OverviewReader {
  constructor(
    private readonly use: AccountUse,
    private readonly credits: CreditEditor,
    private readonly database: Database,
  ) {}

  async read(customer: Customer): Promise<Omit<Overview, 'mayMakeKeys'>> {
    const { snapshot, identity, entitlement } = customer;
    const { name, publicUrl, unit } = snapshot;
    const { account, subject } = identity;
    const { plan, suspended, renewsOn, terms } = entitlement;
    // The limits are judged by the skills that this person may use, and list no other member.
    const offered = new Map([...snapshot.skills].filter(([, skill]) => maySee(customer, skill)));
    const holder = { account, subject, renewsOn };
    const { pools, skills } = await this.use.of({ ...snapshot, skills: offered }, terms, holder, 0);
    return {
      at: new Date().toISOString(),
      ...{ name, publicUrl, unit, upgradeUrl: upgradeUrlFor(customer) },
      ...{ account, subject, plan, planUntil: isoOrNull(terms.planUntil), renewsOn },
      ...{ suspended: suspended !== false, isOnlyMemberSuspended: suspended === 'member' },
      pools: pools.map(({ pool, limits }) => ({
        pool,
        limits: limits.filter(({ limit }) => limit !== null),
      })),
      skills,
      credits: await this.creditsOf(account),
      approvals: await this.approvalsOf(identity),
    };
  }

  private async approvalsOf(identity: Identity): Promise<Overview['approvals']> {
    const waiting = await new ApprovalStore(this.database.adminPrisma).waitingOf(identity);
    return waiting
      .filter(({ skill }) => coversSkill(identity, skill))
      .map(({ id, skill, createdAt, expiresAt }) => ({ id, skill, createdAt, expiresAt }));
  }

  private async creditsOf(account: string): Promise<Overview['credits']> {
    const { balance, items } = await this.credits.list(account, { limit: LATEST_CREDITS });
    if (items.length === 0) return undefined;
    const ending = items
      .flatMap(({ status, left, until }) => (status === 'active' && until ? [{ left, until }] : []))
      .sort((one, other) => Date.parse(one.until) - Date.parse(other.until));
    return { balance, ending: ending.slice(0, ENDING_CREDITS_SHOWN) };
  }
}
