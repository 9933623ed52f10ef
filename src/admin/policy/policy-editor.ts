import { Injectable } from '@nestjs/common';
import { Catalog } from '../../catalog/catalog.js';
import { requireLimits, requireNames } from '../../catalog/file/names.js';
import { replacedLayer } from '../../contract/overrides.js';
import { invalidField, ProblemError } from '../../contract/problem.js';
import type { Parsed } from '../../contract/schemas/index.js';
import { MAX_ID_BYTES, storedBytes, type Operator } from '../../identity/identity.js';
import { Database } from '../../platform/database/database.js';
import { ChangeStore, type NewChange } from '../../metering/policy/change-store.js';
import {
  recordOfAccount,
  recordOfPool,
  settledAt,
  type PolicyState,
} from '../../metering/policy/policy-records.js';
import { PolicyStore } from '../../metering/policy/policy-store.js';
import {
  AccountStore,
  OverrideStore,
  RevisionStore,
  type Queryable,
} from '../../metering/policy/policy-tables.js';
import {
  etagOf,
  permanentPlanOf,
  termsInForce,
  type AccountSettings,
  type OverrideKey,
} from '../../metering/policy/policy.js';

type PolicyOwner = Omit<OverrideKey, 'pool'>;
type Patch = Parsed<'updateAccount', 'body'>;

interface Edit extends Pick<NewChange, 'action' | 'target' | 'reason'> {
  /** The If-Match ETags, or `*`. If it is undefined, the change is unconditional. */
  ifMatch: string[] | undefined;
  /** Makes the change. For an account, its row has been created by the time this runs. */
  write(transaction: Queryable, before: PolicyState): Promise<void>;
  record(state: PolicyState): object;
}

const nameOf = ({ scope, target }: PolicyOwner): string => `The ${scope} ${JSON.stringify(target)}`;

function onPool({ scope, target, pool }: OverrideKey): Pick<Edit, 'target' | 'record'> {
  return {
    target: scope === 'plan' ? `${target}/${pool}` : pool,
    record: (state) => recordOfPool(state, pool),
  };
}

function patched(old: AccountSettings, patch: Patch): AccountSettings {
  const { plan = old.plan, suspended = old.suspended, renewsOn = old.renewsOn } = patch;
  const hasPlan = patch.plan !== undefined;
  if (!hasPlan && patch.planUntil === undefined) return { ...old, suspended, renewsOn };

  // A new plan drops the old end. Otherwise the end of a trial would cut the next plan short.
  const planUntil = patch.planUntil?.getTime() ?? null;
  if (planUntil === null) return { plan, planUntil, planBeneath: null, suspended, renewsOn };
  if (plan === null) {
    throw invalidField('planUntil', 'expected a plan for it to end; none is assigned');
  }
  // `planUntil` without `plan` moves the assigned plan's end, and keeps the plan that follows it.
  const planBeneath = hasPlan ? permanentPlanOf(old) : old.planBeneath;
  return { plan, planUntil, planBeneath, suspended, renewsOn };
}

/**
 * Changes plans and accounts, one change at a time. The If-Match check, the write and the record of
 * the change share one transaction.
 */
@Injectable()
export class PolicyEditor {
  constructor(
    private readonly catalog: Catalog,
    private readonly database: Database,
    private readonly policies: PolicyStore,
  ) {}

  setOverride(
    operator: Operator,
    key: OverrideKey,
    body: Parsed<'setPlanOverride', 'body'>,
    ifMatch?: string[],
  ) {
    this.requireKnown(key);
    const override = {
      ...key,
      limits: requireLimits(this.catalog.current, key.pool, body.limits),
      grant: body.grant ?? false,
      until: body.until?.getTime() ?? null,
      reason: body.reason || null,
    };
    return this.change(operator, key, {
      action: `${key.scope}.override.set`,
      ...onPool(key),
      reason: body.reason,
      ifMatch,
      write: (transaction) =>
        new OverrideStore(transaction).put(
          override,
          replacedLayer(override.until !== null, body.beneath),
        ),
    });
  }

  /** Deletes an override, even if its plan or pool is no longer in the configuration. */
  deleteOverride(
    operator: Operator,
    key: OverrideKey,
    { only, reason }: Parsed<'deletePlanOverride', 'query'>,
    ifMatch?: string[],
  ) {
    return this.change(operator, key, {
      action: `${key.scope}.override.delete`,
      ...onPool(key),
      reason,
      ifMatch,
      write: async (transaction) => {
        if (await new OverrideStore(transaction).delete(key, only)) return;
        this.requireKnown(key);
        const what = only ? `${only} override` : 'override';
        throw new ProblemError(404, `${nameOf(key)} has no ${what} on the pool "${key.pool}".`);
      },
    });
  }

  updateAccount(operator: Operator, id: string, patch: Patch, ifMatch?: string[]) {
    requireNames(this.catalog.current, patch);
    const owner = { scope: 'account', target: id } as const;
    return this.change(operator, owner, {
      action: 'account.update',
      reason: patch.reason,
      ifMatch,
      write: async (transaction, { settings, terms }) => {
        const accounts = new AccountStore(transaction);
        await accounts.update(id, patched(settledAt(settings!, terms.at), patch));
        if (patch.retention !== undefined) await accounts.setRetention(id, patch.retention);
      },
      record: (state) => ({
        ...recordOfAccount(this.catalog.current, state),
        ...(patch.retention !== undefined && { retention: state.settings?.retention ?? null }),
      }),
    });
  }

  private requireKnown({ scope, target, pool }: OverrideKey): void {
    requireNames(this.catalog.current, { plan: scope === 'plan' ? target : null, pool }, 'path');
  }

  private async change(operator: Operator, owner: PolicyOwner, edit: Edit): Promise<void> {
    const { action, target, reason, ifMatch } = edit;
    const account = owner.scope === 'account' ? owner.target : undefined;
    if (account !== undefined && storedBytes(account) > MAX_ID_BYTES) {
      throw invalidField('id', `expected at most ${MAX_ID_BYTES} bytes`);
    }
    await this.database.adminPrisma.$transaction(async (transaction) => {
      const revision = await new RevisionStore(transaction).advance();
      const accounts = new AccountStore(transaction);
      const takesAny = ifMatch?.includes('*');
      if (account !== undefined) {
        if (takesAny && !(await accounts.has(account))) {
          throw new ProblemError(412, `${nameOf(owner)} does not exist yet. Nothing was changed.`);
        }
        await accounts.touch(account, revision);
      }

      const now = Date.now();
      const old = await this.stateOf(transaction, owner, now);
      if (ifMatch && !takesAny && !ifMatch.includes(etagOf(old.overrides, old.settings))) {
        const advice = 'Nothing was changed; read it again for its present ETag.';
        throw new ProblemError(412, `${nameOf(owner)} has changed since it was read. ${advice}`);
      }
      await edit.write(transaction, old);
      const before = edit.record(old);
      const after = edit.record(await this.stateOf(transaction, owner, now));
      const change = { action, account, target, before, after, reason };
      await new ChangeStore(transaction).add(operator, change);
    });
    await this.policies.refresh();
  }

  private async stateOf(db: Queryable, owner: PolicyOwner, now: number): Promise<PolicyState> {
    const { scope, target } = owner;
    const [file, store] = [this.catalog.current, new OverrideStore(db)];
    const planOverrides = await store.of('plan');
    if (scope === 'plan') {
      // A plan that is no longer configured must not fall back to the default plan's limits.
      const alone = { ...file, defaultPlan: undefined };
      const terms = termsInForce(alone, { tokenPlan: target, planOverrides }, now);
      return { overrides: planOverrides.get(target) ?? [], terms };
    }
    const settings = await new AccountStore(db).one(target);
    const overrides = await store.ofTarget(scope, target);
    const { tokenPlan } = settings;
    const policy = { tokenPlan, settings, planOverrides, accountOverrides: overrides };
    return { overrides, settings, terms: termsInForce(file, policy, now) };
  }
}
