import { configured } from '../../support/gateway.mjs';
import { query } from '../../support/postgres.mjs';
import { progress, whole } from '../../support/report.mjs';
import { restDatabase, seedLedger, seedTasks } from '../../support/seed.mjs';
import { load, REQUESTS } from '../../support/wrk.mjs';

const STALL_MS = 1000;
// An allowance for noise, and for the purge being timed in whole runs of the load.
const MOST_SLOWDOWN = 1.25;

// Of the 200 accounts, 10 are held whole, and 20 keep their tasks for 2 to 5 days.
const MIXTURE = `
  INSERT INTO legal_holds (account, subject, placed_by)
  SELECT 'account-' || n % 200, CASE WHEN n < 10 THEN '' ELSE 'member-' || n END, 'bench'
  FROM generate_series(0, 999) n;
  INSERT INTO accounts (id, created_at, retention, retention_ms)
  SELECT 'account-' || n, now(), days || 'd', days * 86400000::bigint
  FROM generate_series(10, 29) n, LATERAL (SELECT 2 + n % 4 AS days) kept`;

/** A million tasks expire at once, by a reload, while a warm gateway serves the standard load. */
async function purgeUnderLoad(stage, { scale, seconds }, isMixed) {
  const tasks = 1_000_000 * scale;
  progress(`writing ${whole(tasks)} expired tasks`);
  const gateway = await stage.startGateway(isMixed ? 'backlog_mixed' : 'backlog', {
    retention: { tasks: '2d', purgeEvery: '1s' },
  });
  const { databaseUrl, url } = gateway;
  const standard = { url, tokens: stage.tokens, request: REQUESTS.base() };
  await seedLedger(databaseUrl, tasks, 1);
  await seedTasks(databaseUrl);
  if (isMixed) await query(databaseUrl, MIXTURE);
  await restDatabase(databaseUrl);

  const retention = { tasks: '30m', purgeEvery: '1s' };
  await load({ ...standard, seconds: 6 });
  const skills = { ...stage.config.skills };
  if (isMixed) skills.kept = { ...skills.small, retention: '10d' };
  configured({ ...stage.config, skills, retention }, gateway.folder);
  process.kill(gateway.pid, 'SIGHUP');
  const startedAt = Date.now();
  // The purge goes from old to new, and every account has calls of all ages.
  const expired = `SELECT FROM retry_keys
                   WHERE account = 'account-199' AND deadline < now() - INTERVAL '30 m'
                   UNION ALL SELECT FROM tasks
                   WHERE account = 'account-199' AND updated_at < now() - INTERVAL '30 m' LIMIT 1`;
  const runs = [];
  do {
    runs.push(await load({ ...standard, seconds }));
  } while (runs.length * seconds < 180 && (await query(databaseUrl, expired)).length > 0);
  const took = (Date.now() - startedAt) / 1000;
  const isPurged = (await query(databaseUrl, expired)).length === 0;
  await gateway.stop();

  const slowestRate = Math.min(...runs.map(({ rate }) => rate));
  const worstMs = Math.max(...runs.map(({ p99Us }) => p99Us)) / 1000;
  return {
    took,
    measured: `purged in ${whole(took)} s`,
    compared: `≥ ${whole(slowestRate)} calls/s, p99 ≤ ${whole(worstMs)} ms`,
    isMet: isPurged && worstMs < STALL_MS && runs.every(({ good, replies }) => good === replies),
  };
}

export async function backlog(stage, options) {
  const { took: plainTook, ...plain } = await purgeUnderLoad(stage, options, false);
  const { took: mixedTook, ...mixed } = await purgeUnderLoad(stage, options, true);
  return [
    { name: `${whole(1_000_000 * options.scale)} expired tasks`, ...plain, target: 'no stall' },
    {
      name: 'with mixed retentions and 1,000 holds',
      ...mixed,
      target: 'no stall, and as fast',
      isMet: mixed.isMet && mixedTook <= plainTook * MOST_SLOWDOWN,
    },
  ];
}
