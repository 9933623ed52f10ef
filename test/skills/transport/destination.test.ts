import fc from 'fast-check';
import { skillSchema } from '../../../src/catalog/file/skill-schema.js';
import {
  gatewayDestination,
  destinationMaker,
} from '../../../src/upstreams/transport/destination.js';
import { listen } from '../../support/servers.js';
import { PROTOCOLS, startProxied } from '../../support/upstreams/proxy.js';
import {
  call,
  data,
  forThisTest,
  openEvents,
  requestWith,
  skillAnswering,
  skillAt,
  stream,
  text,
} from '../harness.js';

const ODD = { account: { id: 'a/b é?', plan: 'pro' }, subject: 'auth0|50% x\r\n', client: null };

describe.each(PROTOCOLS)('a service of %s', (protocol) => {
  async function start(prefix, query, settings?) {
    const service = forThisTest(await startProxied(protocol));
    const url = `${service.url}/at/${prefix}${service.path}${query}`;
    return { service, skill: skillAt(url, { ...service.keys, ...settings }) };
  }

  test('is told who calls, and for which task, in every request', async () => {
    const headers = {
      who: '{caller.subject} on {caller.plan}',
      via: '{caller.client}',
      task: '{task.id}',
    };
    const { service, skill } = await start('{caller.account}', '?task={task.id}', { headers });
    for (const taskId of ['first', 'second']) {
      expect((await call(skill, undefined, { ...ODD, taskId })).outcome).toBe('completed');
      const requests = service.requests.splice(0);
      expect(requests.length).toBeGreaterThan(0);
      for (const { url, headers } of requests) {
        expect(url).toMatch(new RegExp(`^/at/a%2Fb%20%C3%A9%3F/.*\\?task=${taskId}$`));
        expect(headers).toMatchObject({
          who: 'auth0|50%25%20x%0D%0A on pro',
          via: '',
          task: taskId,
        });
      }
    }
  });

  test('is set up anew for each caller that it can tell apart', async () => {
    const { service, skill } = await start('all', '', { headers: { via: '{caller.client}' } });
    for (const client of ['one', 'two']) {
      await call(skill, undefined, { client });
      const requests = service.requests.splice(0);
      expect(new Set(requests.map(({ headers }) => headers.via))).toEqual(new Set([client]));
      const [first] = requests;
      if (protocol === 'a2a') expect(first.url).toContain('agent-card.json');
      if (protocol.endsWith('mcp')) expect(requests.length).toBeGreaterThan(1);
      expect(first.headers['mcp-session-id']).toBeUndefined();
    }
  });

  test.each(['..', '.', null, '\ud800'])('is not called with %j as a segment', async (client) => {
    const { service, skill } = await start('{caller.client}', '');
    const reason = expect.stringContaining('caller.client is');
    expect(await call(skill, undefined, { client })).toMatchObject({
      outcome: 'unavailable',
      reason,
    });
    expect([service.requests, skill.inFlight]).toEqual([[], 0]);
  });

  test('has its replyHeaders passed on, and no others', async () => {
    const { service, skill } = await start('all', '', { replyHeaders: ['ETag', 'Link', 'Absent'] });
    service.intercept = (_request, response) => {
      response.setHeader('Link', ['</1>', '</2>']).setHeader('Set-Cookie', 'a=b');
      response.setHeader('ETag', '"7"');
    };
    const [{ parts }] = (await call(skill)).artifacts;
    expect(parts[0].metadata['ostiary/headers']).toEqual({
      etag: expect.any(String),
      link: '</1>, </2>',
    });
  });
});

test("a stream's first piece has the replyHeaders", async () => {
  const route = (_call, response) => {
    const send = openEvents(response.setHeader('ETag', '"7"'));
    for (const piece of ['a', 'b']) send({ parts: text(piece) });
    response.end();
  };
  const { skill } = await skillAnswering(route, { background: 'true', replyHeaders: 'etag' });
  const { result, pieces } = stream(skill);
  await result;
  const metadata = { 'ostiary/headers': { etag: '"7"' } };
  expect(pieces).toEqual([[{ kind: 'text', text: 'a', metadata }], text('b')]);
});

describe('no argument of a REST skill', () => {
  async function requestFor(fields) {
    const service = forThisTest(await startProxied('rest'));
    const url = `${service.url}/at/{caller.account}/{id}?by={caller.subject}`;
    const skill = skillAt(url, { protocol: 'rest', method: 'GET' });
    skill.checkInput(data(fields), 'acme');
    await call(skill, data(fields));
    return service.requests[0].url;
  }

  test('sets a placeholder, or is taken for one', async () => {
    const url = await requestFor({ id: '{task.id}', 'caller.account': 'other' });
    expect(url).toBe('/at/acme/%7Btask.id%7D?by=user-17&caller.account=other');
  });

  test('adds a second value to its parameter', async () => {
    await expect(requestFor({ id: 1, by: 'other' })).rejects.toThrow('sets this parameter itself');
  });
});

test('any identity arrives whole, and stays in its place', () => {
  const destinationFor = destinationMaker({
    url: 'http://service.test/of/x{caller.subject}/end?by={caller.subject}&last=1',
    headers: { by: '{caller.subject}' },
  });
  const piece = fc.constantFrom(
    '..',
    '/',
    '\\',
    '%2e',
    '?',
    '#',
    '&',
    '+',
    '$&',
    '{task.id}',
    '\n',
  );
  const subjects = fc
    .array(fc.oneof(piece, fc.string({ unit: 'binary' })))
    .map((all) => all.join(''));
  const check = (subject) => {
    const { url, headers } = destinationFor(requestWith(undefined, { subject }));
    expect(url.pathname.split('/').map(decodeURIComponent)).toEqual([
      '',
      'of',
      `x${subject}`,
      'end',
    ]);
    expect([...url.searchParams.values()]).toEqual([subject, '1']);
    expect(headers.by).toMatch(/^[!-~]*$/);
    expect(decodeURIComponent(headers.by)).toBe(subject);
  };
  fc.assert(fc.property(subjects, check), { seed: 14, numRuns: 300 });
});

test('the gateway asks for itself without the headers that need a caller', () => {
  const { url, headers } = gatewayDestination({
    url: 'http://service.test/{caller.account}/mcp',
    headers: { key: 'k', by: 'user {caller.subject}' },
  });
  expect([url.pathname, headers]).toEqual(['/ostiary/mcp', { key: 'k' }]);
});

test.each([
  [{ headers: { by: '{caller.email}' } }, 'unknown placeholder {caller.email}'],
  [{ headers: { by: '{task.name}' } }, 'unknown placeholder {task.name}'],
  [{ headers: { by: '{{caller.account}}' } }, 'unknown placeholder {{caller.account}}'],
  [{ url: 'http://service.test/{Caller.Account}', protocol: 'rest' }, 'unknown placeholder'],
  [{ url: 'http://service.test/?id={caller.id}' }, 'unknown placeholder {caller.id}'],
  [{ url: 'http://{caller.account}.test/' }, 'in the path only'],
])('%j is refused', (keys, problem) => {
  const { error } = skillSchema.safeParse({ url: 'http://service.test/', ...keys });
  expect(error.issues[0].message).toContain(problem);
});

test('a rejection that quotes a credential does not show it', async () => {
  const route = ({ headers }, response) =>
    response.writeHead(400, { 'content-type': 'text/plain' }).end(`Bad ${headers.authorization}`);
  const { skill } = await skillAnswering(route, { headers: { Authorization: 'Token 0123456789' } });
  expect(await call(skill)).toMatchObject({ outcome: 'rejected', reason: 'Bad Token [hidden]' });
});

test('a 404 that quotes the URL shows no key of its path or query, wherever it is cut', async () => {
  const [inPath, inQuery] = ['Z'.repeat(20), 'QQQQ%2BQQQQ'];
  const service = forThisTest(
    await listen(({ url }, response) => {
      response.writeHead(404).end(`No ${url} or ${decodeURIComponent(url)}`);
    }),
  );
  const url = `${service.url}/${inPath}/books/{id}?v=2&code=${inQuery}`;
  const skill = skillAt(url, { protocol: 'rest', method: 'GET' });
  const reasonFor = async (id) => (await call(skill, data({ id }))).reason;
  const shown = '/[hidden]/books/7?v=2&code=[hidden]';
  expect(await reasonFor(7)).toBe(`No ${shown} or ${shown}`);
  for (let length = 920; length < 970; length += 3) {
    expect(await reasonFor('x'.repeat(length))).toMatch(/^No \/\[hidden\]\/books\/x[^QZ]*…$/);
  }
});
