export interface BudgetShape {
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
  overdrawn?: Hold;
  /** Oldest first. */
  waiting: Map<Hold, { amount: number; resume: () => void }>;
}

/** One user's part of a Budget. It starts empty, and can be used again after a release. */
export class Hold {
  amount = 0;

  constructor(
    private readonly budget: Budget,
    readonly account: string,
  ) {}

  /** Grows only if there is room now. */
  tryGrowTo(amount: number): boolean {
    return this.budget.grant(this, amount);
  }

  /** Returns a promise if it has to wait. Releasing the hold also ends the wait. */
  growTo(amount: number): Promise<void> | undefined {
    return this.tryGrowTo(amount) ? undefined : this.budget.enqueue(this, amount);
  }

  /** Grows whether or not there is room, for what is in memory already. */
  charge(amount: number): void {
    this.budget.charge(this, amount);
  }

  release(): void {
    this.budget.release(this);
  }
}

/**
 * Shares a fixed amount of something, such as bytes or connections, among accounts. Each waits in
 * its own line, and the one that holds the least is served first, so a flood delays only its sender.
 */
export class Budget {
  used = 0;
  private overdrafts = 0;
  private readonly shares = new Map<string, Share>();
  /** The shares that have a line, the one that was served longest ago first. */
  private readonly lines = new Set<Share>();

  constructor(private readonly shape: BudgetShape) {}

  hold(account: string): Hold {
    return new Hold(this, account);
  }

  /** Who waits for room that this account holds: nobody, itself only, or other accounts. */
  demandOn(account: string): 'none' | 'own' | 'others' {
    const own = this.shares.get(account);
    if (!own) return 'none';
    for (const share of this.lines) {
      const [first] = share.waiting.values();
      const needsMoreThanItsShare = share.used + (first?.amount ?? 0) > this.shape.perAccount;
      if (share !== own && !needsMoreThanItsShare) return 'others';
    }
    return this.lines.has(own) ? 'own' : 'none';
  }

  grant(hold: Hold, amount: number): boolean {
    if (amount <= hold.amount) return true;
    const share = this.shareOf(hold);
    const mayGrow = share.overdrawn === hold || (!this.lines.has(share) && this.fit(hold, amount));
    if (mayGrow) this.charge(hold, amount);
    else this.forgetIfIdle(hold.account, share);
    return mayGrow;
  }

  enqueue(hold: Hold, amount: number): Promise<void> {
    const share = this.shareOf(hold);
    // A hold that is asked to grow again while it waits resumes both askers.
    const earlier = share.waiting.get(hold)?.resume;
    const granted = new Promise<void>((resume) => {
      share.waiting.set(hold, { amount: Math.min(amount, this.shape.perAccount), resume });
    });
    if (earlier) void granted.then(earlier);
    this.lines.add(share);
    return granted;
  }

  charge(hold: Hold, amount: number): void {
    const extra = Math.max(0, this.extraFor(hold, amount));
    this.shareOf(hold).used += extra;
    this.used += extra;
    hold.amount += extra;
  }

  release(hold: Hold): void {
    const share = this.shares.get(hold.account);
    if (!share) return;
    this.resume(share, hold);
    share.used -= hold.amount;
    this.used -= hold.amount;
    hold.amount = 0;
    if (share.overdrawn === hold) {
      share.overdrawn = undefined;
      this.overdrafts--;
    }
    this.forgetIfIdle(hold.account, share);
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

  private resume(share: Share, hold: Hold): void {
    share.waiting.get(hold)?.resume();
    share.waiting.delete(hold);
    if (share.waiting.size > 0) this.lines.add(share);
    else this.lines.delete(share);
  }

  /** Whether the hold may grow to this amount. If only an overdraft allows it, it gets one. */
  private fit(hold: Hold, amount: number): boolean {
    const { total, perAccount, overdrafts = 0 } = this.shape;
    const share = this.shareOf(hold);
    const extra = this.extraFor(hold, amount);
    if (share.used + extra <= perAccount && this.used + extra <= total) return true;
    if (share.overdrawn || this.overdrafts >= overdrafts) return false;
    share.overdrawn = hold;
    this.overdrafts++;
    return true;
  }

  private extraFor(hold: Hold, amount: number): number {
    return Math.min(amount, this.shape.perAccount) - hold.amount;
  }

  private shareOf({ account }: Hold): Share {
    let share = this.shares.get(account);
    if (!share) this.shares.set(account, (share = { used: 0, waiting: new Map() }));
    return share;
  }

  private forgetIfIdle(account: string, share: Share): void {
    if (share.used === 0 && share.waiting.size === 0) this.shares.delete(account);
  }
}
