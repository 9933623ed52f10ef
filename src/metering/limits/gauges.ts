// A pool's meter counts an account's limits on calls. Every other limit is read as a gauge: see
// sql/3-gauges.sql.
import { TOTAL, type Limit, type Limits } from '../../contract/limits.js';

/** Whose use is counted. */
export interface Holder {
  account: string;
  subject: string;
  /** The day on which the account's month starts. Default: 1. */
  renewsOn?: number;
}

/** The limits that a call must pass, and what it takes of them. */
export interface Claim extends Holder {
  pool: string;
  /** Null if the account may not use the pool. */
  limits: Limits | null;
  totalLimits?: Limits;
  /** The most that the call may cost, in millionths. Absent if its skill has no cost. */
  hold?: number;
}

/** One limit on one holder. */
export interface Gauge {
  account: string;
  /** Null for all pools. */
  pool: string | null;
  /** Empty for the whole account. */
  subject: string;
  renewsOn: number;
  limit: Limit;
}

export function isOnMeter({ pool, renewsOn = 1 }: Claim, { scope, unit, window }: Limit): boolean {
  const isMeterWindow = window !== 'concurrent' && (window !== 'month' || renewsOn === 1);
  return isMeterWindow && scope === 'account' && unit === 'calls' && pool !== TOTAL;
}

/** A free call passes every budget, even one that is overdrawn because it was lowered. */
export function appliesTo(hold: number | undefined, { unit }: Limit): boolean {
  return unit === 'calls' || Boolean(hold);
}

/** How much of a limit a call takes while it runs. */
export function weightOf({ hold = 0 }: Pick<Claim, 'hold'>, { unit }: Limit): number {
  return unit === 'cost' ? hold : 1;
}

/** The gauges that a batch's claims need, each once. Places count from 1, as in SQL. */
export class Gauges {
  readonly all: Gauge[] = [];
  private readonly placesByKey = new Map<string, number>();
  private readonly placesByAccount = new Map<string, number[]>();
  private readonly placesByClaim = new Map<Claim, number[]>();

  constructor(claims: readonly Claim[]) {
    for (const claim of claims) {
      if (!claim.limits) continue;
      for (const limit of claim.limits) {
        if (!isOnMeter(claim, limit)) this.add(claim, claim.pool, limit);
      }
      for (const limit of claim.totalLimits ?? []) this.add(claim, TOTAL, limit);
    }
  }

  get isEmpty(): boolean {
    return this.all.length === 0;
  }

  /** The places of the gauges that the claim must fit: its pool's, then its totals. */
  limiting(claim: Claim): number[] {
    return this.placesByClaim.get(claim) ?? [];
  }

  /** The places of all the batch's gauges that count the claim once it is admitted. */
  covering({ account, pool, subject }: Claim): number[] {
    return (this.placesByAccount.get(account) ?? []).filter((place) => {
      const gauge = this.all[place - 1]!;
      return (gauge.pool ?? pool) === pool && (gauge.subject || subject) === subject;
    });
  }

  private add(claim: Claim, pool: string, limit: Limit): void {
    const { account, renewsOn = 1 } = claim;
    const { scope, unit, window, amount } = limit;
    const subject = scope === 'member' ? claim.subject : '';
    // The lengths keep two different holders from having the same key.
    const holder = `${account.length} ${subject.length} ${account}${subject}${pool}`;
    const key = `${unit} ${window} ${amount} ${renewsOn} ${holder}`;
    let place = this.placesByKey.get(key);
    if (place === undefined) {
      place = this.all.push({
        account,
        pool: pool === TOTAL ? null : pool,
        subject,
        renewsOn,
        limit,
      });
      this.placesByKey.set(key, place);
      append(this.placesByAccount, account, place);
    }
    append(this.placesByClaim, claim, place);
  }
}

function append<Key>(lists: Map<Key, number[]>, key: Key, place: number): void {
  const list = lists.get(key);
  if (list) list.push(place);
  else lists.set(key, [place]);
}
