import { queryOnce } from '../../support/postgres.js';

/**
 * Brings the deadlines of an account's running calls forward, to `inMs` from now. A short timeout
 * could end a call before the test has killed its gateway. Resolves to each one's lifetime, as it
 * was and as it is. The calls lose their replica, so that nobody waits for an answer that it holds.
 */
export function hastenDeadlines(databaseUrl, { account }, inMs = 0) {
  const sql = `
    WITH running AS (
      UPDATE running_calls SET replica = NULL, deadline = date_trunc('milliseconds', now()) + $2 * INTERVAL '1 ms'
      WHERE account = $1 RETURNING id, deadline, lifetime_ms)
    UPDATE calls SET deadline = running.deadline FROM running WHERE calls.id = running.id
    RETURNING lifetime_ms AS "wasMs", (1000 * extract(epoch FROM calls.deadline - at))::int AS "isMs"`;
  return queryOnce(databaseUrl, sql, [account, inMs]);
}
