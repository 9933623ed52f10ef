import { Injectable } from '@nestjs/common';
import { GRANT_PREFIX, MAX_IDLE_MS } from '../identity/grants/grant.js';
import { DailyTotals } from '../metering/ledger/daily-totals.js';
import { Database } from '../platform/database/database.js';
import { sql, time } from '../platform/database/sql.js';
import { sweep, type Sweep } from '../platform/database/sweep.js';
import { Amendments } from '../seals/amendments.js';
import { firstTaskIdAt } from '../tasks/task-id.js';
import { purgeForgottenIds } from '../identity/pseudonyms/purge.js';
import { held } from '../tasks/legal-holds.js';
import {
  cutoff,
  retained,
  retentionOf,
  skillsByRetention,
  skillsWithNone,
  type Retentions,
} from '../tasks/retention.js';
import { Passes, type Expiring, type Run } from './passes.js';
import { unwantedContent } from './unwanted-content.js';

const HOUR_MS = 3_600_000;
// A task's id holds its gateway's time, which may be behind the database's.
const CLOCK_SKEW_MS = 60_000;
// The longest month, and a day for a clock that steps back.
const USAGE_KEPT_MS = 33 * 24 * HOUR_MS;

export interface Retention {
  tasks: number;
  calls: number;
  skills?: Retentions['skills'];
}

export type PurgeCounts = Record<'tasks' | 'retry_keys' | 'calls', number>;

const oldTasks = (file: Retentions, now: number): Expiring => ({
  table: 'tasks',
  order: { id: 'uuid' },
  upTo: (at) => sql`id < ${firstTaskIdAt(at)}::uuid`,
  retention: retentionOf(file, 'tasks'),
  isHeld: held('tasks'),
  condition: sql`NOT ${retained(file, 'tasks', now)}`,
  payload: 'body',
});

/** A retry key is kept while callers can see its task, and a later turn extends that time. */
function oldRetryKeys(file: Retentions, now: number): Expiring {
  const itsCall = sql`calls WHERE calls.at = retry_keys.call_at AND calls.id = retry_keys.call_id`;
  const retention = retentionOf(file, 'calls');
  return {
    table: 'retry_keys',
    order: { deadline: 'timestamptz', key: 'uuid' },
    retention: sql`(SELECT ${retention} FROM ${itsCall} LIMIT 1)`,
    isHeld: sql`false`,
    condition: sql`NOT EXISTS (
      SELECT FROM ${itsCall} AND (retry_keys.deadline > ${cutoff(now, retention)} OR EXISTS (
        SELECT FROM tasks WHERE tasks.id = coalesce(calls.task_id, calls.id)
          AND ${retained(file, 'tasks', now)} OFFSET 0)) OFFSET 0)`,
  };
}

const oldSessions = (table: 'operator_sessions' | 'portal_sessions', now: number): Sweep => ({
  table,
  order: { expires_at: 'timestamptz' },
  range: sql`expires_at <= ${time(now)}`,
});

/**
 * A grant is kept for as long as its calls may be in the ledger. The record of its revocation is
 * needed only until its access tokens have expired.
 */
function oldGrants(now: number, callsBefore: number): Sweep[] {
  const [dayAgo, weekAgo] = [time(now - 24 * HOUR_MS), time(now - 7 * 24 * HOUR_MS)];
  const idleBefore = time(callsBefore - MAX_IDLE_MS);
  return [
    {
      table: 'grants',
      order: { created_at: 'timestamptz', id: 'text' },
      range: sql`created_at <= ${dayAgo}`,
      condition: sql`(generation = 0 OR least(revoked_at, until) <= ${time(callsBefore)}
        OR coalesce(last_used_at, created_at) <= ${idleBefore}) AND NOT ${held('grants')}`,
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
const oldCalls = (file: Retentions, keptMs: number, now: number): Expiring => ({
  table: 'calls',
  order: { at: 'timestamptz', id: 'uuid' },
  retention: retentionOf(file, 'calls'),
  isHeld: held('calls'),
  // OFFSET 0 keeps the search for a task to one index probe per call.
  condition: sql`at <= ${time(now - keptMs)} AND outcome <> 'running' AND NOT EXISTS (
    SELECT FROM tasks WHERE tasks.id = coalesce(calls.task_id, calls.id) OFFSET 0)`,
});

/** An approval's content is kept for as long as a task that ended when the approval did. */
const oldApprovalContent = (file: Retentions, now: number): Expiring => ({
  table: 'approvals',
  order: { ends_at: 'timestamptz', id: 'uuid' },
  among: sql`body IS NOT NULL`,
  retention: retentionOf(file, 'approvals'),
  isHeld: held('approvals'),
  condition: sql`ends_at <= ${cutoff(now, retentionOf(file, 'approvals'))}`,
  set: sql`body = NULL`,
  payload: 'body',
});

const oldApprovals = (file: Retentions, keptMs: number, now: number): Expiring => ({
  table: 'approvals',
  order: { created_at: 'timestamptz', id: 'uuid' },
  retention: retentionOf(file, 'approvals'),
  isHeld: held('approvals'),
  condition: sql`created_at <= ${time(now - keptMs)} AND expires_at <= now() AND body IS NULL`,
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
  private readonly passes = new Passes();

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
    const range = sql`hour <= ${time(now - retention.calls - HOUR_MS)}`;
    await purge({ table: 'mask_counts', order: { hour: 'timestamptz' }, range });
    for (const rows of oldGrants(now, now - retention.calls)) await purge(rows);
    const file = { retention, skills: retention.skills };
    const run = await this.planRun(file, now);
    // A call stays with its task, so only the retentions that outlast the ledger's need a pass.
    const longer = run.retentions.filter((one) => one > retention.calls);
    const ledgerRun = { ...run, retentions: [...longer, retention.calls] };
    await this.passes.purge(oldApprovalContent(file, now), run, purge);
    await this.passes.purge(oldApprovals(file, retention.calls, now), ledgerRun, purge);
    const counts = {
      tasks: await this.passes.purge(oldTasks(file, now), run, purge),
      retry_keys: await this.passes.purge(oldRetryKeys(file, now), run, purge),
      calls: await this.passes.purge(oldCalls(file, retention.calls, now), ledgerRun, (rows) =>
        this.amendments.purge(rows, signal),
      ),
    };
    if (run.hasNone) {
      const atAnyAge = { ...run, retentions: [0], isMixed: true };
      for (const rows of unwantedContent(file)) await this.passes.purge(rows, atAnyAge, purge);
    }
    if (!signal?.aborted) await this.totals.shrink();
    return counts;
  }

  private async planRun(file: Retentions, now: number): Promise<Run & { hasNone: boolean }> {
    const [found] = await this.database.adminPrisma.$queryRaw<
      [{ revision: string; ofAccounts: number[]; hasHolds: boolean; oldestRunning: number | null }]
    >`SELECT retention_revision::text AS revision, EXISTS (SELECT FROM legal_holds) AS "hasHolds",
             ARRAY(SELECT DISTINCT retention_ms::float8 FROM accounts
                   WHERE retention_ms IS NOT NULL) AS "ofAccounts",
             (SELECT epoch_ms(min(at)) FROM running_calls) AS "oldestRunning"
      FROM gateway_state`;
    const withNone = skillsWithNone(file);
    const ofSkills = skillsByRetention(file);
    this.passes.follow(
      JSON.stringify([found.revision, file.retention.tasks, [...ofSkills], withNone]),
      now,
    );
    const retentions = new Set([file.retention.tasks, ...ofSkills.keys(), ...found.ofAccounts]);
    const hasAccountWithNone = retentions.delete(0);
    return {
      now,
      completeUntil: Math.min(now, found.oldestRunning ?? now) - CLOCK_SKEW_MS,
      retentions: [...retentions].sort((one, other) => other - one),
      hasNone: hasAccountWithNone || withNone.length > 0,
      isMixed: found.hasHolds || retentions.size > 1,
    };
  }
}
