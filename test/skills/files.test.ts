import fc from 'fast-check';
import { retryKey } from '../../src/calls/retry-key.js';
import { stringifyJson } from '../../src/platform/json/json.js';
import { standardBase64 } from '../../src/wire/files.js';
import { partsOfResult, resultAsWritten, resultOfParts } from '../../src/wire/mcp/tools.js';
import { startAgent } from '../support/upstreams/a2a-agent.js';
import {
  call,
  completedWith,
  data,
  forThisTest,
  skillAnswering,
  skillAt,
  text,
} from './harness.js';

const file = (content) => [{ kind: 'file', file: content }];
const base64 = (content) => Buffer.from(content).toString('base64');

async function answerTo(headers, body, protocol = 'rest') {
  const route = (_call, response) => response.writeHead(200, headers).end(Buffer.from(body));
  return call((await skillAnswering(route, { protocol })).skill);
}

test('every way of writing base64 gives the standard one', () => {
  const agrees = (array) => {
    const bytes = Buffer.from(array);
    const standard = bytes.toString('base64');
    const ways = [standard, bytes.toString('base64url'), standard.replace(/.{8}/g, '$&\r\n')];
    expect(ways.map(standardBase64)).toEqual([standard, standard, standard]);
  };
  fc.assert(fc.property(fc.uint8Array({ maxLength: 40 }), agrees), { seed: 1 });
  for (const bad of ['A', 'AA=', 'A===', 'AA==AA==', 'a b', 'é', 'data:,AAAA', '=']) {
    expect([bad, standardBase64(bad)]).toEqual([bad, undefined]);
  }
});

test.each(['=', ' ', '*', '\0', 'é', 'Ł'])('a long file with %j in it is not base64', (stray) => {
  for (const at of [0, 2 ** 16 - 1, 2 ** 16, 2 ** 17 - 5]) {
    expect(standardBase64('A'.repeat(at) + stray + 'A'.repeat(2 ** 17 - at - 1))).toBeUndefined();
  }
});

describe.each(['http', 'rest'])('the reply of an %s skill', (protocol) => {
  test.each([
    ['application/pdf', '%PDF-1.4 all of it ASCII'],
    ['image/svg+xml', '<svg/>'],
    ['application/x-unknown', [0, 1, 2]],
    ['text/csv', [0x63, 0xe9]],
    [undefined, [0x89, 0xff]],
  ])('is a file if it is %s', async (type, body) => {
    const result = await answerTo(type ? { 'content-type': type } : {}, body, protocol);
    const mimeType = type ?? 'application/octet-stream';
    expect(result).toEqual(completedWith(file({ mimeType, bytes: base64(body) })));
  });

  test.each(['text/csv', 'application/xml', 'application/x-ndjson'])(
    'is text if it is %s',
    async (type) => {
      expect(await answerTo({ 'content-type': type }, 'é\n', protocol)).toEqual(
        completedWith(text('é\n')),
      );
    },
  );
});

test.each([
  ['attachment; filename="a b.pdf"', 'a b.pdf'],
  [`attachment; filename="e.pdf"; filename*=UTF-8''%C3%A9.pdf`, 'é.pdf'],
  [`inline; filename="${Buffer.from('和.pdf').toString('latin1')}"`, '和.pdf'],
  ['attachment; filename=../../a.pdf', 'a.pdf'],
  ['attachment', undefined],
])('%s gives the name', async (disposition, name) => {
  const headers = { 'content-type': 'application/pdf', 'content-disposition': disposition };
  const { artifacts } = await answerTo(headers, '%PDF');
  expect(artifacts[0].parts[0].file.name).toBe(name);
});

test.each(['0.3', '1.0'])('files pass to and from an official agent of %s', async (version) => {
  const agent = forThisTest(await startAgent(version));
  const parts = [
    ...file({ name: 'a.png', mimeType: 'image/png', bytes: '+/8=' }),
    ...file({ uri: `${agent.url}/never-fetched` }),
  ];
  const { artifacts } = await call(skillAt(agent.url, { protocol: 'a2a' }), parts);
  expect(artifacts[0].parts).toEqual(parts);
  expect(agent.requests.map(({ originalUrl }) => originalUrl)).not.toContain('/never-fetched');
});

test("a tool's block is a file that holds its bytes once, and comes back as written", () => {
  const bytes = base64('the content');
  const [mimeType, uri] = ['text/plain', 'file:///notes/a%20b.txt'];
  const content = [
    { type: 'image', data: bytes, mimeType: 'image/svg+xml' },
    { type: 'audio', data: bytes, mimeType: 'audio/wav', annotations: { priority: 1 } },
    { type: 'resource', resource: { uri, blob: bytes, _meta: { n: 1 } } },
    { type: 'resource', resource: { uri, text: 'the content' } },
    { type: 'resource_link', uri, name: 'Notes', mimeType, size: 11 },
  ];
  const parts = partsOfResult(content, undefined);
  expect(parts.map((part) => part.file)).toEqual([
    { mimeType: 'image/svg+xml', bytes },
    { mimeType: 'audio/wav', bytes },
    { name: 'a b.txt', bytes },
    { name: 'a b.txt', mimeType, bytes },
    { name: 'Notes', mimeType, uri },
  ]);
  const stored = stringifyJson(parts);
  expect([stored.split(bytes).length - 1, stored.includes('the content')]).toEqual([4, false]);
  expect(resultAsWritten(JSON.parse(stored))).toEqual({ content });
});

test.each([
  [
    { mimeType: 'image/png', bytes: 'AAAA' },
    { type: 'image', mimeType: 'image/png', data: 'AAAA' },
  ],
  [
    { mimeType: 'audio/wav', bytes: 'AAAA' },
    { type: 'audio', mimeType: 'audio/wav', data: 'AAAA' },
  ],
  [
    { name: 'a b.pdf', bytes: 'AAAA' },
    { type: 'resource', resource: { uri: 'attachment:///a%20b.pdf', blob: 'AAAA' } },
  ],
  [
    { mimeType: 'text/csv', bytes: base64('é') },
    { type: 'resource', resource: { uri: 'attachment:///file', mimeType: 'text/csv', text: 'é' } },
  ],
  [
    { uri: 's3://bucket/a.pdf' },
    { type: 'resource_link', uri: 's3://bucket/a.pdf', name: 'a.pdf' },
  ],
  [{ uri: 'a.pdf' }, { type: 'text', text: '{"uri":"a.pdf"}' }],
])('the file %j is a block to an MCP caller', (content, block) => {
  expect(resultOfParts(file(content))).toEqual({ content: [block] });
});

test('a retry key covers all of a file, and is that of 0.1.0 for text and data', () => {
  const keyOf = (parts) =>
    retryKey({ account: 'a', subject: 's' }, 'k', { message: { messageId: 'm', parts } });
  const one = { name: 'a', mimeType: 'a/b', bytes: 'AAAA' };
  const changes = [
    {},
    { name: 'b' },
    { mimeType: 'a/c' },
    { bytes: 'AAAB' },
    { bytes: undefined, uri: 'AAAA' },
  ];
  expect(new Set(changes.map((change) => keyOf(file({ ...one, ...change })))).size).toBe(5);
  expect(keyOf([...text('t'), ...data({ n: 1 })])).toBe('90e6b152688ba134f6b6a45ac73c81b8');
});
