export interface SemaphoreLimits {
  total: number;
  /** One permit also counts for no more than this, so that even the largest can be granted. */
  perAccount: number;
  /**
   * How many accounts may each have one permit that grows past the limits. Permits that grow in
   * steps need this, or they could all deadlock, each waiting for what the others have.
   */
  overdrafts?: number;
}

interface Share {
  used: number;
  overdrawn?: Permit;
  /** Oldest first. */
  waiting: Map<Permit, { amount: number; resume: () => void }>;
}

/** One user's part of a FairSemaphore. It starts empty, and can be used again after a release. */
export class Permit {
  amount = 0;

  constructor(
    private readonly semaphore: FairSemaphore,
    readonly account: string,
  ) {}

  /** Grows only if that needs no wait. */
  tryGrowTo(amount: number): boolean {
    return this.semaphore.grant(this, amount);
  }

  /** Returns a promise if it has to wait. Releasing the permit also ends the wait. */
  growTo(amount: number): Promise<void> | undefined {
    return this.tryGrowTo(amount) ? undefined : this.semaphore.enqueue(this, amount);
  }

  /** Grows even past the limits, to count what is in memory already. */
  charge(amount: number): void {
    this.semaphore.charge(this, amount);
  }

  release(): void {
    this.semaphore.release(this);
  }
}

/**
 * Shares a fixed amount of something, such as bytes or connections, among accounts. Each waits in
 * its own queue, and the lightest user is served first, so a flood delays only its sender.
 */
export class FairSemaphore {
  used = 0;
  private overdrafts = 0;
  private readonly shares = new Map<string, Share>();
  /** The shares that have waiting permits. The one that was served longest ago comes first. */
  private readonly queued = new Set<Share>();

  constructor(private readonly limits: SemaphoreLimits) {}

  permit(account: string): Permit {
    return new Permit(this, account);
  }

  /** Who is waiting for what this account uses: nobody, only itself, or other accounts. */
  demandOn(account: string): 'none' | 'own' | 'others' {
    const own = this.shares.get(account);
    if (!own) return 'none';
    for (const share of this.queued) {
      const [first] = share.waiting.values();
      const needsMoreThanItsShare = share.used + (first?.amount ?? 0) > this.limits.perAccount;
      if (share !== own && !needsMoreThanItsShare) return 'others';
    }
    return this.queued.has(own) ? 'own' : 'none';
  }

  grant(permit: Permit, amount: number): boolean {
    if (amount <= permit.amount) return true;
    const share = this.shareOf(permit);
    const mayGrow =
      share.overdrawn === permit || (!this.queued.has(share) && this.fit(permit, amount));
    if (mayGrow) this.charge(permit, amount);
    else this.forgetIfIdle(permit.account, share);
    return mayGrow;
  }

  enqueue(permit: Permit, amount: number): Promise<void> {
    const share = this.shareOf(permit);
    // If the permit is waiting already, both of its waits end together.
    const earlier = share.waiting.get(permit)?.resume;
    const granted = new Promise<void>((resume) => {
      share.waiting.set(permit, { amount: Math.min(amount, this.limits.perAccount), resume });
    });
    if (earlier) void granted.then(earlier);
    this.queued.add(share);
    return granted;
  }

  charge(permit: Permit, amount: number): void {
    const extra = Math.max(0, this.extraFor(permit, amount));
    this.shareOf(permit).used += extra;
    this.used += extra;
    permit.amount += extra;
  }

  release(permit: Permit): void {
    const share = this.shares.get(permit.account);
    if (!share) return;
    this.resume(share, permit);
    share.used -= permit.amount;
    this.used -= permit.amount;
    permit.amount = 0;
    if (share.overdrawn === permit) {
      share.overdrawn = undefined;
      this.overdrafts--;
    }
    this.forgetIfIdle(permit.account, share);
    while (this.queued.size > 0 && this.serveOne());
  }

  private serveOne(): boolean {
    for (const share of [...this.queued].sort((one, other) => one.used - other.used)) {
      const [first] = share.waiting;
      if (!first || !this.fit(first[0], first[1].amount)) continue;
      this.charge(first[0], first[1].amount);
      this.queued.delete(share);
      this.resume(share, first[0]);
      return true;
    }
    return false;
  }

  private resume(share: Share, permit: Permit): void {
    share.waiting.get(permit)?.resume();
    share.waiting.delete(permit);
    if (share.waiting.size > 0) this.queued.add(share);
    else this.queued.delete(share);
  }

  /** Whether the permit may grow to this amount. If only an overdraft allows it, it gets one. */
  private fit(permit: Permit, amount: number): boolean {
    const { total, perAccount, overdrafts = 0 } = this.limits;
    const share = this.shareOf(permit);
    const extra = this.extraFor(permit, amount);
    if (share.used + extra <= perAccount && this.used + extra <= total) return true;
    if (share.overdrawn || this.overdrafts >= overdrafts) return false;
    share.overdrawn = permit;
    this.overdrafts++;
    return true;
  }

  private extraFor(permit: Permit, amount: number): number {
    return Math.min(amount, this.limits.perAccount) - permit.amount;
  }

  private shareOf({ account }: Permit): Share {
    let share = this.shares.get(account);
    if (!share) this.shares.set(account, (share = { used: 0, waiting: new Map() }));
    return share;
  }

  private forgetIfIdle(account: string, share: Share): void {
    if (share.used === 0 && share.waiting.size === 0) this.shares.delete(account);
  }
}
