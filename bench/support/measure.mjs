import { setTimeout as sleep } from 'node:timers/promises';
import { signOperatorToken } from '../../dist/identity/tokens/local-tokens.js';
import { query } from './postgres.mjs';
import { progress, whole } from './report.mjs';
import { cpuMicroseconds } from './usage.mjs';
import { load } from './wrk.mjs';

const CUT_OFF_CALLS = 64;

/** After this many, a Node server gets no faster. */
export const WARM_UP_CALLS = 20_000;

/** What the gateway has recorded since `since`: completed calls with a task, or refusals. */
async function recordedSince(since, { server, request }) {
  const counted =
    request.status === 429
      ? `outcome = 'rate_limited'`
      : `outcome = 'completed' AND (SELECT true FROM tasks WHERE tasks.id = calls.id)`;
  if (server.databaseUrl) {
    const sql = `SELECT coalesce(sum(count), 0)::int AS n FROM calls WHERE at >= $1 AND ${counted}`;
    return (await query(server.databaseUrl, sql, [since]))[0].n;
  }
  // The embedded database is reached only through its gateway.
  const token = await signOperatorToken(server.secret, { name: 'bench', role: 'auditor' }, 60_000);
  const url = `${server.adminUrl}/admin/v1/usage?outcome=completed&from=${since.toISOString()}`;
  const usage = await fetch(url, { headers: { authorization: `Bearer ${token}` } });
  return (await usage.json()).items[0].calls;
}

/** So that no contender pays for work that an earlier one left behind. */
async function untilDatabaseRests({ pid }) {
  for (let tries = 0; tries < 100; tries++) {
    const before = cpuMicroseconds(pid);
    await sleep(300);
    if (cpuMicroseconds(pid) - before <= 20_000) return;
  }
}

async function measureOnce(stage, contender, seconds) {
  const { name, server, tokens = stage.tokens, request, connections } = contender;
  await untilDatabaseRests(stage.postgres);
  // A shared refusal row is stamped with its first refusal, so each run starts a new second.
  if (request.status === 429) await sleep(1000 - (Date.now() % 1000));
  const since = new Date();
  const cpu = () => [server, stage.postgres].map(({ pid }) => cpuMicroseconds(pid));
  const before = cpu();
  const result = await load({ url: server.url, tokens, request, connections, seconds });
  const [serverUs, databaseUs] = cpu().map((after, side) => (after - before[side]) / result.good);

  if (result.good !== result.replies) {
    throw new Error(`${name}: only ${result.good} of ${result.replies} replies were good`);
  }
  if (server.adminUrl) {
    const recorded = await recordedSince(since, contender);
    if (recorded < result.good || recorded > result.good + CUT_OFF_CALLS) {
      throw new Error(`${name}: ${result.good} good replies, but ${recorded} in the database`);
    }
  }
  return { ...result, serverUs, databaseUs };
}

export async function warmUp(stage, contender) {
  const { name, server, tokens = stage.tokens, request, warmUpCalls = 1 } = contender;
  progress(`warming up: ${name}`);
  for (let calls = 0; calls < warmUpCalls;) {
    const { good, replies } = await load({ url: server.url, tokens, request, seconds: 2 });
    if (good === 0) throw new Error(`${name}: none of ${replies} replies was good`);
    calls += replies;
  }
}

/**
 * Warms each contender up, then measures them in turn, round after round.
 * Resolves to a function from a contender's key and a figure to that figure in each round.
 */
export async function compare(stage, contenders, { rounds, seconds }) {
  for (const contender of Object.values(contenders)) await warmUp(stage, contender);

  const results = [];
  for (let round = 1; round <= rounds; round++) {
    for (const [key, contender] of Object.entries(contenders)) {
      const result = await measureOnce(stage, contender, contender.seconds ?? seconds);
      results.push({ key, ...result });
      progress(`round ${round}: ${contender.name}: ${whole(result.rate)} a second`);
    }
  }
  return (key, figure) =>
    results.filter((result) => result.key === key).map((result) => result[figure]);
}
