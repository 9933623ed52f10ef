// Finding a call by its id alone. The ledger has no index on ids, as every call would pay for one.
import { within } from '../../metering/ledger/slices.js';
import { sql, time, type Sql } from '../../platform/database/sql.js';
import { timeOfTaskId } from '../../tasks/task-id.js';

// The time in an id comes from a gateway's clock, which may be wrong. Searching a fixed number of
// rows allows for hours of skew in a quiet ledger. In a busy one, a fixed time reaches further.
const ROWS_ON_EACH_SIDE = [1000, 150_000];
const MINUTES_ON_EACH_SIDE = 15;
const MINUTE_MS = 60_000;
const VERSION_DIGIT = 14;
const REFUSALS_VERSION = '8';

/** Queries for the call's row, to be tried in order. None reads the whole ledger. */
export function searchesFor(id: string): Sql[] {
  const isWanted = sql`id = ${id}::uuid`;
  // A refusal's id is a hash, and is indexed within its account.
  if (id[VERSION_DIGIT] === REFUSALS_VERSION) {
    const ofAccount = sql`SELECT * FROM calls WHERE refused AND account = owner AND ${isWanted}`;
    return [
      sql`SELECT found.* FROM (SELECT id AS owner FROM accounts) owners,
                              LATERAL (${ofAccount} LIMIT 1) found`,
    ];
  }

  // Any other id contains the time at which it was made, which is close to its row's `at`.
  const made = timeOfTaskId(id);
  const among = (keys: Sql): Sql => sql`
    SELECT * FROM calls
    WHERE at = (SELECT at FROM (${keys}) keys WHERE ${isWanted} LIMIT 1) AND ${isWanted}`;
  const byRows = ROWS_ON_EACH_SIDE.flatMap((rows) => [
    sql`SELECT at, id FROM calls WHERE at >= ${time(made)} ORDER BY at LIMIT ${rows}`,
    sql`SELECT at, id FROM calls WHERE at < ${time(made)} ORDER BY at DESC LIMIT ${rows}`,
  ]);
  const byMinutes = Array.from({ length: 2 * MINUTES_ON_EACH_SIDE }, (_, place) => {
    const from = made + (place - MINUTES_ON_EACH_SIDE) * MINUTE_MS;
    return sql`SELECT at, id FROM calls WHERE ${within({ from, to: from + MINUTE_MS })}`;
  });
  return [...byRows, ...byMinutes].map(among);
}
