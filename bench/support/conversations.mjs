import { readdirSync, readFileSync } from 'node:fs';
import { query } from './postgres.mjs';

const NOTES = new URL('../../examples/notes/', import.meta.url);
const BATCH = 20_000;
export const ACCOUNTS = 200;

/** English prose in ASCII. */
function prose() {
  const notes = readdirSync(NOTES).map((name) => readFileSync(new URL(name, NOTES), 'utf8'));
  return notes.join('\n').replace(/[^\n -~]/g, '');
}

// Each is a stretch of the prose. A share of the replies also have curly quotes and an accent,
// which take the search's slower way, and one task in 50 has failed.
const TASKS = `
  INSERT INTO tasks (id, created_at, updated_at, sealed, account, subject, skill, state,
                     context_id, reason, body)
  SELECT id, at, at, true, 'account-' || n % ${ACCOUNTS}, 'account-' || n % ${ACCOUNTS}, 'small',
         CASE WHEN n % 50 = 7 THEN 'failed' ELSE 'completed' END, id,
         CASE WHEN n % 50 = 7 THEN 'The skill failed.' END,
         format('{"message":{"messageId":"%s","parts":[{"kind":"text","text":%s}]},'
                '"artifacts":[{"parts":[{"kind":"text","text":%s}]}]}', id, to_json(asked),
                to_json(CASE WHEN n = 1 THEN $6 ELSE '' END || replied
                        || CASE WHEN n / ${ACCOUNTS} % 100 < $7 THEN ' “Café”' ELSE '' END))
  FROM generate_series($1::int, $2::int) n,
       LATERAL (SELECT $4::timestamptz - INTERVAL '20 hours' * (1 - n::float8 / $3) AS at) moment,
       LATERAL (SELECT (lpad(to_hex(epoch_ms(at)::bigint), 12, '0') || '70008'
                        || left(md5(n::text), 15))::uuid AS id,
                       ($5::text[])[1 + n % 997] AS replied,
                       left(($5::text[])[1 + n % 991], 100) AS asked) content`;

/**
 * Adds tasks of about 1 KB over the last 20 hours. Only the oldest, of account-1, has `needle`.
 * `run` sends a statement to a database that has no URL.
 */
export async function seedConversations(databaseUrl, count, options) {
  const {
    needle,
    percentBeyondAscii,
    run = (...statement) => query(databaseUrl, ...statement),
  } = options;
  const text = prose();
  const replies = Array.from({ length: 997 }, (_, n) => {
    const start = (n * 7919) % (text.length - 760);
    return text.slice(start, start + 760);
  });
  const now = new Date();
  for (let first = 1; first <= count; first += BATCH) {
    const range = [first, Math.min(count, first + BATCH - 1), count];
    await run(TASKS, [...range, now, replies, needle, percentBeyondAscii]);
  }
}
