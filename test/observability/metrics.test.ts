import { readFileSync } from 'node:fs';
import { randomUUID } from 'node:crypto';
import { parse } from 'yaml';
import { newSecret } from '../events/receiver.js';
import { describeOnPostgres } from '../support/databases.js';
import { Gateway, messageTo, newCaller } from '../support/gateway.js';
import { answer, startSkill } from '../support/mock-skill.js';
import { eventually, freePort, inParallel } from '../support/servers.js';
import { scrape } from './scrape.js';

describeOnPostgres('/metrics', (postgres) => {
  let gateway, skill;
  const held = [];
  const sum = async (...selector) => (await scrape(gateway)).sum(...selector);

  beforeAll(async () => {
    skill = await startSkill({
      hold: (_call, response) => held.push(response),
      flood(_call, response) {
        response.writeHead(200, { 'content-type': 'text/event-stream' });
        const event = (text) => `data: ${JSON.stringify({ parts: [{ kind: 'text', text }] })}\n\n`;
        response.write(event('so far'));
        response.end(event('x'.repeat(10_000)).repeat(1000));
      },
    });
    const skills = {
      echo: { url: `${skill.url}/echo` },
      counted: { url: `${skill.url}/echo`, pool: 'scarce' },
      refusing: { url: `${skill.url}/status/422` },
      broken: { url: `${skill.url}/status/500` },
      flooding: { url: `${skill.url}/flood`, background: true },
      slow: { url: `${skill.url}/slow/300` },
      held: { url: `${skill.url}/hold`, maxInFlight: 5 },
      absent: { url: `http://127.0.0.1:${await freePort()}/` },
    };
    const plans = { free: {}, pro: { default: 'unlimited', scarce: '3/hour' } };
    const webhooks = [{ url: `${skill.url}/echo`, secret: newSecret(), events: 'change' }];
    gateway = await Gateway.start({ plans, skills, webhooks }, await postgres.env());
  });

  afterAll(async () => {
    await gateway?.destroy();
    await skill?.close();
  });

  test('is on the admin listener alone, and needs no token', async () => {
    const { response } = await scrape(gateway);
    expect(response.status).toBe(200);
    expect(response.headers.get('content-type')).toMatch(/^text\/plain; version=0\.0\.4/);
    expect((await gateway.get('/metrics')).status).toBe(404);
  });

  test('counts each call once, by skill, plan, protocol and outcome', async () => {
    const caller = await newCaller('pro');
    const repeated = messageTo('counted');
    await inParallel(3, () => gateway.rpc(caller, 'message/send', repeated));
    const toolCall = { name: 'counted', arguments: { text: 'hello' } };
    const headers = { accept: 'application/json, text/event-stream' };
    await gateway.rpc(caller, 'tools/call', toolCall, { path: '/mcp', headers });
    await inParallel(5, () => gateway.send(caller, 'counted'));
    await gateway.send(await newCaller('free'), 'counted');
    await gateway.send(caller, 'refusing');
    await gateway.send(caller, 'broken');

    const { samples, sum } = await scrape(gateway);
    const counts = samples
      .filter(({ name, value }) => name === 'ostiary_calls_total' && value > 0)
      .map(({ labels, value }) => `${Object.values(labels).join(' ')} ${value}`);
    expect(counts.sort()).toEqual([
      'broken pro a2a-0.3 failed 1',
      'counted free a2a-0.3 plan_required 1',
      'counted pro a2a-0.3 completed 2',
      'counted pro a2a-0.3 rate_limited 4',
      'counted pro mcp completed 1',
      'refusing pro a2a-0.3 rejected 1',
    ]);
    expect(sum('ostiary_errors_total', { kind: 'rateLimited' })).toBe(4);
    expect(sum('ostiary_gateway_seconds_count')).toBe(5);
    expect(sum('ostiary_batch_rows_sum', { step: 'settle' })).toBe(5);
    expect(sum('ostiary_batch_rows_sum', { step: 'admit' })).toBe(12);
  });

  test('keeps the time in the skill apart from the time in the gateway', async () => {
    const caller = await newCaller('pro');
    const before = await sum('ostiary_gateway_seconds_sum');
    const startedAt = performance.now();
    await gateway.send(caller, 'slow');
    const after = await scrape(gateway);
    const elapsed = (performance.now() - startedAt) / 1000;

    const inSkill = after.sum('ostiary_skill_seconds_sum', { skill: 'slow' });
    const inGateway = after.sum('ostiary_gateway_seconds_sum') - before;
    expect(inSkill).toBeGreaterThan(0.29);
    expect(inGateway).toBeGreaterThan(0);
    expect(inSkill + inGateway).toBeLessThan(elapsed);
  });

  test('shows the calls in flight', async () => {
    const caller = await newCaller('pro');
    const replies = inParallel(3, () => gateway.send(caller, 'held'));
    await eventually(() => held.length === 3);
    const busy = await scrape(gateway);
    expect(busy.sum('ostiary_skill_in_flight', { skill: 'held' })).toBe(3);
    expect(busy.sum('ostiary_skill_max_in_flight', { skill: 'held' })).toBe(5);
    expect(busy.sum('ostiary_open_requests')).toBe(3);

    for (const response of held) answer(response, {});
    await replies;
    expect(await sum('ostiary_skill_in_flight')).toBe(0);
  });

  test('shows an open circuit', async () => {
    const caller = await newCaller('pro');
    await eventually(async () => {
      await gateway.send(caller, 'absent');
      return sum('ostiary_skill_circuit_open', { skill: 'absent' });
    });
    expect(await sum('ostiary_skill_circuit_open', { skill: 'echo' })).toBe(0);
  });

  test('shows the age of the oldest task, and the retention to compare it with', async () => {
    const { sum } = await scrape(gateway);
    expect(sum('ostiary_oldest_task_seconds')).toBeGreaterThan(0.29);
    expect(sum('ostiary_oldest_task_seconds')).toBeLessThan(process.uptime());
    expect(sum('ostiary_task_retention_seconds')).toBe(86_400);
  });

  test('nothing that a caller chooses becomes a label', async () => {
    const chosen = () => `chosen-${randomUUID()}`;
    async function callWithNewNames() {
      const caller = await newCaller('pro', { account: chosen(), subject: chosen() });
      await gateway.send(caller, 'echo', { contextId: chosen() });
      await gateway.send(caller, chosen());
      await gateway.rpc(caller, chosen(), {});
      await gateway.send(await newCaller(chosen()), 'echo');
      await gateway.send({ token: chosen() }, 'echo');
      await gateway.get(`/${chosen()}`);
    }
    const series = ({ samples }) => samples.filter(({ name }) => name.startsWith('ostiary_'));

    await callWithNewNames();
    const before = await scrape(gateway);
    await inParallel(10, callWithNewNames);
    const after = await scrape(gateway);
    expect(series(after)).toHaveLength(series(before).length);
    expect(after.text).not.toContain('chosen');
  });

  test('serves every series that the example alerts select', async () => {
    await gateway.send(await newCaller('pro'), 'flooding');
    await eventually(() => sum('ostiary_calls_total', { outcome: 'cut_short' }));
    const { rules } = parse(readFileSync('deploy/alerts.yml', 'utf8')).groups[0];
    const expressions = rules.map(({ expr }) => expr).join('\n');
    const selectors = [...expressions.matchAll(/(ostiary_\w+)(?:\{(\w+)[=!~]+"(.*?)"\})?/g)];
    const scraped = await scrape(gateway);

    const missing = selectors.filter(([, name, label, values]) =>
      label
        ? values.split('|').some((value) => scraped.sum(name, { [label]: value }) === undefined)
        : scraped.sum(name) === undefined,
    );
    expect(selectors.length).toBeGreaterThan(5);
    expect(missing.map(([selector]) => selector)).toEqual([]);
  });

  test('the manual lists exactly the metrics that are served', async () => {
    const namesIn = (text, pattern) => [...text.matchAll(pattern)].map(([, name]) => name).sort();
    const manual = readFileSync('docs/reference/monitoring.md', 'utf8');
    const { text } = await scrape(gateway);
    expect(namesIn(manual, /^\| `(ostiary_\w+)`/gm)).toEqual(
      namesIn(text, /^# TYPE (ostiary_\w+)/gm),
    );
  });

  test.each([
    ['stopped', () => postgres.stop(), () => postgres.restart()],
    ['silent', () => postgres.freeze(), () => postgres.thaw()],
  ])('is still served while the database is %s', async (_state, fail, recover) => {
    const before = await eventually(async () => {
      const scraped = await scrape(gateway);
      return scraped.sum('ostiary_database_up') === 1 && scraped;
    });
    await fail();
    const during = await scrape(gateway).finally(recover);

    expect(during.response.status).toBe(200);
    expect(during.sum('ostiary_database_up')).toBe(0);
    expect(during.sum('ostiary_oldest_task_seconds')).toBeNaN();
    expect(during.sum('ostiary_calls_total')).toBe(before.sum('ostiary_calls_total'));
    await eventually(() => sum('ostiary_database_up'));
  });
});
