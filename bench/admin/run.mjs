// Times operators' questions on a large ledger while calls are being served.
// Usage: npm run build && node bench/admin/run.mjs [--rows 5000000] [--calls-per-second 200]
// [--only WORDS], where WORDS are part of a question's name, such as month.
import { cpus, loadavg } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { signOperatorToken } from '../../dist/identity/tokens/local-tokens.js';
import { startGateway } from '../support/gateway.mjs';
import { startPostgres } from '../support/postgres.mjs';
import { QUESTIONS } from './questions.mjs';
import { seed } from './seed.mjs';
import { startSkill, startTraffic } from './traffic.mjs';

const RUNS = 7;

const { values } = parseArgs({
  options: {
    rows: { type: 'string', default: '5000000' },
    'calls-per-second': { type: 'string', default: '200' },
    only: { type: 'string', default: '' },
  },
});
const [rows, perSecond] = [Number(values.rows), Number(values['calls-per-second'])];
if (!Number.isInteger(rows) || rows < 1 || !(perSecond > 0)) {
  console.error('--rows and --calls-per-second take a positive number, in digits only.');
  process.exit(1);
}

const questions = QUESTIONS.filter(({ name }) =>
  name.toLowerCase().includes(values.only.toLowerCase()),
);
if (questions.length === 0) {
  console.error(`--only: no question in bench/admin/questions.mjs has "${values.only}".`);
  process.exit(1);
}

function percentile(durations, share) {
  const sorted = durations.toSorted((one, other) => one - other);
  return Math.round(sorted[Math.ceil(sorted.length * share) - 1] ?? NaN);
}

async function ask({ path, body }) {
  const response = await fetch(`${gateway.adminUrl}/admin/v1${path}`, {
    method: body ? 'POST' : 'GET',
    headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json' },
    body: JSON.stringify(body),
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(`${path}: ${answer.detail}`);
  return body ? `${answer.attempts} attempts` : `${answer.items.length} rows`;
}

async function measure(question) {
  const durations = [];
  let answer;
  traffic.take();
  while (durations.length < (question.once ? 1 : RUNS)) {
    const started = performance.now();
    answer = await ask(question);
    durations.push(performance.now() - started);
  }
  const calls = traffic.take();
  const [median, slowest] = [percentile(durations, 0.5), percentile(durations, 1)];
  const { name, targetMs } = question;
  const target = targetMs ? `${targetMs}${median < targetMs ? '' : ' (missed)'}` : '';
  return [name, answer, median, slowest, target, calls.length, percentile(calls, 0.99)];
}

const postgres = await startPostgres();
const limited = { default: '15/minute', expensive: '2/minute' };
const config = {
  plans: { free: {}, pro: limited, enterprise: { default: '1000000/minute' } },
  defaultSkill: 'live',
  skills: { live: { url: await startSkill() } },
};
const gateway = await startGateway(config, { databaseUrl: postgres.url });
const token = await signOperatorToken(
  gateway.secret,
  { name: 'bench', role: 'auditor' },
  3_600_000,
);
await seed(postgres.url, rows);

const traffic = await startTraffic(gateway, perSecond);
await sleep(3000);
traffic.take();
await sleep(3000);
const alone = traffic.take();
const table = [
  ['Question', 'Answer', 'Median ms', 'Slowest ms', 'Target ms', 'Calls meanwhile', 'Their p99 ms'],
  Array(7).fill('---'),
  ['(none)', '', '', '', '', alone.length, percentile(alone, 0.99)],
];
for (const question of questions) table.push(await measure(question));
await traffic.stop();

const machine = `${cpus().length} × ${cpus()[0].model}, load ${loadavg()[0].toFixed(1)}`;
console.log(
  `${rows.toLocaleString('en')} ledger rows; ${machine}; Node ${process.versions.node}\n`,
);
for (const row of table) {
  const widthOf = (column) => Math.max(...table.map((other) => String(other[column]).length));
  console.log(`| ${row.map((cell, column) => String(cell).padEnd(widthOf(column))).join(' | ')} |`);
}

await gateway.stop();
await postgres.stop();
process.exit();
