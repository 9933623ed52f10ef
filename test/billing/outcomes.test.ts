import {
  billed,
  data,
  holdTimers,
  openEvents,
  requestWith,
  skillAnswering,
  stopClock,
  stream,
  text,
} from '../skills/harness.js';
import { answer } from '../support/mock-skill.js';
import { eventually } from '../support/servers.js';
import { eventText } from '../support/upstreams/model-replies.js';

const FREE = { billable: false, charge: { cost: 0 } };
const PAID = { billable: true, charge: { cost: 2000 } };

async function billOf(status, type, body, settings = {}) {
  const { skill } = await skillAnswering(
    (_call, response) => response.writeHead(status, { 'content-type': type }).end(body),
    { protocol: 'rest', cost: '0.002', ...settings },
  );
  return billed(skill.run(requestWith(data({}))));
}

describe('a stream that meets a limit', () => {
  /** Starts a call, and gives the means to send events to it and to end its time. */
  async function started(reading: 'pieces' | 'progress' | 'nothing') {
    const timeOut = holdTimers(45_000);
    let send;
    const route = (_call, response) => (send = openEvents(response));
    const settings = { cost: '0.002', timeout: '45s', replyBytes: 2000 };
    const { skill } = await skillAnswering(route, settings);
    const seen = [];
    const note = (each) => seen.push(each);
    stopClock();
    const request = requestWith(text('go'), reading === 'progress' ? { onProgress: note } : {});
    const run = skill.run(request, reading === 'pieces' ? note : undefined);
    await eventually(() => send);
    const show = async (event) => {
      const before = seen.length;
      send(event);
      await eventually(() => seen.length > before);
    };
    return { run, send, show, timeOut };
  }

  describe.each(['pieces', 'progress'] as const)('and whose caller reads its %s', (reading) => {
    test.each([
      [23, 'cut_short', PAID],
      [22, 'failed', FREE],
    ])('last sent at %i of 45 seconds, is %s', async (seconds, outcome, bill) => {
      const { run, show, timeOut } = await started(reading);
      stopClock(seconds);
      await show({ parts: text('output') });
      stopClock(20);
      await show({ parts: text('') });
      timeOut();
      expect(await billed(run)).toMatchObject({ outcome, ...bill });
    });

    test('is cut short by replyBytes', async () => {
      const { run, show, send } = await started(reading);
      await show({ parts: text('output') });
      send({ parts: text('a'.repeat(3000)) });
      expect(await billed(run)).toMatchObject({ outcome: 'cut_short', ...PAID });
    });
  });

  test('is free if its caller can read none of it', async () => {
    const { run, send } = await started('nothing');
    send({ parts: text('output') });
    send({ parts: text('a'.repeat(3000)) });
    expect(await billed(run)).toMatchObject({ outcome: 'failed', ...FREE });
  });
});

describe('a cancel', () => {
  test('is billable only once the call has reached its service', async () => {
    const { skill, service } = await skillAnswering(() => {}, { cost: '0.002' });
    const { run } = stream(skill);
    expect(run.bill('canceled')).toMatchObject(FREE);
    await eventually(() => service.calls.length === 1);
    expect(run.bill('canceled')).toMatchObject(PAID);
    run.stop();
    expect(run.bill('canceled')).toMatchObject(PAID);
  });

  test('that comes just after a failure is free', async () => {
    const route = (_call, response) => answer(response, {}, 500);
    const { run } = stream((await skillAnswering(route, { cost: '0.002' })).skill);
    await run.result;
    expect(run.bill('canceled')).toMatchObject(FREE);
  });
});

const NO_CREDIT = { error: { message: 'Your credit balance is too low' } };
const perPage = { max: '1', base: '0.001', per: { pages: '0.001' } };

test.each([
  ['is free', NO_CREDIT, {}, FREE],
  ['is free if it reports nothing', NO_CREDIT, { cost: perPage }, FREE],
  ['pays for what it reports', { ...NO_CREDIT, pages: 1 }, { cost: perPage }, PAID],
  ['is paid for with billRejections', NO_CREDIT, { billRejections: 'true' }, PAID],
])('a rejection %s', async (_what, body, settings, bill) => {
  const result = await billOf(400, 'application/json', JSON.stringify(body), settings);
  expect(result).toMatchObject({ outcome: 'rejected', ...bill });
});

test.each([
  [404, 'text/html', '<html>\r\n<head><title>404 Not Found</title></head></html>'],
  [413, 'text/html', '<h1>Request Entity Too Large</h1>'],
  [400, 'text/plain', '<!DOCTYPE html><p>Bad Request</p>'],
  [404, 'text/plain', '404 page not found\n'],
  [404, 'application/json', '{"message":"Cannot POST /v1/chat","statusCode":404}'],
])("a server's own %i page in %s is a failure", async (status, type, body) => {
  const result = await billOf(status, type, body, { billRejections: 'true' });
  expect(result).toMatchObject({ outcome: 'failed', ...FREE });
});

const [SSE, LINES, LIST] = ['text/event-stream', 'application/x-ndjson', 'application/json'];
const events = (...list) => list.map(eventText).join('');
const PIECE = [null, { choices: [{ delta: { content: 'A' } }], error: null }];
const ERROR = { error: { code: 503, message: 'Overloaded', status: 'UNAVAILABLE' } };
const FAILED = { type: 'response.failed', response: ERROR };

test.each([
  ['a named event', SSE, events(PIECE, ['error', 'Overloaded'])],
  ['a chunk', SSE, events(PIECE, [null, ERROR])],
  ['a chunk before [DONE]', SSE, events(PIECE, [null, ERROR], [null, '[DONE]'])],
  ['an event with no blank line', SSE, events(PIECE, [null, ERROR]).trimEnd()],
  ['a failed response', SSE, events(PIECE, [null, FAILED])],
  ['bare JSON', SSE, events(PIECE) + JSON.stringify(ERROR, null, 2)],
  ["a list's last item", LIST, JSON.stringify([{ candidates: [] }, ERROR])],
  ['a line', LINES, '{"response":"A","done":false}\n{"error":"Overloaded"}\n'],
])('a stream that ends with an error in %s has failed', async (_where, type, body) => {
  const result = await billOf(200, type, body);
  expect(result).toMatchObject({ outcome: 'failed', reason: 'The skill failed.', ...FREE });
  expect(result.cause).toContain('Overloaded');
});

test.each([
  ['goes on after an error', SSE, events(['error', 'Retrying'], PIECE)],
  ['lists results', LIST, '[{"id":1},{"error":"No such id"}]'],
  ['exports a log', LINES, '{"level":"warn","error":"Disk full"}\n'],
])('a reply that %s has completed', async (_what, type, body) => {
  expect(await billOf(200, type, body)).toMatchObject({ outcome: 'completed', ...PAID });
});
