import { isMonthlyTotal, TOTAL, WINDOWS, type Limit, type Limits } from '../../contract/limits.js';
import type { ReplayResult } from '../../contract/schemas/index.js';
import { Counter, type Spending } from './counter.js';
import type { CreditStep } from './credit-history.js';
import type { PastCall } from './past-calls.js';

/** The finite limits of a pool or of `total`, or null if the account would lack the pool. */
export type LimitsByPool = (pool: string) => Limits | null;

export interface ReplayedRefusal {
  by: keyof ReplayResult['refusedBy'];
  count: number;
}

// `concurrent` is not in WINDOWS, so its index is -1 and it sorts first.
const lengthOf = ({ limit }: Counter) => WINDOWS.findIndex((one) => one === limit.window);

/** One account's use of one side's limits. */
export class Quota {
  /** By limit, then by member; the account is ''. All pools share the totals' counters. */
  private readonly counters = new Map<Limit, Map<string, Counter>>();
  /** By pool, then by member. */
  private readonly lists = new Map<string, Map<string, Counter[]>>();

  constructor(
    private readonly limitsOf: LimitsByPool,
    private readonly renewsOn: number,
    private readonly credits?: () => CreditStep[] | undefined,
  ) {}

  /** Counts a call without deciding it again. */
  add(call: PastCall, spending: Spending): void {
    for (const counter of this.countersOf(call)) counter.add(spending);
  }

  /** Admits as many of the row's attempts as fit. They are all tried at the time of the first. */
  decide(call: PastCall, spending: Spending): ReplayedRefusal | undefined {
    if (!this.limitsOf(call.pool)) return { by: 'plan', count: call.count };
    const counters = this.countersOf(call);
    for (let left = call.count; left > 0; left--) {
      const longestFull = counters.findLast((counter) => counter.refuses(spending));
      if (longestFull) return { by: longestFull.limit.window, count: left };
      for (const counter of counters) counter.add(spending);
    }
  }

  /** The counters of the call's pool and of the totals, shortest window first. */
  private countersOf({ pool, subject }: PastCall): Counter[] {
    return this.lists.get(pool)?.get(subject) ?? this.listCounters(pool, subject);
  }

  private listCounters(pool: string, subject: string): Counter[] {
    const { counters, lists } = this;
    const limits = [pool, TOTAL].flatMap((name) => this.limitsOf(name) ?? []);
    const monthlyTotal = this.limitsOf(TOTAL)?.find((limit) => isMonthlyTotal(TOTAL, limit));
    const list = limits.map((limit) => {
      const holder = limit.scope === 'member' ? subject : '';
      const known = counters.get(limit)?.get(holder);
      const credits = limit === monthlyTotal ? this.credits?.() : undefined;
      return known ?? put(counters, limit, holder, new Counter(limit, this.renewsOn, credits));
    });
    return put(
      lists,
      pool,
      subject,
      list.sort((one, other) => lengthOf(one) - lengthOf(other)),
    );
  }
}

function put<Key, Value>(
  maps: Map<Key, Map<string, Value>>,
  key: Key,
  holder: string,
  value: Value,
): Value {
  maps.set(key, (maps.get(key) ?? new Map<string, Value>()).set(holder, value));
  return value;
}
