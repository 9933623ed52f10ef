import { describeEachDatabase } from '../support/databases.js';
import { Gateway, messageTo, newCaller, textParts } from '../support/gateway.js';
import { answer, startSkill } from '../support/mock-skill.js';
import { eventually, freePort, inParallel } from '../support/servers.js';

describeEachDatabase('calls in the base dialect', (database) => {
  let gateway, skill, release;

  beforeAll(async () => {
    skill = await startSkill({
      verbatim: ({ raw }, response) => answer(response, `{${/"parts":\[.*\]/.exec(raw)[0]}}`),
      held: (_call, response) => (release = () => answer(response, { done: true })),
    });
    const at = (path, fields) => ({ url: skill.url + path, ...fields });
    const config = {
      plans: {
        open: { default: 'unlimited', côté: 'unlimited' },
        small: { default: ['3/hour', '5/month'], côté: '1/hour' },
        daily: { default: '2/day' },
      },
      defaultSkill: 'echo',
      skills: {
        echo: at('/echo'),
        other: at('/echo', { pool: 'côté' }),
        verbatim: at('/verbatim'),
        held: at('/held'),
        picky: at('/status/422'),
        paidPicky: at('/status/422', { billRejections: true }),
        broken: at('/status/500'),
        down: { url: `http://127.0.0.1:${await freePort()}/` },
      },
    };
    gateway = await Gateway.start(config, await database.env());
  });
  afterAll(() => Promise.all([gateway.destroy(), skill.close()]));

  const statusesOf = (replies) => replies.map(({ status }) => status).sort();

  test('a send returns the finished task, and get returns the same', async () => {
    const caller = await newCaller('open');
    const { result: task } = await gateway.send(caller, undefined, { messageId: 'm1' });
    expect(task).toMatchObject({
      kind: 'task',
      status: { state: 'completed', timestamp: expect.stringMatching(/^\d{4}-.*\.\d{3}Z$/) },
      artifacts: [{ artifactId: expect.any(String), name: 'echo', parts: textParts('hello') }],
      history: [
        { kind: 'message', role: 'user', messageId: 'm1', parts: textParts('hello') },
        { kind: 'message', role: 'agent', parts: textParts('hello') },
      ],
      metadata: { skillId: 'echo' },
    });
    expect((await gateway.rpc(caller, 'tasks/get', { id: task.id })).result).toEqual(task);
  });

  test('content passes intact to the skill, to the caller and through storage', async () => {
    const odd = '"\\u0000 \\ud800 \\udc01 \uffff שלום 🙂"';
    const data = `{"__proto__":{"id":9007199254740993},${odd}:0.1234567890123456789012,"big":1e400}`;
    const parts = `[{"kind":"text","text":${odd}},{"kind":"data","data":${data}}]`;
    const fields = `"messageId":${odd},"contextId":${odd},"metadata":{"skillId":"verbatim"}`;
    const message = `{"role":"user","kind":"message",${fields},"parts":${parts}}`;
    const body = `{"jsonrpc":"2.0","id":18446744073709551615,"method":"message/send","params":{"message":${message}}}`;

    const caller = await newCaller('open', { account: 'odd \0 \ud800' });
    const sent = await gateway.post(caller, body);
    const stored = await gateway.rpc(caller, 'tasks/get', { id: sent.result.id });
    const replayed = await gateway.post(caller, body);
    expect(sent.raw).toContain('"id":18446744073709551615,');
    expect(replayed.raw).toBe(sent.raw);
    for (const { raw } of [sent, stored, skill.callsBy(caller)[0]]) {
      expect(raw).toContain(`"parts":${parts}`);
      expect(raw).toContain(`"contextId":${odd}`);
    }
  });

  test('a task is its owner’s alone, even among members of one account', async () => {
    const member = (subject) => newCaller('open', { account: 'team', subject });
    const [owner, colleague] = [await member('\ud800'), await member('\ud801')];
    const { id } = (await gateway.send(owner, 'echo')).result;
    for (const method of ['tasks/get', 'tasks/cancel']) {
      const unknown = await gateway.rpc(owner, method, { id: 'unknown \0' });
      expect(unknown.error.code).toBe(-32001);
      expect((await gateway.rpc(colleague, method, { id })).raw).toBe(unknown.raw);
    }
    expect((await gateway.rpc(owner, 'tasks/cancel', { id })).error).toEqual({
      code: -32602,
      message: 'Invalid state transition',
    });
  });

  test('a burst gets exactly the limit, with a header item for each limit', async () => {
    const caller = await newCaller('small');
    const replies = await inParallel(8, () => gateway.send(caller, 'echo'));
    expect(statusesOf(replies)).toEqual([200, 200, 200, 429, 429, 429, 429, 429]);
    const remaining = replies.map(({ headers }) => /r=(\d).*r=(\d)/.exec(headers.get('ratelimit')));
    expect(new Set(remaining.map(([, hour, month]) => hour + month))).toEqual(
      new Set(['24', '13', '02']),
    );

    const { error, headers } = replies.find(({ status }) => status === 429);
    expect(error.message).toMatch(/^Rate limit exceeded: the pool "default" allows 3 per hour/);
    const wait = error.data.retryAfter;
    expect(headers.get('retry-after')).toBe(String(wait));
    expect(headers.get('ratelimit')).toContain(`"default-hour";r=0;t=${wait};a=0;w=${wait},`);
    expect(headers.get('ratelimit-policy')).toMatch(
      /^"default-hour";q=3;w=3600, "default-month";q=5;w=2\d{6}$/,
    );

    const otherPool = await gateway.send(caller, 'other');
    expect(otherPool.headers.get('ratelimit')).toBe('"c%C3%B4t%C3%A9-hour";r=0;t=3600;a=0;w=3600');
  });

  test('a new plan applies to the use made while unlimited', async () => {
    const unlimited = await newCaller('open');
    const replies = await inParallel(4, () => gateway.send(unlimited, 'echo'));
    expect(replies[0].headers.has('ratelimit')).toBe(false);
    expect((await gateway.send(await newCaller('small', unlimited), 'echo')).status).toBe(429);
  });

  test('a day’s quota pays for answers and billed rejections, and for nothing else', async () => {
    const caller = await newCaller('daily');
    const states = [];
    for (const name of ['broken', 'down', 'picky', 'paidPicky', 'echo', 'echo']) {
      const { result, status } = await gateway.send(caller, name);
      states.push(result?.status.state ?? status);
    }
    expect(states).toEqual(['failed', 'failed', 'failed', 'failed', 'completed', 429]);
  });

  test('a retry gets the same task with no quota left, and other content is a new call', async () => {
    const caller = await newCaller('daily');
    const send = (data) =>
      gateway.send(caller, 'echo', { messageId: 'm', parts: [{ kind: 'data', data }] });
    const first = await send({ a: 1, b: 2 });
    const second = await send({ a: 1, b: 3 });
    const retry = await send({ b: 2, a: 1 });
    expect(second.result.id).not.toBe(first.result.id);
    expect(retry.result).toEqual(first.result);
    expect([first, retry].map(({ headers }) => headers.get('idempotent-replayed'))).toEqual([
      null,
      'true',
    ]);
    expect(skill.callsBy(caller)).toHaveLength(2);
  });

  test('only a call that was never sent is run again', async () => {
    const caller = await newCaller('open');
    const idsOf = async (name) => {
      const send = async () => (await gateway.send(caller, name, { messageId: 'm' })).result.id;
      return new Set([await send(), await send()]);
    };
    expect([(await idsOf('broken')).size, (await idsOf('down')).size]).toEqual([1, 2]);
  });

  test('a caller that hangs up does not stop the skill, and its retry gets the answer', async () => {
    const caller = await newCaller('open');
    const params = messageTo('held');
    const hangUp = new AbortController();
    const first = gateway.rpc(caller, 'message/send', params, { signal: hangUp.signal });
    await eventually(() => release);
    hangUp.abort();
    await expect(first).rejects.toThrow();

    const retry = gateway.rpc(caller, 'message/send', params);
    release();
    expect((await retry).result.artifacts[0].parts).toEqual([
      { kind: 'data', data: { done: true } },
    ]);
    expect(skill.callsBy(caller)).toHaveLength(1);
  });
});
