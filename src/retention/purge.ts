import { Injectable } from '@nestjs/common';
import { GRANT_PREFIX, MAX_IDLE_MS } from '../identity/grants/grant.js';
import { DailyTotals } from '../metering/ledger/daily-totals.js';
import { Database } from '../platform/database/database.js';
import { sql, time } from '../platform/database/sql.js';
import { sweep, type Sweep } from '../platform/database/sweep.js';
import { ApprovalStore } from '../rules/approvals/approval-store.js';
import { Amendments } from '../seals/amendments.js';
import { firstTaskIdAt } from '../tasks/task-id.js';
import { purgeForgottenIds } from '../identity/pseudonyms/purge.js';

const HOUR_MS = 3_600_000;
// The longest month, and a day for a clock that steps back.
const USAGE_KEPT_MS = 33 * 24 * HOUR_MS;

export interface Retention {
  tasks: number;
  calls: number;
}

export type PurgeCounts = Record<'tasks' | 'retry_keys' | 'calls', number>;

const oldTasks = (before: number): Sweep => ({
  table: 'tasks',
  order: { id: 'uuid' },
  range: sql`id < ${firstTaskIdAt(before)}::uuid`,
  condition: sql`updated_at <= ${time(before)} AND state <> 'working'`,
  payload: 'body',
});

const oldRetryKeys = (before: number): Sweep => ({
  table: 'retry_keys',
  order: { deadline: 'timestamptz' },
  range: sql`deadline <= ${time(before)}`,
});

const oldSessions = (table: 'operator_sessions' | 'portal_sessions', now: number): Sweep => ({
  table,
  order: { expires_at: 'timestamptz' },
  range: sql`expires_at <= ${time(now)}`,
});

/** A grant stays for as long as its calls may. A revocation has to outlast only its access tokens. */
function oldGrants(now: number, callsBefore: number): Sweep[] {
  const [dayAgo, weekAgo] = [time(now - 24 * HOUR_MS), time(now - 7 * 24 * HOUR_MS)];
  const idleBefore = time(callsBefore - MAX_IDLE_MS);
  return [
    {
      table: 'grants',
      order: { created_at: 'timestamptz', id: 'text' },
      range: sql`created_at <= ${dayAgo}`,
      condition: sql`(generation = 0 OR least(revoked_at, until) <= ${time(callsBefore)}
        OR coalesce(last_used_at, created_at) <= ${idleBefore})`,
    },
    {
      table: 'revoked_tokens',
      order: { jti: 'text' },
      range: sql`jti >= ${GRANT_PREFIX} AND starts_with(jti, ${GRANT_PREFIX})`,
      condition: sql`revoked_at <= ${weekAgo}`,
    },
  ];
}

/** A running call stays, and so does one whose task remains. */
const oldCalls = (before: number): Sweep => ({
  table: 'calls',
  order: { at: 'timestamptz', id: 'uuid' },
  range: sql`at <= ${time(before)}`,
  // OFFSET 0 keeps the search for a task to one index probe per call.
  condition: sql`outcome <> 'running' AND NOT EXISTS (
    SELECT FROM tasks WHERE tasks.id = coalesce(calls.task_id, calls.id) OFFSET 0)`,
});

/** What the meters keep about calls that have left every window. */
function oldMeterNotes(now: number): Sweep[] {
  const [hourAgo, monthAgo] = [time(now - HOUR_MS), time(now - USAGE_KEPT_MS)];
  const meter = { account: 'text', pool: 'text' } as const;
  return [
    {
      table: 'unreached_calls',
      order: { ...meter, block: 'bigint' },
      range: sql`true`,
      condition: sql`last_at <= ${hourAgo}`,
    },
    {
      table: 'clock_steps',
      order: { ...meter, last_number: 'bigint' },
      range: sql`true`,
      condition: sql`last_at <= ${monthAgo}`,
    },
    { table: 'member_calls', order: { at: 'timestamptz' }, range: sql`at <= ${hourAgo}` },
    { table: 'usage_days', order: { day: 'date' }, range: sql`day < utc_day(${monthAgo})` },
  ];
}

/** Brings the daily totals up to date, and deletes what has expired. */
@Injectable()
export class Purge {
  constructor(
    private readonly database: Database,
    private readonly totals: DailyTotals,
    private readonly amendments: Amendments,
  ) {}

  async run(retention: Retention, now: number, signal?: AbortSignal): Promise<PurgeCounts> {
    const purge = (rows: Sweep) => sweep(this.database.adminPrisma, rows, { signal });
    await this.totals.catchUp(signal);
    for (const notes of oldMeterNotes(now)) await purge(notes);
    await purgeForgottenIds(this.database.adminPrisma, now - USAGE_KEPT_MS);
    await purge(oldSessions('operator_sessions', now));
    await purge(oldSessions('portal_sessions', now));
    for (const rows of oldGrants(now, now - retention.calls)) await purge(rows);
    const before = { tasks: now - retention.tasks, calls: now - retention.calls };
    await new ApprovalStore(this.database.adminPrisma).purge(before, signal);
    const counts = {
      tasks: await purge(oldTasks(now - retention.tasks)),
      retry_keys: await purge(oldRetryKeys(now - retention.tasks)),
      calls: await this.amendments.purge(oldCalls(now - retention.calls), signal),
    };
    if (!signal?.aborted) await this.totals.shrink();
    return counts;
  }
}
