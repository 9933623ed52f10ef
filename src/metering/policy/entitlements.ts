import { Injectable } from '@nestjs/common';
import { poolsOf } from '../../catalog/file/names.js';
import type { Snapshot } from '../../catalog/snapshot.js';
import { TOTAL, type Limits } from '../../contract/limits.js';
import type { Identity } from '../../identity/identity.js';
import { PolicyStore } from './policy-store.js';
import { isFiniteLimit, termsInForce, type Terms } from './policy.js';
import { Pseudonyms } from '../../identity/pseudonyms/pseudonyms.js';

/** What one account may do at this moment. */
export interface Entitlement {
  plan: string | null;
  /** Whether the whole account is suspended, or only the calling member, or neither. */
  suspended: 'account' | 'member' | false;
  /** The pool's finite limits, or null if the account may not use it. */
  limitsOf(pool: string): Limits | null;
  /** The finite limits across all of its pools. */
  totalLimits: Limits;
  /** The day on which the account's month starts, from 1 to 31. */
  renewsOn: number;
  /** False if the account's retention is `none`. */
  keepsContent: boolean;
  hasAnyPool(): boolean;
  /** The source of these limits, which also gives those after an override or plan ends. */
  terms: Terms;
}

@Injectable()
export class Entitlements {
  constructor(
    private readonly policies: PolicyStore,
    private readonly pseudonyms: Pseudonyms,
  ) {}

  /** The identity under which a caller is counted, with its entitlement. */
  viewerOf(snapshot: Snapshot, verified: Identity) {
    const identity = this.pseudonyms.apply(verified);
    return { identity, snapshot, entitlement: this.of(snapshot, identity) };
  }

  of(snapshot: Snapshot, { account, subject, claimedPlan }: Identity): Entitlement {
    const policy = this.policies.of(account, claimedPlan);
    const terms = termsInForce(snapshot, policy, Date.now());
    const ofMember = policy.suspendedMembers?.has(subject) ? 'member' : false;
    const suspended = policy.settings?.suspended ? 'account' : ofMember;
    const limitsOf = (pool: string): Limits | null =>
      suspended ? null : (terms.limitsOf(pool)?.filter(isFiniteLimit) ?? null);
    const hasAnyPool = (): boolean => poolsOf(snapshot).some((pool) => limitsOf(pool) !== null);
    const totalLimits = limitsOf(TOTAL) ?? [];
    const renewsOn = policy.settings?.renewsOn ?? 1;
    const keepsContent = policy.settings?.retention !== 'none';
    return {
      plan: terms.plan,
      suspended,
      limitsOf,
      totalLimits,
      renewsOn,
      keepsContent,
      hasAnyPool,
      terms,
    };
  }
}
