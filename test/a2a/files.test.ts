import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { Gateway, newCaller, newOperator } from '../support/gateway.js';
import { answer, startSkill } from '../support/mock-skill.js';
import { listen } from '../support/servers.js';

const binary = { type: 'string', format: 'binary' };
const taking = (operationId, type, schema) => ({
  post: { operationId, requestBody: { required: true, content: { [type]: { schema } } } },
});
const form = (operationId, properties) =>
  taking(operationId, 'multipart/form-data', { type: 'object', properties });
const DOCUMENT = {
  openapi: '3.0.3',
  paths: {
    '/bytes': taking('bytes', 'image/png', binary),
    '/csv': taking('csv', 'text/csv', { type: 'string' }),
    '/many': form('many', { scans: { type: 'array', items: binary }, note: { type: 'string' } }),
    '/two': form('two', { front: binary, back: binary }),
  },
};

const LIMIT = 40_000;
const BYTES = Buffer.from('hidden words \xfb\xff', 'latin1');
const scan = { name: 'Relevé.html', mimeType: 'text/html', bytes: BYTES.toString('base64') };
const filePart = (file = scan, metadata?) => ({
  kind: 'file',
  file,
  ...(metadata && { metadata }),
});

let gateway, skill, store, auditor;

beforeAll(async () => {
  skill = await startSkill({
    ask: ({ body: { history, message } }, response) =>
      answer(response, history ? message : { state: 'input-required', parts: [filePart()] }),
    huge: (_call, response) =>
      response.writeHead(200, { 'content-type': 'application/pdf' }).end(Buffer.alloc(LIMIT + 1)),
  });
  // Answers with the body that it got, as a file.
  store = await listen(async (request, response) => {
    const body = await buffer(request);
    response.writeHead(200, { 'content-type': 'application/octet-stream' }).end(body);
  });
  gateway = await Gateway.create({
    plans: { pro: { default: 'unlimited' } },
    skills: {
      echo: { url: `${skill.url}/echo` },
      ask: { url: `${skill.url}/ask` },
      huge: { url: `${skill.url}/huge`, protocol: 'rest' },
      plain: { url: store.url, protocol: 'rest' },
      tool: { url: store.url, protocol: 'mcp', tool: 'any' },
    },
    limits: { requestBytes: LIMIT, replyBytes: LIMIT },
    services: { store: { openapi: 'store.json', url: store.url, include: ['*'], public: true } },
  });
  writeFileSync(join(gateway.folder, 'store.json'), JSON.stringify(DOCUMENT));
  expect(await gateway.cli(['sync'])).toMatchObject({ code: 0 });
  await gateway.serve();
  auditor = await newOperator('auditor');
});
afterAll(() => Promise.all([gateway.destroy(), skill.close(), store.close()]));

const read = async (path) => (await gateway.admin(auditor, 'GET', path)).body;

function sendV1(caller, skillId, parts) {
  const message = { role: 'ROLE_USER', messageId: 'm', parts, metadata: { skillId } };
  return gateway.rpc(caller, 'SendMessage', { message }, { headers: { 'a2a-version': '1.0' } });
}

async function uploaded(skillId, parts) {
  const { result, error } = await gateway.send(await newCaller('pro'), skillId, { parts });
  expect(error).toBeUndefined();
  return Buffer.from(result.artifacts[0].parts[0].file.bytes, 'base64').toString('latin1');
}

test("a file sent in 1.0 reaches an http skill in 0.3's shape, and reads back in both", async () => {
  const caller = await newCaller('pro');
  const about = { filename: scan.name, mediaType: scan.mimeType };
  const link = { url: `${skill.url}/never-fetched` };
  const { task } = (
    await sendV1(caller, 'echo', [{ ...about, raw: BYTES.toString('base64url') }, link])
  ).result;
  expect(task.artifacts[0].parts).toEqual([{ ...about, raw: scan.bytes }, link]);

  const parts = [filePart(), filePart({ uri: link.url })];
  expect(skill.calls.map(({ body }) => body.message.parts)).toEqual([parts]);
  const stored = await gateway.rpc(caller, 'tasks/get', { id: task.id });
  expect(stored.result.artifacts[0].parts).toEqual(parts);
});

test.each([
  ['echo', { bytes: 'not base64!' }, /parts\[1\].file.bytes: expected base64/],
  ['echo', { bytes: 'AAAA', uri: 'a:b' }, /parts\[1\].file: expected either/],
  ['echo', { ...scan, name: 'n'.repeat(1025) }, /parts\[1\].file.name: expected at most/],
  ['plain', scan, /parts\[1\] is a file; this skill takes only text or data/],
  ['tool', scan, /parts\[1\] is a file; this skill takes only text or data/],
  ['store_bytes', { uri: 'a:b' }, /parts\[1\] is a file; .*fetches no uri/],
  ['store_csv', scan, /parts\[1\] is a file; .*UTF-8/],
  ['store_two', scan, /ostiary\/field.*front, back/],
])('%s refuses file %# before it is counted', async (skillId, file, why) => {
  const caller = await newCaller('pro');
  const parts = [{ kind: 'text', text: 'here' }, filePart(file)];
  const { error } = await gateway.send(caller, skillId, { parts });
  expect(error).toMatchObject({ code: -32602, message: expect.stringMatching(why) });
  expect((await read(`/calls?account=${caller.account}`)).items).toEqual([]);
});

test('1.0 tells a bad file from one that the skill cannot take', async () => {
  const caller = await newCaller('pro');
  const { error } = await sendV1(caller, 'echo', [{ raw: '!' }]);
  expect(error).toMatchObject({ code: -32602, message: expect.stringContaining('parts[0].raw') });
  expect((await sendV1(caller, 'plain', [{ raw: 'AAAA' }])).error.code).toBe(-32005);
});

test('files count towards requestBytes and replyBytes', async () => {
  const caller = await newCaller('pro');
  const parts = [filePart({ bytes: 'A'.repeat(LIMIT) })];
  expect((await gateway.send(caller, 'echo', { parts })).error.message).toMatch(`${LIMIT} bytes`);
  const { result } = await gateway.send(caller, 'huge');
  expect(result).toMatchObject({ status: { state: 'failed' }, artifacts: [] });
  expect((await read(`/tasks/${result.id}`)).cause).toMatch(`${LIMIT}`);
});

test('a question and its answer may be files, and the skill is shown the earlier ones', async () => {
  const caller = await newCaller('pro');
  const { id, status } = (await gateway.send(caller, 'ask')).result;
  expect(status).toMatchObject({ state: 'input-required', message: { parts: [filePart()] } });
  const parts = [filePart({ name: 'signed', bytes: 'AAAA' })];
  const { result } = await gateway.send(caller, undefined, { taskId: id, parts });
  expect(result).toMatchObject({ id, status: { state: 'completed' }, artifacts: [{ parts }] });
  expect(skill.callsBy(caller)[1].body.history[1].parts).toEqual([filePart()]);
});

test('a file is the body of an imported operation, or a part of its form', async () => {
  expect(await uploaded('store_bytes', [filePart()])).toBe(BYTES.toString('latin1'));
  expect(await uploaded('store_csv', [filePart({ bytes: btoa('a,b') })])).toBe('a,b');

  const [a, b] = ['a', 'b'].map((name) => ({ name, mimeType: 'image/png', bytes: btoa(name) }));
  const note = { kind: 'data', data: { body: { note: 'Two' } } };
  expect(await uploaded('store_many', [note, filePart(a), filePart(b)])).toMatch(
    /"note"\r\n\r\nTwo.*"scans"; filename="a"\r\nContent-Type: image\/png\r\n\r\na\r\n.*"scans"; filename="b"/s,
  );
  const back = filePart(b, { 'ostiary/field': 'back' });
  expect(await uploaded('store_two', [back])).toContain('name="back"; filename="b"');
});

test('the card says what each skill takes', async () => {
  const { skills, defaultOutputModes } = (await gateway.get('/.well-known/agent-card.json')).body;
  expect(Object.fromEntries(skills.map(({ id, inputModes }) => [id, inputModes.join()]))).toEqual({
    echo: 'text/plain,application/json,*/*',
    ask: 'text/plain,application/json,*/*',
    huge: 'text/plain,application/json',
    plain: 'text/plain,application/json',
    tool: 'text/plain,application/json',
    store_bytes: 'application/json,image/png',
    store_csv: 'application/json,text/csv',
    store_many: 'application/json,*/*',
    store_two: 'application/json,*/*',
  });
  expect(defaultOutputModes).toContain('*/*');
});

describe('an operator', () => {
  const SHOWN = '[file: Relevé.html, text/html, 15 bytes]';
  let account, id;
  beforeAll(async () => {
    const caller = await newCaller('pro');
    ({ account } = caller);
    ({ id } = (await gateway.send(caller, 'echo', { parts: [filePart()] })).result);
  });

  test('finds a file by its name, and not by its bytes', async () => {
    const search = async (q) => (await read(`/tasks?${new URLSearchParams({ account, q })}`)).items;
    expect(await search('relevé')).toMatchObject([{ id, request: SHOWN, reply: SHOWN }]);
    expect([await search(scan.bytes.slice(0, 8)), await search('hidden')]).toEqual([[], []]);
  });

  test('downloads it in a form that no browser runs, and that is recorded', async () => {
    const reads = async () => (await read(`/changes?task=${id}&action=tasks.read`)).items.length;
    const before = await reads();
    const response = await fetch(`${gateway.adminUrl}/admin/v1/tasks/${id}/files/1`, {
      headers: { authorization: `Bearer ${auditor.token}` },
    });
    expect(Buffer.from(await response.arrayBuffer())).toEqual(BYTES);
    expect(Object.fromEntries(response.headers)).toMatchObject({
      'content-type': 'application/octet-stream',
      'content-disposition': expect.stringMatching(/^attachment; filename=.*\.html/),
      'x-content-type-options': 'nosniff',
    });
    expect(await reads()).toBe(before + 1);
    expect(await read(`/tasks/${id}/files/3`)).toMatchObject({ status: 404 });
  });

  test('sees it and saves it on the command line', async () => {
    expect((await gateway.cli(['tasks', 'show', id])).stdout).toContain(`file 2 │ ${SHOWN}`);
    expect(await buffer(gateway.spawn(['tasks', 'file', id, '2']).stdout)).toEqual(BYTES);
  });
});
