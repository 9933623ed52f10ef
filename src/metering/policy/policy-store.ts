import { Injectable, type OnApplicationShutdown, type OnModuleInit } from '@nestjs/common';
import { Database } from '../../platform/database/database.js';
import { RevisionFollower } from '../../platform/database/revision-follower.js';
import { OneAtATime } from '../../platform/one-at-a-time.js';
import { Poller } from '../../platform/poller.js';
import { Log } from '../../platform/telemetry/log.js';
import { OutageLog } from '../../platform/telemetry/outage-log.js';
import { AccountStore, OverrideStore } from './policy-tables.js';
import type { OverridesByTarget, Policy } from './policy.js';
import { isPseudonym } from '../../identity/pseudonyms/forgotten-ids.js';

const POLL_MS = 250;
// Longer than two polls that each wait out their timeouts.
const STALE_MS = 10_000;
const ACCOUNTS_PER_STATEMENT = 5000;

type AccountPolicies = Map<
  string,
  Pick<Policy, 'settings' | 'accountOverrides' | 'suspendedMembers'>
>;

/** This replica's copy of what admins have set, so that no call has to read it. */
@Injectable()
export class PolicyStore implements OnModuleInit, OnApplicationShutdown {
  private accounts: AccountPolicies = new Map();
  private planOverrides: OverridesByTarget = new Map();
  private confirmedAt = performance.now();
  private readonly refreshes = new OneAtATime();
  private readonly follower: RevisionFollower;
  private readonly poller: Poller;

  constructor(
    private readonly database: Database,
    private readonly log: Log,
  ) {
    this.follower = new RevisionFollower(database.controlPrisma, 'policy_revision', log);
    this.poller = new Poller({
      poll: () => this.refresh(),
      pauseMs: POLL_MS,
      outageLog: new OutageLog(log, {
        warning: "The policy cannot be read, so admins' changes do not arrive",
        recovery: 'The policy is up to date again',
      }),
    });
  }

  /** How long ago the copy was last known to be complete. */
  get ageMs(): number {
    return performance.now() - this.confirmedAt;
  }

  /** A stale replica may lack a suspension, so it should be sent no calls. */
  get isStale(): boolean {
    return this.ageMs > STALE_MS;
  }

  /** Without `account`, the policy of an account for which admins have set nothing. */
  of(account: string | undefined, tokenPlan: string | null): Policy {
    const own = account === undefined ? undefined : this.accounts.get(account);
    return { tokenPlan, planOverrides: this.planOverrides, ...own };
  }

  /** Resolves once the copy has every change that was committed before this call. */
  refresh(): Promise<void> {
    return this.refreshes.run(() => this.load());
  }

  async onModuleInit(): Promise<void> {
    await this.refresh();
    this.poller.start();
  }

  onApplicationShutdown(): void {
    void this.poller.stop();
  }

  private async load(): Promise<void> {
    const startedAt = performance.now();
    await this.follower.catchUp((after) => this.loadChangesAfter(after));
    this.confirmedAt = startedAt;
  }

  private async loadChangesAfter(revision: bigint | undefined): Promise<void> {
    const accountStore = new AccountStore(this.database.controlPrisma);
    const overrideStore = new OverrideStore(this.database.controlPrisma, (key) =>
      this.log.error({ ...key }, 'An override cannot be read and has no effect; set or delete it'),
    );
    // When everything is read again, the old copy serves until the new one is complete.
    const accounts: AccountPolicies =
      revision === undefined ? new Map<string, never>() : this.accounts;
    this.planOverrides = await overrideStore.of('plan');

    let after: bigint | undefined = revision ?? 0n;
    while (after !== undefined) {
      const changed = await accountStore.changedAfter(after, ACCOUNTS_PER_STATEMENT);
      const ids = changed.map(({ id }) => id);
      // A new pseudonym means that an account was renamed. An incremental load would keep the old
      // id in memory, so everything is loaded again.
      if (revision !== undefined && ids.some((id) => isPseudonym(id) && !accounts.has(id))) {
        return this.loadChangesAfter(undefined);
      }
      const members = await accountStore.suspendedMembers(ids);
      const overrides = await overrideStore.of('account', ids);
      for (const settings of changed) {
        accounts.set(settings.id, {
          settings,
          accountOverrides: overrides.get(settings.id),
          suspendedMembers: members.get(settings.id),
        });
      }
      after = changed[ACCOUNTS_PER_STATEMENT - 1]?.revision;
    }
    this.accounts = accounts;
  }
}
