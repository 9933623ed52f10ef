import { eventually, freePort } from '../../support/servers.js';
import { startAgent } from '../../support/upstreams/a2a-agent.js';
import { call, completedWith, data, forThisTest, holdTimers, requestWith } from '../harness.js';
import { skillAt, stream, text } from '../harness.js';

const a2a = (url, settings) => skillAt(url, { protocol: 'a2a', ...settings });
const answerOf = (parts) => ({ outcome: 'completed', artifacts: [{ name: 'answer', parts }] });

describe.each(['0.3', '1.0'])('an official A2A %s agent', (version) => {
  let agent;
  beforeEach(async () => (agent = forThisTest(await startAgent(version))));

  test('is polled until its task is done, with the skill’s headers', async () => {
    const parts = [...text('nul \0 lone \ud800'), ...data({ a: [1, null] })];
    const skill = a2a(agent.url, { headers: { 'x-key': 'secret' } });
    const message = { metadata: { skillId: 'ours', lang: 'la' } };
    expect(await call(skill, parts, { message })).toEqual(answerOf(parts));
    expect(agent.messages[0].metadata).toEqual({ lang: 'la' });
    expect(agent.requests.every(({ headers }) => headers['x-key'] === 'secret')).toBe(true);
  });

  test.each(['/', '/rpc', '/.well-known/agent-card.json'])('is found from %s', async (path) => {
    expect(await call(a2a(agent.url + path), text('just say'))).toEqual(
      completedWith(text('said')),
    );
  });

  test('is not taken for another agent on its host', async () => {
    expect((await call(a2a(`${agent.url}/other`))).outcome).toBe('unavailable');
    expect(agent.messages).toEqual([]);
  });

  test.each([
    ['completed', completedWith(text('words of completed'))],
    ['rejected', { outcome: 'rejected', reason: 'words of rejected' }],
    ['failed', { outcome: 'failed', reason: 'The skill failed.' }],
    [
      'input-required',
      { outcome: 'completed', question: { parts: text('words of input-required') } },
    ],
    ['auth-required', { outcome: 'failed', reason: expect.stringContaining('more input') }],
  ])('ends a task as %s, polled or streamed', async (state, expected) => {
    const skill = a2a(agent.url);
    expect(await call(skill, text(state))).toMatchObject(expected);
    expect(await stream(skill, text(state)).result).toMatchObject(expected);
  });

  test('gives every message an id of its own, whatever ids its owners choose', async () => {
    const skill = a2a(agent.url);
    const owners = [{}, {}, { subject: 'user-18' }, { account: { id: 'other', plan: null } }];
    for (const owner of owners) await call(skill, text('just say'), owner);
    expect(new Set(agent.messages.map(({ messageId }) => messageId)).size).toBe(4);
  });

  test('streams its pieces as it makes them', async () => {
    let proceed;
    agent.gate = new Promise((resolve) => (proceed = resolve));
    const { result, pieces } = stream(a2a(agent.url), text('count'));
    await eventually(() => pieces.length === 1);
    proceed();
    expect(await result).toEqual({ outcome: 'completed', artifacts: [] });
    expect(pieces).toEqual([text('one '), text('two')]);
  });

  test('is polled for long work if it cannot stream', async () => {
    const plain = forThisTest(await startAgent(version, { streaming: false }));
    const { result, pieces } = stream(a2a(plain.url), text('hello'));
    expect([await result, pieces]).toEqual([answerOf(text('hello')), []]);
  });

  const isPolled = () => agent.requests.some(({ body }) => /get/i.test(body?.method));

  test.each(['polled', 'streamed'])('is sent a cancel when a %s call is stopped', async (how) => {
    const skill = a2a(agent.url);
    const run =
      how === 'polled' ? skill.run(requestWith(text('hang'))) : stream(skill, text('hang'));
    // Either shows that the gateway knows which task to cancel.
    await eventually(() => isPolled() || run.pieces?.length > 0);
    run.stop();
    expect([(await run.result).outcome, skill.inFlight]).toEqual(['failed', 0]);
    await eventually(() => agent.canceled.includes(agent.messages[0].taskId));
  });

  test('is sent a cancel at the timeout', async () => {
    const timeOut = holdTimers(45_000);
    const result = call(a2a(agent.url, { timeout: '45s' }), text('hang'));
    await eventually(isPolled);
    timeOut();
    expect((await result).reason).toContain('in time');
    await eventually(() => agent.canceled.length === 1);
  });
});

test('an agent that comes back in another version is picked up again', async () => {
  const before = forThisTest(await startAgent('0.3', { port: await freePort() }));
  const skill = a2a(before.url);
  expect((await call(skill)).outcome).toBe('completed');
  await before.close();
  await call(skill);
  forThisTest(await startAgent('1.0', { port: before.port }));
  expect((await call(skill)).outcome).toBe('completed');
});
