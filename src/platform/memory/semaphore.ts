export interface SemaphoreLimits {
  total: number;
  /** A single hold counts for no more than this, so that even the largest gets its turn. */
  perAccount: number;
  /**
   * How many accounts may each have one hold that grows past the bounds. Holds that grow bit by
   * bit need this, or all of them could be left waiting, each for what the others have.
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

  /** Grows only if there is room now. */
  tryGrowTo(amount: number): boolean {
    return this.semaphore.grant(this, amount);
  }

  /** Returns a promise if it has to wait. Releasing the hold also ends the wait. */
  growTo(amount: number): Promise<void> | undefined {
    return this.tryGrowTo(amount) ? undefined : this.semaphore.enqueue(this, amount);
  }

  /** Grows whether or not there is room, for what is in memory already. */
  charge(amount: number): void {
    this.semaphore.charge(this, amount);
  }

  release(): void {
    this.semaphore.release(this);
  }
}

/**
 * Shares a fixed amount of something, such as bytes or connections, among accounts. Each waits in
 * its own line, and the one that holds the least is served first, so a flood delays only its sender.
 */
export class FairSemaphore {
  used = 0;
  private overdrafts = 0;
  private readonly shares = new Map<string, Share>();
  /** The shares that have a line, the one that was served longest ago first. */
  private readonly lines = new Set<Share>();

  constructor(private readonly limits: SemaphoreLimits) {}

  permit(account: string): Permit {
    return new Permit(this, account);
  }

  /** Who waits for room that this account holds: nobody, itself only, or other accounts. */
  demandOn(account: string): 'none' | 'own' | 'others' {
    const own = this.shares.get(account);
    if (!own) return 'none';
    for (const share of this.lines) {
      const [first] = share.waiting.values();
      const needsMoreThanItsShare = share.used + (first?.amount ?? 0) > this.limits.perAccount;
      if (share !== own && !needsMoreThanItsShare) return 'others';
    }
    return this.lines.has(own) ? 'own' : 'none';
  }

  grant(permit: Permit, amount: number): boolean {
    if (amount <= permit.amount) return true;
    const share = this.shareOf(permit);
    const mayGrow =
      share.overdrawn === permit || (!this.lines.has(share) && this.fit(permit, amount));
    if (mayGrow) this.charge(permit, amount);
    else this.forgetIfIdle(permit.account, share);
    return mayGrow;
  }

  enqueue(permit: Permit, amount: number): Promise<void> {
    const share = this.shareOf(permit);
    // A hold that is asked to grow again while it waits resumes both askers.
    const earlier = share.waiting.get(permit)?.resume;
    const granted = new Promise<void>((resume) => {
      share.waiting.set(permit, { amount: Math.min(amount, this.limits.perAccount), resume });
    });
    if (earlier) void granted.then(earlier);
    this.lines.add(share);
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
    while (this.lines.size > 0 && this.serveOne());
  }

  private serveOne(): boolean {
    for (const share of [...this.lines].sort((one, other) => one.used - other.used)) {
      const [first] = share.waiting;
      if (!first || !this.fit(first[0], first[1].amount)) continue;
      this.charge(first[0], first[1].amount);
      this.lines.delete(share);
      this.resume(share, first[0]);
      return true;
    }
    return false;
  }

  private resume(share: Share, permit: Permit): void {
    share.waiting.get(permit)?.resume();
    share.waiting.delete(permit);
    if (share.waiting.size > 0) this.lines.add(share);
    else this.lines.delete(share);
  }

  /** Whether the hold may grow to this amount. If only an overdraft allows it, it gets one. */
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
