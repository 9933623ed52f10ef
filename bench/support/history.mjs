import { openDatabase } from '../../dist/platform/database/database.js';

const ROWS_PER_INSERT = 100_000;

// The account `big` has a tenth of the calls, and its member `busy` has a tenth of those. Of the
// other accounts, each has about a thousandth. One call in 50 was denied by a rule.
const calls = (first, last, rows) => `
  INSERT INTO calls (at, id, number, deadline, duration_ms, refused, billable, unreached, cost, rule,
                     account, subject, client, credential, skill, pool, plan, protocol,
                     outcome, irregular_outcome)
  SELECT at, (lpad(to_hex(epoch_ms(at)::bigint), 12, '0') || '70008' || left(md5(n::text), 15))::uuid,
         CASE WHEN NOT refused THEN n END, at + INTERVAL '64 s', 20, refused, NOT refused, false,
         CASE WHEN NOT refused THEN 1000 END, CASE WHEN refused THEN 'closed' END,
         CASE WHEN n % 10 = 0 THEN 'big' ELSE 'earlier-' || n % 1000 END,
         CASE WHEN n = 10 THEN 'idle' WHEN n % 100 = 0 THEN 'busy' ELSE 'member-' || n % 2000 END,
         'bench', 'key_0123456789ab', 'small', 'default', 'roomy', 'a2a-0.3',
         CASE WHEN refused THEN 'denied' ELSE 'completed' END, CASE WHEN refused THEN 'denied' END
  FROM generate_series(${first}, ${last}) n,
       LATERAL (SELECT now() - INTERVAL '30 days' * (1.01 - n::float8 / ${rows}) AS at,
                       n % 50 = 7 AS refused) call`;

const TOTALS = `
  INSERT INTO meters (account, pool, last_number, last_at, day, day_count, month_count, seen_at, token_plan)
  SELECT account, pool, coalesce(max(number), 0), max(at), utc_day(max(at)), 0, 0, max(at), 'roomy'
  FROM calls GROUP BY account, pool;
  INSERT INTO accounts (id) SELECT account FROM meters;
  INSERT INTO usage_days (account, subject, day, pool, calls, cost)
  SELECT account, coalesce(subject, ''), utc_day(at), pool, count(*), sum(cost) FROM calls
  WHERE NOT refused GROUP BY account, utc_day(at), pool, ROLLUP (subject);
  INSERT INTO daily_totals (day, account, skill, pool, plan, calls, billable, refused, failed, cost)
  SELECT day, account, 'small', pool, 'roomy', calls, calls, 0, 0, cost FROM usage_days
  WHERE subject = ''`;

// A tenth of the calls each leave a request for approval and a revoked grant, and `big` has spent
// a hundredth as many purchases of credits.
const others = (rows) => `
  CREATE TEMPORARY TABLE made AS
  SELECT at, id, account, subject FROM calls WHERE hashtext(id::text) % 10 = 0;
  INSERT INTO approvals (id, account, subject, skill, rule, request_key, status, created_at,
                         expires_at, ends_at, in_feed)
  SELECT id, account, subject, 'small', 'large', id, 'used', at, at + INTERVAL '1 day', at, true
  FROM made ORDER BY at;
  INSERT INTO grants (id, account, subject, client, client_name, resource, services, read_only,
                      key_ids, created_at, revoked_at, generation)
  SELECT 'grant_' || left(md5(id::text), 20), account, subject, 'app', 'App', '', '{}', false,
         '{}', at, at, 1 FROM made ORDER BY at;
  INSERT INTO credits (account, number, id, amount, added_at, balance_after, remaining, ends_at)
  SELECT 'big', n, 'order-' || n, 1000, now(), 1000, 0, 'infinity'
  FROM generate_series(1, ${rows} / 100) n`;

/** Writes a month of calls before any gateway has run, so that the first one seals them. */
export async function seedHistory(settings, rows, { withOtherRecords = false } = {}) {
  const database = await openDatabase(settings, { ...console, debug() {}, info() {} });
  const run = (statement) => database.adminPool.query(statement);
  for (let first = 1; first <= rows; first += ROWS_PER_INSERT) {
    await run(calls(first, Math.min(first + ROWS_PER_INSERT - 1, rows), rows));
  }
  if (withOtherRecords) await run(`${TOTALS}; ${others(rows)}`);
  await database.close();
}
