import { caller, millisecondsOf } from '../support/caller.mjs';
import { startEchoes } from '../support/echo.mjs';
import { command } from '../support/operator.mjs';
import { tempFolder } from '../support/processes.mjs';
import { chosen, withSpread } from '../support/report.mjs';
import { REQUESTS } from '../support/wrk.mjs';

const COMMANDS = [
  '--help',
  'init',
  'check',
  'sync',
  'reload',
  'token --account acme --plan roomy',
  'console',
  'keys',
  'skills',
  'plans',
  'accounts',
  'replay --plan roomy 1/minute',
  'calls',
  'tasks',
  'usage',
  'changes',
  'webhooks',
  'grants',
  'credits caller',
  'rules',
  'approvals',
  'holds',
  'checkpoint',
  'verify',
];

/** The start until it is ready, and each command from its start to its exit. */
export async function commands(stage, options) {
  const folder = (await startEchoes(stage)).folder();
  const gateway = await stage.serve('commands', folder);
  const token = await stage.issuer.token('caller', 'roomy');
  await caller({ ...gateway, token }, REQUESTS.base('http'))();

  const started = [];
  const start = (database) => async () => started.push(await stage.serve(database, folder));
  const cases = [
    ...COMMANDS.map((line) => ({
      name: `ostiary ${line}`,
      run: () => command({ ...gateway, folder: line === 'init' ? tempFolder() : folder }, line),
    })),
    { name: 'A start, on a server', run: start(gateway.databaseUrl) },
    { name: 'The first start, embedded', run: start(null), rounds: 1 },
    { name: 'A later start, embedded', run: start(null) },
  ];

  const rows = [];
  for (const { name, run, rounds = options.rounds } of chosen(cases, options)) {
    const times = [];
    while (times.length < rounds) {
      times.push(await millisecondsOf(run));
      await started.pop()?.stop();
    }
    rows.push({ name, measured: withSpread(times, 'ms') });
  }
  await gateway.stop();
  return rows;
}
