import zlib from 'node:zlib';
import { eventually, sleep } from '../../support/servers.js';
import { call, completedWith, data, skillAnswering, stream, text } from '../harness.js';
import { CARDS, rpcResult, scriptedAgent, scriptedMcpServer } from '../scripted-rpc.js';

const JSON_TYPE = { 'content-type': 'application/json' };
const GZIP = { 'content-encoding': 'gzip' };
const EVENTS = { 'content-type': 'text/event-stream' };

async function resultOf(status, headers, body, settings?) {
  const route = (_call, response) => response.writeHead(status, headers).end(body);
  return call((await skillAnswering(route, settings)).skill);
}

/** Each protocol's service, which hands `send` the response and its whole answer as JSON text. */
const SERVICES = {
  http: (send, settings?) =>
    skillAnswering(
      (_call, response) => send(response, JSON.stringify({ parts: text('€é') })),
      settings,
    ),
  a2a: (send, settings?) => {
    const message = { kind: 'message', role: 'agent', messageId: 'm', parts: text('€é') };
    const script = (request, response) => send(response, rpcResult(request, message));
    return scriptedAgent(CARDS['0.3'], script, settings);
  },
  mcp: (send, settings?) => {
    const result = { content: [{ type: 'text', text: '€é' }] };
    return scriptedMcpServer(
      (request, response) => send(response, rpcResult(request, result)),
      settings,
    );
  },
};

async function streamedText(skill) {
  const run = stream(skill);
  const { outcome, artifacts = [] } = await run.result;
  const parts = [...run.pieces.flat(), ...artifacts.flatMap((artifact) => artifact.parts)];
  return [outcome, parts.map((part) => part.text).join('')];
}

describe.each(Object.entries(SERVICES))('over %s', (_protocol, start) => {
  const windows1252 = (json) => Buffer.from(json.replace('€', '\x80'), 'latin1');

  test('a reply and a stream are decoded as their headers say', async () => {
    for (const type of ['application/json', 'text/event-stream']) {
      const { skill } = await start((response, json) => {
        response.writeHead(200, { ...GZIP, 'content-type': `${type}; charset=windows-1252` });
        response.end(
          zlib.gzipSync(windows1252(type.includes('json') ? json : `data: ${json}\n\n`)),
        );
      });
      expect(await streamedText(skill)).toEqual(['completed', '€é']);
    }
  });

  test('named heartbeats are skipped, and a named answer is not', async () => {
    const { skill } = await start((response, json) => {
      response.writeHead(200, EVENTS);
      response.write('event: ping\ndata: 2027-01-01 08:00\n\nevent: heartbeat\ndata: {}\n\n');
      response.write('event: tick\ndata: {"type":"ping"}\n\nevent: keep-alive\n\n');
      response.end(`event: answer\ndata: ${json}\n\nevent: done\ndata: [DONE]\n\n`);
    });
    expect(await streamedText(skill)).toEqual(['completed', '€é']);
  });

  test('an event named error fails the call', async () => {
    const { skill } = await start((response, json) => {
      response.writeHead(200, EVENTS).end(`event: error\ndata: broke\n\ndata: ${json}\n\n`);
    });
    expect(await streamedText(skill)).toEqual(['failed', '']);
  });

  test('a busy service says for how long', async () => {
    const { skill } = await start((response) =>
      response.writeHead(429, { 'retry-after': '30' }).end(),
    );
    expect(await call(skill)).toMatchObject({
      outcome: 'failed',
      reason: "The skill's service is busy. Try again in 30 seconds.",
    });
  });
});

describe('a Content-Encoding', () => {
  const BODY = '{"a":"é"}';

  test.each([
    ['gzip', zlib.gzipSync(BODY)],
    ['X-GZIP', zlib.gzipSync(BODY)],
    ['gzip', Buffer.concat([zlib.gzipSync(BODY), Buffer.alloc(4)])],
    ['deflate', zlib.deflateSync(BODY)],
    ['deflate', zlib.deflateRawSync(BODY)],
    ['br', zlib.brotliCompressSync(BODY)],
    ['gzip, br', zlib.brotliCompressSync(zlib.gzipSync(BODY))],
    ['identity', BODY],
    ['UTF-8', BODY],
  ])('of %s is read', async (coding, body) => {
    const result = await resultOf(200, { ...JSON_TYPE, 'content-encoding': coding }, body);
    expect(result).toEqual(completedWith(data({ a: 'é' })));
  });

  test('with no body is an empty answer', async () => {
    expect(await resultOf(200, GZIP, '')).toEqual(completedWith(text('')));
  });

  test.each([
    ['compress', BODY, 'Content-Encoding is compress, which cannot be read'],
    ['private', BODY, 'Content-Encoding is unknown'],
    ['gzip', BODY, 'not compressed as its Content-Encoding says'],
    ['gzip', zlib.gzipSync(BODY).subarray(0, -10), 'not compressed as'],
    ['gzip, br', zlib.gzipSync(BODY), 'not compressed as'],
    ['gzip,gzip,gzip,gzip', BODY, 'over 3 times'],
  ])(
    'of %s that cannot be read fails, but a refusal keeps its status',
    async (coding, body, why) => {
      const headers = { 'content-encoding': coding };
      const detail = expect.stringContaining(why);
      expect(await resultOf(200, headers, body)).toMatchObject({ outcome: 'failed', detail });
      expect(await resultOf(400, headers, body)).toMatchObject({ outcome: 'rejected' });
    },
  );

  test('counts towards replyBytes once it is undone', async () => {
    const ofSize = (size, level?) =>
      resultOf(200, GZIP, zlib.gzipSync('x'.repeat(size), { level }), { replyBytes: 2000 });
    expect((await ofSize(2000, 0)).outcome).toBe('completed');
    expect((await ofSize(2001)).reason).toBe("The skill's reply is too large.");
  });

  test('is undone only as far as there is room', async () => {
    const large = 'x'.repeat(900_000);
    const { skill } = await skillAnswering((_call, response) => {
      response.writeHead(200, { ...GZIP, connection: 'close' }).end(zlib.gzipSync(large));
    });
    let open;
    let closed = new Promise((resolve) => (open = resolve));
    const asked = [];
    const memory = {
      receive(bytes) {
        asked.push(bytes);
        return bytes > 20_000 ? closed : undefined;
      },
      read: (bytes) => void asked.push(bytes),
    };
    const result = call(skill, undefined, { memory });
    await eventually(() => asked.at(-1) > 20_000);
    await sleep(50);
    const before = asked.length;
    closed = undefined;
    open();
    expect(await result).toEqual(completedWith(text(large)));
    expect(asked[before]).toBeLessThan(100_000);
    expect(asked.at(-1)).toBe(large.length);
  });

  test('does not hold a stream back', async () => {
    const gzip = zlib.createGzip({ flush: zlib.constants.Z_SYNC_FLUSH });
    const { skill } = await skillAnswering((_call, response) => {
      gzip.pipe(response.writeHead(200, { ...GZIP, ...EVENTS }));
    });
    const { result, pieces } = stream(skill);
    gzip.write(`data: ${JSON.stringify({ parts: text('one') })}\n\n`);
    await eventually(() => pieces.length === 1);
    gzip.end();
    expect((await result).outcome).toBe('completed');
  });
});

test.each([
  ['windows-1252', '80 93 e9 94', '€“é”'],
  ['ISO-8859-15', 'a4', '€'],
  ['windows-1251', 'cc e8 f0', 'Мир'],
  ['Shift_JIS', '95 bd 98 61', '平和'],
  ['GBK', 'ba cd c6 bd', '和平'],
  ['UTF-16BE', '00 e9', 'é'],
  ['utf-16', 'fe ff 00 e9', 'é'],
  ['utf8', 'c3 a9', 'é'],
])('the charset %s is read', async (charset, hex, expected) => {
  const headers = { 'content-type': `text/plain; charset=${charset}` };
  const result = await resultOf(200, headers, Buffer.from(hex.replaceAll(' ', ''), 'hex'));
  expect(result).toEqual(completedWith(text(expected)));
});

test.each([
  [{ 'retry-after': '1' }, 'in 1 second'],
  [
    { date: 'Fri, 01 Jan 2021 08:00:00 GMT', 'retry-after': 'Fri, 01 Jan 2021 08:02:00 GMT' },
    'in 120 seconds',
  ],
  [{ 'retry-after': 'later 1' }, 'shortly'],
  [{}, 'shortly'],
])('503 with %j says to try again %s', async (headers, when) => {
  expect(await resultOf(503, headers, 'at db.internal')).toMatchObject({
    outcome: 'failed',
    reason: `The skill's service is busy. Try again ${when}.`,
    detail: 'HTTP 503',
  });
});

const NO_REASON = 'The skill rejected the input.';

test.each([
  [{ error: { message: 'First' }, detail: 'Second' }, 'First'],
  [{ title: 'Unprocessable', detail: 'No such day' }, 'No such day'],
  [{ type: 'about:blank', title: 'No such day' }, 'No such day'],
  [{ error: 'Bad Request', message: 'No such day' }, 'No such day'],
  [{ error: 'invalid_request', error_description: 'No such day' }, 'No such day'],
  [{ detail: [{}], message: ' ', error: 'No such day' }, 'No such day'],
  [{ detail: 'x'.repeat(1001) }, `${'x'.repeat(999)}…`],
  [{ detail: { message: 'No such day' } }, 'No such day'],
  [{ errors: [{ message: 'No day' }, { message: 'No year' }] }, 'No day; No year'],
  [
    { detail: [{ loc: ['body', 'days', 0], msg: 'Field required', input: {} }] },
    'body.days.0: Field required',
  ],
  [
    { message: ['day must be a date', 'year is empty'], error: 'Bad Request' },
    'Bad Request: day must be a date; year is empty',
  ],
  [{ title: 'Invalid', errors: { Day: ['Too late', 'Odd'] } }, 'Invalid: Day: Too late; Odd'],
  [
    { title: 'Invalid', 'invalid-params': [{ name: 'day', reason: 'Too late' }] },
    'Invalid: day: Too late',
  ],
  [
    { message: 'Validation Failed', errors: [{ field: 'day', code: 'missing' }] },
    'Validation Failed: day: missing',
  ],
  [{ day: ['This field is required.'] }, 'day: This field is required.'],
  [['No such day'], 'No such day'],
  ['"No such day"', 'No such day'],
  ['The day must be < 32\n', 'The day must be < 32'],
  ['<Error><Trace>at /srv/app.js</Trace></Error>', NO_REASON],
  [{ stack: 'at /srv/app.js' }, NO_REASON],
  ['', NO_REASON],
])('rejection %# has its reason', async (body, reason) => {
  const written = typeof body === 'string' ? body : JSON.stringify(body);
  for (const protocol of ['rest', 'http']) {
    const result = await resultOf(422, {}, written, { protocol });
    expect(result).toMatchObject({ outcome: 'rejected', reason });
  }
});
