const ROLLING_MS = { second: 1000, minute: 60_000, hour: 3_600_000 };
const DAY_MS = 86_400_000;

/** Every way in which an admitted call can end. */
export const ENDINGS = [
  { outcome: 'completed', billable: true, isUnreached: false },
  { outcome: 'cut_short', billable: true, isUnreached: false },
  { outcome: 'rejected', billable: true, isUnreached: false },
  { outcome: 'rejected', billable: false, isUnreached: false },
  { outcome: 'canceled', billable: true, isUnreached: false },
  { outcome: 'canceled', billable: false, isUnreached: false },
  { outcome: 'canceled', billable: false, isUnreached: true },
  { outcome: 'failed', billable: false, isUnreached: false },
  { outcome: 'unavailable', billable: false, isUnreached: true },
];

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

function startsPeriod(window, midnight, renewsOn) {
  const day = new Date(midnight).getUTCDate();
  const isLastDay = new Date(midnight + DAY_MS).getUTCDate() === 1;
  return window === 'day' || day === renewsOn || (isLastDay && day < renewsOn);
}

/** Walks a day at a time, back from today or on from tomorrow, to where a period starts. */
function periodEdge({ window }, { renewsOn = 1 }, now, stepMs) {
  let midnight = now - (now % DAY_MS) + Math.max(stepMs, 0);
  while (!startsPeriod(window, midnight, renewsOn)) midnight += stepMs;
  return midnight;
}

/** Each of an attempt's limits, with its pool. */
export function limitsOf({ pool, limits, totalLimits = [] }) {
  if (!limits) return [];
  return [
    ...limits.map((limit) => ({ ...limit, pool })),
    ...totalLimits.map((limit) => ({ ...limit, pool: 'total' })),
  ];
}

/** The quota rules in the plainest form: keep every call for ever, and count. */
export class NaiveLimiter {
  calls = [];

  constructor(taskRetentionMs) {
    this.taskRetentionMs = taskRetentionMs;
  }

  under({ account, subject }, { pool, scope }) {
    return this.calls.filter(
      (call) =>
        call.account === account &&
        (pool === 'total' || call.pool === pool) &&
        (scope !== 'member' || call.subject === subject),
    );
  }

  counted(attempt, limit, now) {
    const { window } = limit;
    const reached = this.under(attempt, limit).filter(({ isUnreached }) => !isUnreached);
    if (window === 'concurrent') return reached.filter((call) => this.isLive(call, now));
    if (window in ROLLING_MS)
      return reached.filter(({ countsAt }) => countsAt > now - ROLLING_MS[window]);
    const start = periodEdge(limit, attempt, now, -DAY_MS);
    return reached.filter(({ billable, paidAt }) => billable !== false && paidAt >= start);
  }

  isLive({ outcome, deadline }, now) {
    return outcome === 'running' && deadline > now;
  }

  held(attempt, limit, now) {
    if (limit.unit !== 'cost') return 0;
    const live = this.counted(attempt, limit, now).filter((call) => this.isLive(call, now));
    return sum(live.map(({ hold = 0 }) => hold));
  }

  used(attempt, limit, now) {
    const calls = this.counted(attempt, limit, now);
    if (limit.unit === 'calls') return calls.length;
    return sum(calls.map(({ cost = 0 }) => cost)) + this.held(attempt, limit, now);
  }

  freesInMs(attempt, limit, now) {
    const { window, amount } = limit;
    if (window === 'concurrent') return this.used(attempt, limit, now) > 0 ? 1000 : 0;
    if (!(window in ROLLING_MS)) return periodEdge(limit, attempt, now, DAY_MS) - now;
    const [oldest] = this.counted(attempt, limit, now).slice(-amount);
    return oldest ? oldest.countsAt + ROLLING_MS[window] - now : 0;
  }

  /** If the pool's last call lies ahead, it counts as made now. Returns whether it did. */
  followClock(account, pool, now) {
    const calls = this.under({ account }, { pool });
    const stepMs = calls.at(-1)?.countsAt - now;
    if (!(stepMs > 0)) return false;
    for (const call of calls) {
      call.countsAt -= stepMs;
      call.paidAt = Math.min(call.paidAt, now);
      call.deadline = Math.min(call.deadline, now + call.lifetimeMs);
    }
    return true;
  }

  /** A budget that is read without an overdue call's hold takes it away. Returns how many. */
  releaseLapsedHolds(attempt, now) {
    const lapsed = limitsOf(attempt)
      .filter(({ unit }) => unit === 'cost')
      .flatMap((limit) => this.under(attempt, limit))
      .filter((call) => call.outcome === 'running' && call.hold > 0 && call.deadline <= now);
    for (const call of lapsed) call.hold = 0;
    return lapsed.length;
  }

  fits(attempt, limit, now, freed = 0) {
    const weight = limit.unit === 'cost' ? (attempt.hold ?? 0) : 1;
    return this.used(attempt, limit, now) - freed + weight <= limit.amount;
  }

  /** Tries every moment at which anything changes, in order. Running calls may end in a second. */
  waitMs(attempt, limit, now) {
    const isRunningCalls = this.fits(attempt, limit, now, this.held(attempt, limit, now));
    if (limit.window === 'concurrent' || isRunningCalls) return 1000;
    const departures = this.calls.map(({ countsAt }) => countsAt + ROLLING_MS[limit.window]);
    const midnights = Array.from(
      { length: 32 },
      (_, days) => now - (now % DAY_MS) + (days + 1) * DAY_MS,
    );
    const moments = [...departures, ...midnights].filter((at) => at > now).sort((a, b) => a - b);
    return moments.find((at) => this.fits(attempt, limit, at)) - now;
  }

  admit(attempt, now) {
    if (attempt.limits === null) return { verdict: 'plan_required' };
    const earlier = this.calls.findLast(
      ({ retryKey }) => retryKey && retryKey === attempt.retryKey,
    );
    const isKept = earlier?.endedAt > now - this.taskRetentionMs;
    if (isKept && earlier.outcome !== 'unavailable') return { verdict: 'retry', id: earlier.id };
    const full = limitsOf(attempt).filter((limit) => !this.fits(attempt, limit, now));
    if (full.length > 0) {
      const waitMs = Math.max(...full.map((limit) => this.waitMs(attempt, limit, now)));
      return { verdict: 'rate_limited', waitMs, full };
    }
    // A call ends at its deadline at the latest.
    const deadline = now + attempt.lifetimeMs;
    const times = { at: now, countsAt: now, paidAt: now, deadline, endedAt: deadline };
    this.calls.push({ ...attempt, ...times, outcome: 'running' });
    return { verdict: 'admitted' };
  }

  /** Whether this ended the call. Without a charge, it costs all that it holds. */
  settle(call, ending, charge, now) {
    if (call.outcome !== 'running') return false;
    Object.assign(call, { ...ending, endedAt: Math.min(now, call.endedAt) });
    if (call.hold === undefined) return true;
    call.cost = ending.billable ? Math.min(charge ?? Infinity, call.hold) : 0;
    return true;
  }
}
