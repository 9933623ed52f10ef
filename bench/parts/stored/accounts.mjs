import { millisecondsOf } from '../../support/caller.mjs';
import { command } from '../../support/operator.mjs';
import { query } from '../../support/postgres.mjs';
import { withSpread } from '../../support/report.mjs';
import { restDatabase } from '../../support/seed.mjs';

const ACCOUNTS = 100_000;

/** Each account has called on every sixth of the last 60 days. */
const seeding = (accounts) => `
  INSERT INTO accounts (id) SELECT 'account-' || n FROM generate_series(1, ${accounts}) n;
  INSERT INTO meters (account, pool, last_number, day, day_count, month_count, seen_at, token_plan)
  SELECT id, 'default', 0, utc_day(now()), 0, 0, now(), 'roomy' FROM accounts;
  INSERT INTO daily_totals (day, account, skill, pool, plan, calls, billable, refused, failed, cost)
  SELECT utc_day(now()) - ago, 'account-' || n, 'small', 'default', 'roomy', calls, calls, 0, 0, calls * 1000
  FROM generate_series(0, 59) ago, generate_series(1 + ago % 6, ${accounts}, 6) n,
       LATERAL (SELECT n * 7919 % 1009 AS calls) made;
  INSERT INTO usage_days (account, subject, day, pool, calls, cost)
  SELECT account, subject, day, pool, calls, cost FROM daily_totals, unnest(ARRAY['', account]) subject
  WHERE day > utc_day(now()) - 33`;

/** Sorting 100,000 accounts: the first page, which ranks them all, and the pages that reuse that. */
export async function accounts(stage, options) {
  const gateway = await stage.startGateway('accounts');
  await query(gateway.databaseUrl, seeding(Math.ceil(ACCOUNTS * options.scale)));
  await restDatabase(gateway.databaseUrl);
  const lastMonth = new Date(new Date().setUTCDate(0)).toISOString().slice(0, 7);

  const rows = [];
  for (const flags of ['--sort spend', `--sort spend --month ${lastMonth}`, '--sort fullness']) {
    const run = () => command(gateway, `accounts ${flags}`);
    const times = [];
    while (times.length <= options.rounds) times.push(await millisecondsOf(run));
    const [first, ...later] = times;
    rows.push({ name: `ostiary accounts ${flags}`, measured: withSpread([first], 'ms') });
    rows.push({ name: 'The same again', measured: withSpread(later, 'ms') });
  }
  await gateway.stop();
  return rows;
}
