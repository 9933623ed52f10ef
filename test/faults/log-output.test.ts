import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import { describeOnPostgres } from '../support/databases.js';
import { EXECUTABLE, newCaller } from '../support/gateway.js';
import { eventually, inParallel } from '../support/servers.js';
import { useRig } from './support/rig.js';

describeOnPostgres('a log that cannot be written', (postgres) => {
  const rig = useRig();
  let env;
  beforeAll(async () => {
    env = await postgres.env();
  });

  async function startWith(stdout) {
    const gateway = await rig.create(env);
    const options = { cwd: gateway.folder, env: gateway.env, stdio: ['ignore', stdout, 'ignore'] };
    gateway.process = spawn(process.execPath, [EXECUTABLE, 'serve'], options);
    gateway.exited = once(gateway.process, 'exit');
    await eventually(() => gateway.process.exitCode !== null || gateway.isReady(), 100_000);
    return gateway;
  }

  /** Logs more than a pipe holds, and then stops the gateway. */
  async function expectServiceAndExit(gateway) {
    const caller = await newCaller('open', { account: 'a'.repeat(250) });
    await inParallel(50, async () => {
      for (let call = 0; call < 20; call++) {
        expect((await gateway.send(caller, 'echo')).result.status.state).toBe('completed');
      }
    });
    gateway.process.kill('SIGTERM');
    await eventually(() => gateway.process.exitCode !== null);
    expect(gateway.process.exitCode).toBe(0);
  }

  test('a pipe that nobody reads holds up neither calls nor the exit', async () => {
    await expectServiceAndExit(await startWith('pipe'));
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
