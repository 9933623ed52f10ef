import { setTimeout as sleep } from 'node:timers/promises';
import { signOperatorToken } from '../../../dist/identity/tokens/local-tokens.js';
import { startTraffic } from '../../admin/traffic.mjs';
import { ACCOUNTS, seedConversations } from '../../support/conversations.mjs';
import { median, progress, whole, withSpread } from '../../support/report.mjs';
import { restDatabase } from '../../support/seed.mjs';
import { cpuMicroseconds } from '../../support/usage.mjs';

const CALLS_PER_SECOND = 200;
// Its words are common in the tasks, and the one that has it spells it another way.
const PHRASE = 'late Easter feast';
const NEEDLE = 'A LATE\nEaster\u00a0féast. ';
const PERCENTS_BEYOND_ASCII = [25, 100];

const p99 = (numbers) =>
  numbers.toSorted((one, other) => one - other)[Math.ceil(numbers.length * 0.99) - 1];

/** Reads the reply as the console does, and checks that it found the one task. */
async function searchOnce(gateway, token, filter) {
  const query = new URLSearchParams({ q: PHRASE, progress: 'true', ...filter });
  const started = performance.now();
  const response = await fetch(`${gateway.adminUrl}/admin/v1/tasks?${query}`, {
    headers: { authorization: `Bearer ${token}` },
  });
  const last = (await response.text()).trim().split('\n').at(-1);
  if (JSON.parse(last).result?.items.length !== 1) throw new Error(`The search gave: ${last}`);
  return performance.now() - started;
}

async function searchAmong(stage, { scale, rounds }, percentBeyondAscii) {
  const tasks = 1_000_000 * scale;
  progress(`writing ${whole(tasks)} tasks, ${percentBeyondAscii}% of them beyond ASCII`);
  const plans = { enterprise: stage.config.plans.roomy };
  const changes = { auth: undefined, plans, defaultSkill: 'small' };
  const gateway = await stage.startGateway(`search_${percentBeyondAscii}`, changes);
  await seedConversations(gateway.databaseUrl, tasks, { needle: NEEDLE, percentBeyondAscii });
  await restDatabase(gateway.databaseUrl);
  const operator = { name: 'bench', role: 'auditor' };
  const token = await signOperatorToken(gateway.secret, operator, 3_600_000);

  const cpuBefore = cpuMicroseconds(stage.postgres.pid);
  await searchOnce(gateway, token, {});
  const cpuEach = (cpuMicroseconds(stage.postgres.pid) - cpuBefore) / tasks;

  const traffic = await startTraffic(gateway, CALLS_PER_SECOND);
  await sleep(3000);
  traffic.take();
  await sleep(3000);
  const alone = p99(traffic.take());
  const [everyone, one] = [[], []];
  while (everyone.length < rounds) everyone.push(await searchOnce(gateway, token, {}));
  const meanwhile = p99(traffic.take());
  while (one.length < 7) one.push(await searchOnce(gateway, token, { account: 'account-1' }));
  await traffic.stop();
  await gateway.stop();

  // The targets are for a million.
  const against = (ms, times) =>
    tasks >= 1e6 && { target: `${whole(ms)} ms`, isMet: median(times) < ms };
  return [
    {
      name: `A rare phrase in ${whole(tasks)} tasks, ${percentBeyondAscii}% beyond ASCII`,
      measured: withSpread(everyone, 'ms'),
      compared: `${cpuEach.toFixed(1)} µs of PostgreSQL's CPU a task`,
      ...against(10_000, everyone),
    },
    {
      name: `… in one account's ${whole(tasks / ACCOUNTS)}`,
      measured: withSpread(one, 'ms'),
      ...against(200, one),
    },
    {
      name: `… p99 of ${CALLS_PER_SECOND} calls a second meanwhile`,
      measured: `${whole(meanwhile)} ms`,
      compared: `${whole(alone)} ms alone`,
    },
  ];
}

/** Looks for a phrase that only the oldest task has, while calls are served. */
export async function search(stage, options) {
  const rows = [];
  for (const percent of PERCENTS_BEYOND_ASCII) {
    rows.push(...(await searchAmong(stage, options, percent)));
  }
  return rows;
}
