import { Injectable, type OnApplicationShutdown, type OnModuleInit } from '@nestjs/common';
import { Database } from '../../platform/database/database.js';
import { OneAtATime } from '../../platform/one-at-a-time.js';
import { describeError, Log } from '../../platform/telemetry/log.js';
import { AccountStore, OverrideStore, RevisionStore } from './policy-tables.js';
import type { OverridesByTarget, Policy } from './policy.js';

const POLL_MS = 250;
// Longer than two polls that each wait out their timeouts.
const STALE_MS = 10_000;
const COMPLAIN_EVERY_MS = 60_000;
const ACCOUNTS_PER_STATEMENT = 5000;

type AccountPolicies = Map<string, Pick<Policy, 'settings' | 'accountOverrides'>>;

/** This replica's copy of what admins have set, so that no call has to read it. */
@Injectable()
export class PolicyStore implements OnModuleInit, OnApplicationShutdown {
  private accounts: AccountPolicies = new Map();
  private planOverrides: OverridesByTarget = new Map();
  private revision = 0n;
  private confirmedAt = performance.now();
  private complainedAt?: number;
  private readonly refreshes = new OneAtATime();
  private timer?: NodeJS.Timeout;
  private isStopped = false;

  constructor(
    private readonly database: Database,
    private readonly log: Log,
  ) {}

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

  /** Resolves once every change committed before the call holds here. */
  refresh(): Promise<void> {
    return this.refreshes.run(() => this.load());
  }

  async onModuleInit(): Promise<void> {
    await this.refresh();
    this.pollLater();
  }

  onApplicationShutdown(): void {
    this.isStopped = true;
    clearTimeout(this.timer);
  }

  private pollLater(): void {
    if (!this.isStopped) this.timer = setTimeout(() => void this.poll(), POLL_MS);
  }

  private async poll(): Promise<void> {
    try {
      await this.refresh();
      if (this.complainedAt !== undefined) this.log.info({}, 'The policy is up to date again');
      this.complainedAt = undefined;
    } catch (error) {
      const isDue = performance.now() - (this.complainedAt ?? -Infinity) >= COMPLAIN_EVERY_MS;
      if (isDue && !this.isStopped) {
        this.complainedAt = performance.now();
        const fields = { ...describeError(error), ageMs: Math.round(this.ageMs) };
        this.log.warn(fields, "The policy cannot be read, so admins' changes do not arrive");
      }
    }
    this.pollLater();
  }

  private async load(): Promise<void> {
    const startedAt = performance.now();
    const revision = await new RevisionStore(this.database.controlPrisma).current();
    if (revision !== this.revision) await this.loadChanges(revision);
    this.confirmedAt = startedAt;
  }

  private async loadChanges(revision: bigint): Promise<void> {
    const accountStore = new AccountStore(this.database.controlPrisma);
    const overrideStore = new OverrideStore(this.database.controlPrisma, (key) =>
      this.log.error({ ...key }, 'An override cannot be read and has no effect; set or delete it'),
    );
    // A lower revision means that a backup was restored. The old copy serves until all is reread.
    const isRestored = revision < this.revision;
    const accounts: AccountPolicies = isRestored ? new Map<string, never>() : this.accounts;
    this.planOverrides = await overrideStore.of('plan');

    let after: bigint | undefined = isRestored ? 0n : this.revision;
    while (after !== undefined) {
      const changed = await accountStore.changedAfter(after, ACCOUNTS_PER_STATEMENT);
      const ids = changed.map(({ id }) => id);
      const overrides = await overrideStore.of('account', ids);
      for (const settings of changed) {
        accounts.set(settings.id, { settings, accountOverrides: overrides.get(settings.id) });
      }
      after = changed[ACCOUNTS_PER_STATEMENT - 1]?.revision;
    }
    this.accounts = accounts;
    this.revision = revision;
  }
}
