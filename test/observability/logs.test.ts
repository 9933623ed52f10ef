import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { stripVTControlCharacters } from 'node:util';
import { describeOnPostgres } from '../support/databases.js';
import { EXECUTABLE, Gateway, newCaller, newOperator, SECRET } from '../support/gateway.js';
import { describeIfInstalled } from '../support/installed.js';
import { answer, startSkill } from '../support/mock-skill.js';
import { PASSWORD } from '../support/postgres.js';
import { eventually } from '../support/servers.js';
import { exportingTo, startCollector } from './collector.js';
import { scrape } from './scrape.js';

const SCRIPT = {
  name: "util-linux's script",
  isInstalled: /util-linux/.test(spawnSync('script', ['--version']).stdout),
  howToGet: 'Get it with `apt install bsdutils`.',
};
const CONTENT = 'CONFIDENTIAL';
const SKILL_KEY = 'key-of-the-skill';
const ODD_ACCOUNT = 'two\nlines \u001b[2J \u009b2J';

describeOnPostgres('the log', (postgres) => {
  let gateway, skill, collector, config, database;
  const linesOf = ({ log }) => log.split('\n').slice(0, -1);
  const lineAbout = (task) =>
    eventually(() =>
      linesOf(gateway)
        .map((line) => JSON.parse(line))
        .find(({ taskId }) => taskId === task.id),
    );

  beforeAll(async () => {
    const quoting = ({ raw, headers }) => `${CONTENT} ${headers.authorization} ${raw}`;
    skill = await startSkill({
      quote(call, response) {
        answer(response, { error: { message: quoting(call) } }, Number(call.argument));
      },
      garbage: (call, response) => answer(response, quoting(call)),
      misshapen: (_call, response) => answer(response, { parts: [{ kind: CONTENT }] }),
      reset: (_call, response) => response.destroy(),
    });
    collector = await startCollector();
    const at = (path, rest) => ({
      url: `${skill.url}/${path}?key=${SKILL_KEY}`,
      headers: { authorization: SKILL_KEY },
      ...rest,
    });
    const skills = {
      echo: at('echo'),
      refusing: at('quote/422'),
      broken: at('quote/500'),
      garbage: at('garbage'),
      misshapen: at('misshapen'),
      reset: at('reset'),
      hanging: at('hang', { timeout: '50ms' }),
      rest: at('quote/500/{note}', { protocol: 'rest' }),
      agent: at('garbage', { protocol: 'a2a' }),
      tool: at('quote/200', { protocol: 'mcp', tool: 'any' }),
    };
    config = { plans: { pro: { default: 'unlimited' } }, skills };
    database = await postgres.env();
    const env = { ...database, ...exportingTo(collector), OSTIARY_LOG_LEVEL: 'debug' };
    gateway = await Gateway.start(config, env);
  });

  afterAll(async () => {
    await gateway?.destroy();
    await Promise.all([skill?.close(), collector?.close()]);
  });

  test("has a JSON line for each call, with the reply's request id and the task's id", async () => {
    const { result, headers } = await gateway.send(
      await newCaller('pro', { account: ODD_ACCOUNT }),
      'echo',
    );
    expect(await lineAbout(result)).toMatchObject({
      level: 'info',
      time: expect.stringMatching(/^\d{4}-\d\d-\d\dT[\d:.]+Z$/),
      msg: 'call finished',
      requestId: headers.get('x-request-id'),
      account: ODD_ACCOUNT,
      skill: 'echo',
      protocol: 'a2a-0.3',
      outcome: 'completed',
      gatewayMs: expect.any(Number),
      skillMs: expect.any(Number),
    });
  });

  test('warns of a failed call, and says why', async () => {
    const { result } = await gateway.send(await newCaller('pro'), 'broken');
    const detail = expect.stringContaining('500');
    expect(await lineAbout(result)).toMatchObject({ level: 'warn', outcome: 'failed', detail });
  });

  describeIfInstalled(SCRIPT, 'on a terminal', () => {
    test("is readable, and an account's name cannot steer the terminal", async () => {
      const replica = await Gateway.create(config, database);
      const command = `exec "${process.execPath}" "${EXECUTABLE}" serve`;
      const options = { cwd: replica.folder, env: replica.env };
      const terminal = spawn('script', ['--quiet', '--command', command, '/dev/null'], options);
      const closed = once(terminal, 'close');
      let screen = '';
      terminal.stdout.setEncoding('utf8').on('data', (chunk) => (screen += chunk));
      try {
        await eventually(() => replica.isReady(), 100_000);
        const caller = await newCaller('pro', { account: ODD_ACCOUNT });
        const { result } = await replica.send(caller, 'echo');
        await eventually(() => screen.includes('skillMs'));

        const line = screen.split('\n').find((written) => written.includes(result.id));
        expect(stripVTControlCharacters(line)).toMatch(/^\[[\d:]{8}\] INFO: call finished .*echo/);
        expect(screen).not.toContain('\u001b[2J');
        expect(screen).not.toContain('\u009b');
      } finally {
        const controlC = '\u0003';
        terminal.stdin.write(controlC);
        await closed;
        await replica.destroy();
      }
    });
  });

  test('holds no token, secret or content, and nor do metrics and traces', async () => {
    const [caller, admin] = [await newCaller('pro'), await newOperator('admin')];
    const parts = [
      { kind: 'text', text: CONTENT },
      { kind: 'data', data: { note: CONTENT, [CONTENT]: 1 } },
    ];
    const fields = { parts, messageId: CONTENT, contextId: CONTENT };
    for (const skillId of Object.keys(config.skills)) {
      await lineAbout((await gateway.send(caller, skillId, fields)).result);
    }
    await gateway.send(caller, CONTENT);
    await gateway.send(caller, 'echo', { role: CONTENT });
    await gateway.post(caller, `{"${CONTENT}`);
    await gateway.post(caller, `{"${CONTENT}`, { path: '/mcp' });
    await gateway.post(null, {}, { path: `/api/v1/a2a?access_token=${caller.token}` });
    for (const token of [CONTENT, admin.token, `${caller.token}x`]) {
      expect((await gateway.send({ token }, 'echo')).status).toBe(401);
    }
    expect((await gateway.admin(admin, 'GET', `/tasks?q=${CONTENT}`)).raw).toContain(CONTENT);

    await postgres.stop();
    expect((await gateway.send(caller, 'echo', fields)).error.code).toBe(-32603);
    await gateway.admin(admin, 'GET', `/tasks?q=${CONTENT}`);
    const metrics = (await scrape(gateway)).text;
    await postgres.restart();
    await gateway.stop();

    const traces = collector.exports.map(({ body }) => body).join('\n');
    expect(traces).toContain('call tool');
    const tokenPieces = [caller, admin].flatMap(({ token }) => token.split('.').slice(1));
    const lines = [gateway.log, metrics, traces].join('\n').split('\n');
    for (const secret of [CONTENT, SKILL_KEY, SECRET, PASSWORD, ...tokenPieces]) {
      expect(lines.filter((line) => line.includes(secret))).toEqual([]);
    }
    expect(metrics + traces).not.toContain(caller.account);
    expect(() => linesOf(gateway).map((line) => JSON.parse(line))).not.toThrow();
  });
});
