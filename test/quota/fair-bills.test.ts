import { keepBusy } from '../faults/support/load.js';
import { ledgerOf, remainingOf } from '../faults/support/rig.js';
import { describeOnPostgres } from '../support/databases.js';
import { Gateway, messageTo, newCaller, newOperator, textParts } from '../support/gateway.js';
import { answer, startSkill } from '../support/mock-skill.js';
import { queryOnce } from '../support/postgres.js';
import { eventually, inParallel, listen, sleep } from '../support/servers.js';

const MEASURED = { max: 0.25, per: { 'usage.output_tokens': '15/1000000' } };
const NO_ARGUMENTS = [{ kind: 'data', data: {} }];
const PIECE = `data: ${JSON.stringify({ parts: textParts('word '.repeat(40)) })}\n\n`;

const ROUTES = {
  endless(_call, response) {
    response.writeHead(200, { 'content-type': 'text/event-stream' }).write(PIECE);
    const timer = setInterval(() => response.write(PIECE), 50);
    response.on('close', () => clearInterval(timer));
  },
  held: (call, response) => (call.answer = () => answer(response, { text: 'done' })),
  moved: (_call, response) =>
    response.writeHead(404, { 'content-type': 'text/html' }).end('<h1>404 Not Found</h1>'),
  broke: (_call, response) =>
    answer(response, { error: { message: 'The credit balance is too low.' } }, 400),
  picky: ({ body }, response) =>
    body.message.parts[0].text === 'bad'
      ? answer(response, { error: { message: 'Bad input.' } }, 400)
      : answer(response, { text: 'done' }),
};

function configFor({ url }, mute) {
  const long = { background: true, timeout: '100s' };
  const unsent = { url: mute.url, protocol: 'mcp', tool: 'any', ...long };
  const rest = { protocol: 'rest', method: 'POST', cost: 0.1 };
  return {
    unit: 'USD',
    plans: {
      tight: { default: ['1/day', '0.25 USD/month'] },
      hourly: { default: ['100/hour', '1 USD/month'] },
    },
    skills: {
      echo: { url: `${url}/echo` },
      overlong: { url: `${url}/endless`, background: true, timeout: '10s', cost: MEASURED },
      fixed: { url: `${url}/endless`, ...long, cost: 0.25 },
      measured: { url: `${url}/endless`, ...long, cost: MEASURED },
      fixedUnsent: { ...unsent, cost: 0.25 },
      measuredUnsent: { ...unsent, cost: MEASURED },
      held: { url: `${url}/held`, ...long },
      moved: { url: `${url}/moved`, ...rest },
      broke: { url: `${url}/broke`, ...rest },
      picky: { url: `${url}/picky` },
      silent: { url: `${url}/echo`, cost: MEASURED },
    },
  };
}

describeOnPostgres('fair bills', (postgres) => {
  let skill, mute, env, runner, other, auditor;
  beforeAll(async () => {
    // The mute server never answers a handshake, so no call is ever sent to it.
    [skill, mute, env] = [await startSkill(ROUTES), await listen(() => {}), await postgres.env()];
    [runner, other] = await inParallel(2, () => Gateway.start(configFor(skill, mute), env));
    auditor = await newOperator('auditor');
  });
  afterAll(async () => {
    await Promise.all([runner.destroy(), other.destroy()]);
    await Promise.all([skill.close(), mute.close()]);
  });

  const read = async (path) => (await other.admin(auditor, 'GET', path)).body;
  const healthOf = async (id) => (await read(`/skills?service=${id}`)).items[0].health;
  const cancel = (gateway, caller, id) => gateway.rpc(caller, 'tasks/cancel', { id });
  const get = async (gateway, caller, id) =>
    (await gateway.rpc(caller, 'tasks/get', { id })).result;
  const hourlyCallsOf = async (caller) => 100 - remainingOf(await other.send(caller, 'echo')) - 1;

  async function start(caller, skillId, fields?) {
    const params = { ...messageTo(skillId, fields), configuration: { blocking: false } };
    return (await runner.rpc(caller, 'message/send', params)).result.id;
  }

  async function startStream(caller, skillId) {
    const id = await start(caller, skillId);
    await eventually(async () => (await get(runner, caller, id)).artifacts?.length > 0);
    return id;
  }

  /** Runs `work` while the runner is paused. Its heartbeat reads as this many seconds from now. */
  async function whilePaused(heartbeatIn, work) {
    const setHeartbeats = (seconds) =>
      queryOnce(env.DATABASE_URL, "UPDATE replicas SET seen_at = now() + $1 * INTERVAL '1 s'", [
        seconds,
      ]);
    runner.process.kill('SIGSTOP');
    // A heartbeat that was already on its way must not have the last word.
    const resetting = keepBusy(1, () => sleep(200).then(() => setHeartbeats(heartbeatIn)));
    try {
      await setHeartbeats(heartbeatIn);
      return await work();
    } finally {
      await resetting.stop();
      runner.process.kill('SIGCONT');
      await setHeartbeats(0);
    }
  }

  test('a stream that outlasts its timeout is charged, and uses up the limits', async () => {
    const caller = await newCaller('tight');
    const statuses = [];
    for (let call = 0; call < 5; call++)
      statuses.push((await runner.send(caller, 'overlong')).status);
    expect(statuses).toEqual([200, 429, 429, 429, 429]);
    const { items } = await read(`/calls?account=${caller.account}&billable=true`);
    expect(items).toMatchObject([{ outcome: 'cut_short', billable: true, costEstimated: true }]);
    expect(Number(items[0].cost)).toBeGreaterThan(0);
    expect(await get(other, caller, items[0].taskId)).toMatchObject({
      status: { state: 'failed' },
      artifacts: [{ parts: textParts(expect.stringMatching(/^(word )+$/)) }],
    });
  });

  describe.each(['fixed', 'measured'])('a cancel, with a %s cost,', (kind) => {
    test.each(['the same', 'another'])(
      'is free and uncounted before the service is reached, on %s replica',
      async (which) => {
        const caller = await newCaller('hourly');
        const id = await start(caller, `${kind}Unsent`, { parts: NO_ARGUMENTS });
        const { result } = await cancel(which === 'another' ? other : runner, caller, id);
        expect(result).toMatchObject({ status: { state: 'canceled' }, metadata: { cost: '0' } });
        expect(await ledgerOf(other, caller)).toMatchObject([
          { outcome: 'canceled', billable: false },
        ]);
        expect(await hourlyCallsOf(caller)).toBe(0);
      },
    );

    test('is free, and gives no output, if the replica that runs it is gone', async () => {
      const caller = await newCaller('hourly');
      const id = await startStream(caller, kind);
      const { result } = await whilePaused(-60, () => cancel(other, caller, id));
      expect(result).toMatchObject({ status: { state: 'canceled' }, metadata: { cost: '0' } });

      const isFinal = 'SELECT FROM tasks WHERE id = $1 AND sealed';
      await eventually(async () => (await queryOnce(env.DATABASE_URL, isFinal, [id])).length > 0);
      expect((await get(other, caller, id)).artifacts ?? []).toEqual([]);
      expect(await ledgerOf(other, caller)).toMatchObject([
        { outcome: 'canceled', billable: false },
      ]);
      expect(await hourlyCallsOf(caller)).toBe(1);
    });
  });

  test('a cancel is billed by a replica that is only slow, however long that takes', async () => {
    const caller = await newCaller('hourly');
    const id = await startStream(caller, 'fixed');
    const { error } = await whilePaused(60, () => cancel(other, caller, id));
    expect(error).toMatchObject({ code: -32603, data: { retryAfter: 2 } });
    await eventually(async () => (await get(other, caller, id)).status.state === 'canceled');
    expect(await ledgerOf(other, caller)).toMatchObject([{ billable: true, cost: '0.25' }]);
  });

  test('a poll of another replica does not lose an answer that is held past the deadline', async () => {
    const caller = await newCaller('hourly');
    const [kept, lost] = [await start(caller, 'held'), await start(caller, 'held')];
    await eventually(() => skill.callsBy(caller).length === 2);
    const overdue = "UPDATE running_calls SET deadline = now() - $2 * INTERVAL '1 s' WHERE id = $1";
    const stateOf = async (id) => (await get(other, caller, id)).status.state;
    await whilePaused(-60, async () => {
      for (const call of skill.callsBy(caller)) call.answer();
      await queryOnce(env.DATABASE_URL, overdue, [lost, 26]);
      await queryOnce(env.DATABASE_URL, overdue, [kept, 12]);
      expect([await stateOf(kept), await stateOf(lost)]).toEqual(['working', 'failed']);
    });
    await eventually(async () => (await stateOf(kept)) === 'completed');
  });

  test.each([
    ['moved', 'failed'],
    ['broke', 'rejected'],
  ])(
    "the operator's fault at %s costs nothing 50 times, and the skill is failing",
    async (id, outcome) => {
      const caller = await newCaller('hourly');
      for (let call = 0; call < 50; call++) await other.send(caller, id, { parts: NO_ARGUMENTS });
      const { items } = await read(`/calls?account=${caller.account}&billable=false&limit=100`);
      expect(items).toMatchObject(Array(50).fill({ outcome, billable: false, cost: '0' }));
      for (const [filter, calls] of [
        ['', 50],
        ['&billable=true', 0],
      ]) {
        const usage = await read(`/usage?account=${caller.account}&from=3d${filter}`);
        expect(usage.items).toMatchObject([{ calls, billable: 0, cost: '0' }]);
      }
      expect(await hourlyCallsOf(caller)).toBe(50);
      expect(await healthOf(id)).toBe('failing');
    },
  );

  test("one account's bad input does not make a skill failing that works for another", async () => {
    const [careless, careful] = await inParallel(2, () => newCaller('hourly'));
    await other.send(careful, 'picky');
    await inParallel(20, () => other.send(careless, 'picky', { parts: textParts('bad') }));
    expect((await read('/skills?service=picky')).items).toMatchObject([
      { health: 'healthy', rejected: 20 },
    ]);
  });

  test('operators are shown trouble that is not on the first page', async () => {
    await other.send(await newCaller('hourly'), 'silent');
    const { items } = await read('/skills?mostlyEstimated=true');
    expect(items).toContainEqual(expect.objectContaining({ id: 'silent', estimated: 1 }));
    expect(items.map(({ id }) => id)).not.toContain('picky');

    const { stdout, stderr } = await other.cli(['skills', '--limit', '1']);
    expect(stdout).toMatch(/^broke +rest +1 +failing/m);
    expect(stderr).toMatch(/Failing: \d skills[^]*Charged mostly by estimate/);
    expect((await other.cli(['skills', '--mostly-estimated'])).stdout).toMatch(
      /^silent .* 1 \(most\)$/m,
    );
    const free = await other.cli(['calls', '--skill', 'silent', '--billable', 'false', '--json']);
    expect(JSON.parse(free.stdout).items).toEqual([]);
  });
});
