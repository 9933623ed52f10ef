import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { parseDuration } from '../../src/contract/times.js';
import { load } from '../config/folder.js';
import { Gateway, newCaller } from '../support/gateway.js';
import { describeIfInstalled } from '../support/installed.js';
import { eventually, isRunning } from '../support/servers.js';

const UNIT = resolve('deploy/ostiary.service');
const plans = { pro: { default: 'unlimited' } };
const run = (program, ...args) => spawnSync(program, args, { encoding: 'utf8' });

function valuesOf(key) {
  const lines = readFileSync(UNIT, 'utf8').matchAll(new RegExp(`^${key}=(.*)`, 'gm'));
  return [...lines].map(([, value]) => value);
}

const SYSTEMD = {
  name: 'systemd-analyze',
  isInstalled: run('systemd-analyze', '--version').status === 0,
  howToGet: 'Get it with `apt install systemd`.',
};

describeIfInstalled(SYSTEMD, 'systemd-analyze', () => {
  test('verifies the unit', () => {
    const { status, stderr } = run('systemd-analyze', 'verify', UNIT);
    expect(status).toBe(0);
    // An unknown key or a bad value is only a warning.
    expect(stderr).not.toContain('ostiary.service');
  });

  test('rates its exposure at no more than 2 out of 10', () => {
    const args = ['security', '--offline=true', '--threshold=20', UNIT];
    expect(run('systemd-analyze', ...args).status).toBe(0);
  });
});

test('the unit waits 15 seconds longer than the default shutdownGrace', () => {
  const skills = { idle: { url: 'http://127.0.0.1:1' } };
  const { shutdownGrace } = load(JSON.stringify({ plans, skills })).snapshot;
  expect(parseDuration(valuesOf('TimeoutStopSec')[0])).toBe(shutdownGrace + 15_000);
});

describe("the unit's command, variables and signals", () => {
  const command = [process.execPath, resolve('test/support/upstreams/stdio-server.mjs')];
  const config = { plans, services: { desk: { command, include: '*' } } };
  let gateway;

  const descendantsOf = (pid) =>
    (run('pgrep', '-P', String(pid)).stdout.match(/\d+/g) ?? [])
      .map(Number)
      .flatMap((child) => [child, ...descendantsOf(child)]);

  beforeAll(async () => {
    gateway = await Gateway.create(config);
    for (const [name, value] of valuesOf('Environment').map((each) => each.split('='))) {
      gateway.env[name] = value.replace(/^\//, `${gateway.folder}/`);
    }
    await gateway.cli(['sync']);
  });
  beforeEach(() => gateway.serve(valuesOf('ExecStart')[0].split(' ostiary ')[1].split(' ')));
  afterEach(() => gateway.stop());
  afterAll(() => gateway.destroy());

  /** Sends SIGTERM during a stdio call, to the processes that systemd picks in this KillMode. */
  async function stopDuringCall(killMode) {
    const file = join(gateway.folder, killMode);
    const call = { name: 'desk_act', arguments: { do: 'hold', file } };
    const reply = gateway.rpc(await newCaller('pro'), 'tools/call', call, { path: '/mcp' });
    await eventually(() => existsSync(file));

    const others = descendantsOf(gateway.process.pid);
    const signalled = { mixed: [], 'control-group': others }[killMode];
    for (const pid of signalled) run('kill', '-TERM', String(pid));
    const exited = gateway.stop();
    await eventually(async () => !(await gateway.isReady()));
    writeFileSync(file, 'go on');
    return { result: (await reply).result, code: await exited, others };
  }

  test('a running stdio call finishes, and its server then ends', async () => {
    const { result, code, others } = await stopDuringCall(valuesOf('KillMode')[0]);
    expect(others).toContain(result.structuredContent.pid);
    expect(code).toBe(0);
    await eventually(() => !others.some(isRunning));
  });

  test("that call would fail under systemd's default", async () => {
    expect((await stopDuringCall('control-group')).result.isError).toBe(true);
  });

  test('a reload takes a changed file', async () => {
    gateway.configure({ ...config, name: 'Reloaded' });
    const reload = valuesOf('ExecReload')[0].replace('$MAINPID', gateway.process.pid);
    expect(run(...reload.split(' ')).status).toBe(0);
    const card = () => gateway.get('/.well-known/agent-card.json');
    await eventually(async () => (await card()).body.name === 'Reloaded');
  });
});
