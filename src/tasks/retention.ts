// How long a task is kept: its account's retention, else its skill's, else `retention.tasks`.
// This is worked out whenever a task is read or purged, so a change applies to stored tasks too.
// `none` sets no time: it keeps the content out (no-content.ts), and the blank task stays as usual.

import { perObject } from '../platform/memo.js';
import { raw, sql, time, type Sql } from '../platform/database/sql.js';
import { held } from './legal-holds.js';

/** What the file says, in milliseconds, with 0 for `none`. */
export interface Retentions {
  retention: { tasks: number };
  skills?: ReadonlyMap<string, { retention?: number }>;
}

/** The ids of the skills that have a retention of their own, by that retention. */
export const skillsByRetention = perObject(({ skills }: Retentions) => {
  const groups = new Map<number, string[]>();
  for (const [id, { retention }] of skills ?? []) {
    if (!retention) continue;
    if (!groups.has(retention)) groups.set(retention, []);
    groups.get(retention)!.push(id);
  }
  return groups;
});

export const skillsWithNone = perObject(({ skills }: Retentions) =>
  [...(skills ?? [])].filter(([, { retention }]) => retention === 0).map(([id]) => id),
);

/** The retention, in milliseconds, of a row of this table. */
export function retentionOf(file: Retentions, table: string): Sql {
  const skill = raw(`${table}.skill`);
  const inFile = [...skillsByRetention(file)].reduce(
    (others, [ms, ids]) =>
      sql`CASE WHEN ${skill} = ANY (${ids}::text[]) THEN ${ms}::bigint ELSE ${others} END`,
    sql`${file.retention.tasks}::bigint`,
  );
  // EXISTS runs once for a statement, and spares every row its look-up if no account has one.
  return sql`coalesce(
    CASE WHEN EXISTS (SELECT FROM accounts WHERE retention_ms > 0) THEN (
      SELECT retention_ms FROM accounts
      WHERE accounts.id = ${raw(table)}.account AND retention_ms > 0) END, ${inFile})`;
}

/** The time that lies a retention before `now`. */
export const cutoff = (now: number, retentionMs: Sql): Sql =>
  sql`(${time(now)} - ${retentionMs} * INTERVAL '1 ms')`;

/** The condition that a task has not passed its retention. */
export function retained(file: Retentions, table = 'tasks', now = Date.now()): Sql {
  return sql`(state = 'working' OR updated_at > ${cutoff(now, retentionOf(file, table))})`;
}

/** Operators also see the expired tasks that a legal hold keeps. */
export const shownToOperators = (file: Retentions, table = 'tasks'): Sql =>
  sql`(${retained(file, table)} OR ${held(table)})`;
