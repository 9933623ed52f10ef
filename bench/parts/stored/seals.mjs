import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { configured } from '../../support/gateway.mjs';
import { seedHistory } from '../../support/history.mjs';
import { compare, WARM_UP_CALLS } from '../../support/measure.mjs';
import { askAdmin } from '../../support/operator.mjs';
import { query } from '../../support/postgres.mjs';
import { median, progress, whole } from '../../support/report.mjs';
import { cpuMicroseconds } from '../../support/usage.mjs';
import { load, REQUESTS } from '../../support/wrk.mjs';

const MOST_SHARE = 0.05;
const MOST_LAG_SECONDS = 10;
const MOST_SECONDS_PER_ROW = 120 / 5_000_000;

/** Sealing cannot be turned off. So its cost is that of sealing the load's rows a second time. */
export async function sealing(stage, options) {
  const server = await stage.startGateway('sealing');
  const standard = {
    name: 'Standard load',
    server,
    request: REQUESTS.base(),
    warmUpCalls: WARM_UP_CALLS,
  };
  let [lag, isLoaded] = [0, true];
  const watching = (async () => {
    for (; isLoaded; await sleep(500)) {
      const metrics = await (await fetch(`${server.adminUrl}/metrics`)).text();
      lag = Math.max(lag, Number(/^ostiary_seal_lag_seconds (.*)$/m.exec(metrics)[1]));
    }
  })();
  const figures = await compare(stage, { standard }, options).finally(() => (isLoaded = false));
  await watching;
  await askAdmin(server, 'GET', '/checkpoint');

  const [{ rows }] = await query(
    server.databaseUrl,
    `WITH queued AS (UPDATE feed_pages SET awaits_seal = true WHERE feed = 'calls' RETURNING size)
     SELECT sum(size)::integer AS rows FROM queued`,
  );
  const cpu = () => cpuMicroseconds(server.pid) + cpuMicroseconds(stage.postgres.pid);
  const before = cpu();
  await askAdmin(server, 'GET', '/checkpoint');
  const rowUs = (cpu() - before) / rows;
  await server.stop();
  const callUs =
    median(figures('standard', 'serverUs')) + median(figures('standard', 'databaseUs'));
  return [
    {
      name: 'Sealing the standard load',
      measured: `CPU ${whole(rowUs)} µs a call`,
      compared: `${((100 * rowUs) / callUs).toFixed(1)}% of ${whole(callUs)} µs`,
      target: `< ${100 * MOST_SHARE}%`,
      isMet: rowUs / callUs < MOST_SHARE,
    },
    {
      name: 'Longest that sealing was behind',
      measured: `${lag.toFixed(1)} s`,
      target: `< ${MOST_LAG_SECONDS} s`,
      isMet: lag < MOST_LAG_SECONDS,
    },
  ];
}

async function verifyOn(stage, name, databaseUrl, rows) {
  progress(`writing and sealing ${whole(rows)} ledger rows: ${name}`);
  const folder = configured(stage.config);
  await seedHistory({ databaseUrl, dataDir: join(folder, '.ostiary') }, rows);
  const server = await stage.serve(databaseUrl ?? null, folder);
  const servedAt = performance.now();
  while ((await askAdmin(server, 'GET', '/seals')).hasBacklog) await sleep(500);

  const sealedSeconds = (performance.now() - servedAt) / 1000;
  const calls = { url: server.url, tokens: stage.tokens, request: REQUESTS.base() };
  const runs = [];
  let report = await askAdmin(server, 'POST', '/verifications');
  while (report.status === 'running') {
    runs.push(await load({ ...calls, connections: 4, seconds: 2 }));
    report = await askAdmin(server, 'GET', `/verifications/${report.id}`);
  }
  await server.stop();
  if (report.status !== 'intact') throw new Error(`${name}: ${JSON.stringify(report)}`);
  const seconds = (Date.parse(report.endedAt) - Date.parse(report.startedAt)) / 1000;
  const worstMs = Math.max(...runs.map(({ p99Us }) => p99Us)) / 1000;
  return {
    name: `Verifying ${whole(report.rows)} rows: ${name}`,
    measured: `${seconds.toFixed(1)} s; first sealed in ${whole(sealedSeconds)} s`,
    compared: `${whole(median(runs.map(({ rate }) => rate)))} calls/s, p99 ≤ ${whole(worstMs)} ms`,
    target: `< ${whole(rows * MOST_SECONDS_PER_ROW)} s`,
    isMet:
      seconds < rows * MOST_SECONDS_PER_ROW &&
      runs.every(({ good, replies }) => good > 0 && good === replies),
  };
}

/** Five million rows are verified while four connections keep calling. */
export async function verifying(stage, { scale }) {
  const rows = 5_000_000 * scale;
  return [
    await verifyOn(stage, 'server', await stage.postgres.createDatabase('verifying'), rows),
    await verifyOn(stage, 'embedded', undefined, rows),
  ];
}
