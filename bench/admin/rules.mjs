// Times a trial of rules on many tasks, on each database, while calls are being served.
// Usage: npm run build && node bench/admin/rules.mjs [--tasks 1000000] [--only server|embedded]
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { signOperatorToken } from '../../dist/identity/tokens/local-tokens.js';
import { openDatabase } from '../../dist/platform/database/database.js';
import { seedConversations } from '../support/conversations.mjs';
import { configured, serveFrom } from '../support/gateway.mjs';
import { startPostgres } from '../support/postgres.mjs';
import { printTable, progress, whole } from '../support/report.mjs';
import { cpuMicroseconds } from '../support/usage.mjs';
import { startSkill, startTraffic } from './traffic.mjs';

const CALLS_PER_SECOND = 100;
const SILENT = { debug() {}, info() {}, warn() {}, error() {} };
// Only the oldest task has it.
const NEEDLE = 'Pay with 4111 1111 1111 1111. ';

const ON_CALLERS = { name: 'account', when: 'caller.account == "account-1"', then: 'deny' };
const ON_TEXT = { name: 'text', when: 'text.contains("wire transfer")', then: 'approve' };
const ON_ARGS = { name: 'args', when: 'has(args.amount) && args.amount > 500', then: 'approve' };
const MASKS = { name: 'masks', mask: ['card', 'email', 'secret'] };
const TRIALS = {
  'A rule on callers': [ON_CALLERS],
  'Three rules and the three masks': [ON_CALLERS, ON_TEXT, ON_ARGS, MASKS],
};

const { values } = parseArgs({
  options: { tasks: { type: 'string', default: '1000000' }, only: { type: 'string' } },
});
const tasks = Number(values.tasks);

const p99 = (numbers) =>
  numbers.toSorted((one, other) => one - other)[Math.ceil(numbers.length * 0.99) - 1];

async function seed(databaseUrl, folder) {
  const database = await openDatabase({ databaseUrl, dataDir: join(folder, '.ostiary') }, SILENT);
  const run = (...statement) => database.adminPool.query(...statement);
  await seedConversations(databaseUrl, tasks, { needle: NEEDLE, percentBeyondAscii: 25, run });
  await run('ANALYZE tasks');
  await database.close();
}

/** Runs a trial, checks what it found, and returns how many times it told its progress. */
async function tryRules(gateway, rules) {
  const operator = { name: 'bench', role: 'auditor' };
  const token = await signOperatorToken(gateway.secret, operator, 3_600_000);
  const response = await fetch(`${gateway.adminUrl}/admin/v1/rules/try?format=ndjson`, {
    method: 'POST',
    headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json' },
    body: JSON.stringify({ yaml: JSON.stringify(rules) }),
  });
  const lines = (await response.text()).trim().split('\n');
  const { result } = JSON.parse(lines.at(-1));
  const isRight = result?.tasks >= tasks && result.rules.at(-1).matches > 0;
  if (!isRight) throw new Error(`The trial gave: ${lines.at(-1).slice(0, 1000)}`);
  return lines.length - 1;
}

async function measure(name, databaseUrl) {
  const plans = { enterprise: { default: '1000000/minute' } };
  const skills = { small: { url: await startSkill() } };
  const folder = configured({ plans, defaultSkill: 'small', skills });
  progress(`writing ${whole(tasks)} tasks to the ${name} database`);
  await seed(databaseUrl, folder);
  const gateway = await serveFrom(folder, { databaseUrl });
  const traffic = await startTraffic(gateway, CALLS_PER_SECOND);
  await sleep(2000);
  traffic.take();
  await sleep(2000);
  const alone = p99(traffic.take());
  const rows = [];
  for (const [trial, rules] of Object.entries(TRIALS)) {
    const [started, cpuBefore] = [performance.now(), cpuMicroseconds(gateway.pid)];
    const reports = await tryRules(gateway, rules);
    const seconds = (performance.now() - started) / 1000;
    const cpuEach = (cpuMicroseconds(gateway.pid) - cpuBefore) / tasks;
    rows.push({
      name: `${trial}, ${whole(tasks)} tasks, ${name}`,
      measured: `${seconds.toFixed(1)} s, ${whole(cpuEach)} µs of CPU a task, ${reports} reports`,
      compared: `calls' p99 ${whole(p99(traffic.take()))} ms; ${whole(alone)} ms alone`,
      ...(tasks >= 1e6 && { target: '60 s', isMet: seconds < 60 }),
    });
  }
  await traffic.stop();
  await gateway.stop();
  return rows;
}

const rows = [];
if (values.only !== 'embedded') {
  const postgres = await startPostgres();
  rows.push(...(await measure('server', postgres.url)));
  await postgres.stop();
}
if (values.only !== 'server') rows.push(...(await measure('embedded')));
printTable(rows);
process.exit();
