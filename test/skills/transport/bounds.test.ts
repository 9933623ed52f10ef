import { answer } from '../../support/mock-skill.js';
import { eventually, sleep } from '../../support/servers.js';
import {
  call,
  completedWith,
  holdTimers,
  openEvents,
  requestWith,
  skillAnswering,
  text,
} from '../harness.js';
import { CARDS, rpcResult, scriptedAgent, scriptedMcpServer } from '../scripted-rpc.js';

const LONG = 'x'.repeat(100_000);
const replying = (result) => (request, response) => answer(response, rpcResult(request, result));

/** A room in which one of the two methods waits until `open` is called. */
function roomThatHolds(method) {
  let open;
  let closed = new Promise((resolve) => (open = resolve));
  const asked = { receive: [], read: [] };
  const ask = (name) => (bytes) => {
    asked[name].push(bytes);
    return name === method ? closed : undefined;
  };
  return {
    asked,
    memory: { receive: ask('receive'), read: ask('read') },
    open() {
      closed = undefined;
      open();
    },
  };
}

describe('the room for replies', () => {
  test('pauses a reply until there is more, and the timeout still ends the call', async () => {
    const timeOut = holdTimers(45_000);
    const large = LONG.repeat(9);
    const route = (_call, response) => response.end(large);
    const [patient, hasty] = [
      await skillAnswering(route),
      await skillAnswering(route, { timeout: '45s' }),
    ];
    const [opened, shut] = [roomThatHolds('receive'), roomThatHolds('receive')];
    const results = [
      call(patient.skill, undefined, { memory: opened.memory }),
      call(hasty.skill, undefined, { memory: shut.memory }),
    ];
    await eventually(() => opened.asked.receive.length === 1);
    await sleep(100);
    opened.open();
    expect(await results[0]).toEqual(completedWith(text(large)));
    const { receive, read } = opened.asked;
    expect([receive.at(-1), read]).toEqual([large.length, [large.length]]);
    expect(receive[1] - receive[0]).toBeLessThan(200_000);
    await eventually(() => shut.asked.receive.length > 0);
    timeOut();
    expect(await results[1]).toMatchObject({ reason: 'The skill did not answer in time.' });
    shut.open();
    await sleep(5);
    expect(shut.asked).toEqual({ receive: [expect.any(Number)], read: [] });
  });

  test.each([
    ['a length', 'content-length: 3\r\n\r\npax'],
    ['chunks', 'transfer-encoding: chunked\r\n\r\n3\r\npax\r\n0\r\n\r\n'],
    ['no framing', 'connection: close\r\n\r\npax'],
  ])('loses no reply with %s whose connection closes during the wait', async (_name, rest) => {
    const { skill } = await skillAnswering((_call, { socket }) => {
      socket.end(`HTTP/1.1 200 OK\r\n${rest}`);
    });
    const { memory, asked, open } = roomThatHolds('receive');
    const result = call(skill, undefined, { memory });
    await eventually(() => asked.receive.length === 1);
    await sleep(50);
    open();
    expect(await result).toEqual(completedWith(text('pax')));
  });

  test('lets a whole reply, or a whole event, wait past the timeout to be read', async () => {
    const timeOut = holdTimers(45_000);
    const settings = { timeout: '45s' };
    const plain = await skillAnswering((_call, response) => response.end(LONG), settings);
    const streamed = await scriptedMcpServer(({ id }, response) => {
      openEvents(response)({ id, result: { content: [{ type: 'text', text: LONG }] } });
    }, settings);
    for (const { skill } of [plain, streamed]) {
      const { memory, asked, open } = roomThatHolds('read');
      // The replies that open a session are let through.
      const read = (bytes) => (bytes < LONG.length ? undefined : memory.read(bytes));
      const result = call(skill, undefined, { memory: { ...memory, read } });
      await eventually(() => asked.read.length > 0);
      timeOut();
      expect(skill.inFlight).toBe(1);
      open();
      expect(await result).toEqual(completedWith(text(LONG)));
    }
  });

  test('keeps events in order behind a large one that waits', async () => {
    const { skill } = await skillAnswering((_call, response) => {
      const send = openEvents(response);
      for (const piece of ['first', LONG, 'last']) send({ parts: text(piece) });
      response.end();
    });
    const { memory, asked, open } = roomThatHolds('read');
    const pieces = [];
    const run = skill.run(requestWith(undefined, { memory }), (piece) => pieces.push(piece));
    await eventually(() => asked.read.length === 1);
    expect(pieces).toEqual([text('first')]);
    open();
    expect((await run.result).outcome).toBe('completed');
    expect(pieces).toEqual(['first', LONG, 'last'].map(text));
  });
});

test('a large request arrives whole, with its length', async () => {
  const { skill, service } = await skillAnswering((_call, response) => answer(response, {}));
  await call(skill, text(`é${LONG}`));
  const [{ body, headers }] = service.calls;
  expect(body.message.parts).toEqual(text(`é${LONG}`));
  expect(Number(headers['content-length'])).toBe(Buffer.byteLength(JSON.stringify(body)));
});

describe('text that a service chooses', () => {
  test('is cut short in a reason, a name or a probe', async () => {
    const refusing = await skillAnswering((_call, response) => {
      answer(response, { error: { message: LONG } }, 400);
    });
    expect(await call(refusing.skill)).toMatchObject({ reason: `${'x'.repeat(9999)}…` });

    const artifacts = [{ name: LONG, parts: text('pax') }];
    const naming = await skillAnswering((_call, response) => answer(response, { artifacts }));
    expect(await call(naming.skill)).toMatchObject({
      artifacts: [{ name: `${'x'.repeat(999)}…` }],
    });

    const agent = await scriptedAgent({ url: '/rpc', name: LONG }, replying({}));
    expect(await agent.skill.probe(30_000)).toBe(`${'x'.repeat(199)}…, A2A 0.3`);
  });

  const task = (id, artifactId?) => {
    const artifacts = [{ artifactId, parts: text('pax') }];
    return replying({ kind: 'task', id, status: { state: 'completed' }, artifacts });
  };
  const offer = { ...CARDS['1.0'].supportedInterfaces[0], tenant: LONG };
  const listing = (request, response) => {
    const results = { initialize: { protocolVersion: '2025-06-18' } };
    replying(results[request.method] ?? { tools: [], nextCursor: LONG })(request, response);
  };
  const mcpServer = (sessionId) =>
    skillAnswering(
      ({ body }, response) =>
        listing({ id: 0, ...body }, response.setHeader('mcp-session-id', sessionId)),
      { protocol: 'mcp', tool: 'tool' },
    );

  test.each([
    ["agent's task id", () => scriptedAgent(CARDS['0.3'], task(LONG))],
    ['artifact id', () => scriptedAgent(CARDS['0.3'], task('t', LONG))],
    ["agent's address", () => scriptedAgent({ url: `/${LONG}` }, task('t'))],
    ['tenant', () => scriptedAgent({ supportedInterfaces: [offer] }, task('t'))],
    ['session id', () => mcpServer('s'.repeat(8193))],
    ['cursor', () => mcpServer('s')],
  ])('fails the call if it is an overlong %s', async (what, start) => {
    const { skill } = await start();
    expect(await call(skill)).toMatchObject({ detail: `the ${what} is over 8192 characters` });
  });
});
