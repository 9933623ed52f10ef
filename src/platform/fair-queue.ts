/** A bounded queue that serves its accounts in turn, so that a flood delays only its sender. */
export class FairQueue<Item> {
  private lines = new Map<string, Item[]>();
  size = 0;

  constructor(
    private readonly capacity: number,
    private readonly capacityPerAccount: number,
  ) {}

  /** Returns false if the queue, or the account's share of it, is full. */
  add(account: string, item: Item): boolean {
    const line = this.lines.get(account) ?? [];
    if (line.length >= this.capacityPerAccount || this.size >= this.capacity) return false;
    if (line.push(item) === 1) this.lines.set(account, line);
    this.size++;
    return true;
  }

  /** The next item. Accounts that are not `wanted` keep their place. */
  take(wanted?: (account: string) => boolean): Item | undefined {
    for (const [account, line] of this.lines) {
      if (wanted && !wanted(account)) continue;
      // A Map keeps insertion order, so this moves the account to the back.
      this.lines.delete(account);
      if (line.length > 1) this.lines.set(account, line);
      // V8 links a Map's outgrown tables to newer ones, so a long-lived Map keeps garbage alive.
      if (--this.size === 0) this.lines = new Map();
      return line.shift();
    }
    return undefined;
  }
}
