import { Injectable } from '@nestjs/common';
import { AccountUse } from '../../admin/policy/account-use.js';
import { maySee } from '../../calls/call.js';
import { upgradeUrlFor } from '../../calls/refusals.js';
import { isoOrNull } from '../../contract/periods.js';
import type { Overview } from '../../contract/portal.js';
import type { Customer } from '../usage/own-records.js';

/** Reads the portal's first page. */
@Injectable()
export class OverviewReader {
  constructor(private readonly use: AccountUse) {}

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
      ...{ name, publicUrl, unit, upgradeUrl: upgradeUrlFor(customer) },
      ...{ account, subject, plan, planUntil: isoOrNull(terms.planUntil), suspended, renewsOn },
      pools: pools.map(({ pool, limits }) => ({
        pool,
        limits: limits.filter(({ limit }) => limit !== null),
      })),
      skills,
    };
  }
}
