import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { describeOnPostgres } from '../support/databases.js';
import { newCaller } from '../support/gateway.js';
import { eventually, inParallel } from '../support/servers.js';
import { useRig } from './support/rig.js';

test('lines that nobody reads are kept up to 16 MiB, and later ones are dropped whole', async () => {
  const script = `
    import { setImmediate as nextTurn } from 'node:timers/promises';
    import { createLog } from './dist/platform/telemetry/log.js';
    const log = await createLog({ logLevel: 'info' });
    for (let line = 0; line < 400; line++) await nextTurn(log.info({ line }, 'x'.repeat(100_000)));
    console.error('logged');`;
  const child = spawn(process.execPath, ['--input-type=module', '--eval', script]);
  await once(child.stderr, 'data');
  const output = await text(child.stdout);
  expect(Math.floor(output.length / 2 ** 20)).toBe(16);
  const numbers = output
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line).line);
  expect(numbers.slice(0, 160)).toEqual([...Array(160).keys()]);
});

describeOnPostgres('a log that cannot be written', (postgres) => {
  const rig = useRig();
  let env;
  beforeAll(async () => {
    env = await postgres.env();
  });

  async function startWith(stdout) {
    const gateway = await rig.create(env);
    gateway.process = gateway.spawn(['serve'], {}, ['ignore', stdout, 'ignore']);
    gateway.exited = once(gateway.process, 'exit');
    await eventually(() => gateway.process.exitCode !== null || gateway.isReady(), 100_000);
    return gateway;
  }

  /** Makes 50 calls in each round, and then stops the gateway. */
  async function expectServiceAndExit(gateway, rounds = 2) {
    const caller = await newCaller('open', { account: 'a'.repeat(250) });
    await inParallel(50, async () => {
      for (let call = 0; call < rounds; call++) {
        expect((await gateway.send(caller, 'echo')).result.status.state).toBe('completed');
      }
    });
    gateway.process.kill('SIGTERM');
    await eventually(() => gateway.process.exitCode !== null);
    expect(gateway.process.exitCode).toBe(0);
  }

  test('a pipe that nobody reads holds up neither calls nor the exit', async () => {
    // Twenty rounds log more than a pipe holds.
    await expectServiceAndExit(await startWith('pipe'), 20);
  });

  test('nor does a pipe that closes', async () => {
    const gateway = await startWith('pipe');
    gateway.process.stdout.destroy();
    await expectServiceAndExit(gateway);
  });

  test('nor does a file that takes no writes, as on a full disk', async () => {
    const readOnly = openSync(__filename, 'r');
    const gateway = await startWith(readOnly);
    closeSync(readOnly);
    await expectServiceAndExit(gateway);
  });
});
