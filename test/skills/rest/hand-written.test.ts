import fc from 'fast-check';
import { parseJson, stringifyJson } from '../../../src/platform/json/json.js';
import { RequestWriter } from '../../../src/upstreams/rest/operation.js';
import { answer } from '../../support/mock-skill.js';
import { startRestService } from '../../support/upstreams/rest-service.js';
import {
  call,
  completedWith,
  data,
  DELICATE_JSON,
  skillAnswering,
  skillAt,
  text,
} from '../harness.js';

let service;
beforeAll(async () => (service = await startRestService()));
afterAll(() => service.close());

const rest = (method, path, settings?) =>
  skillAt(service.url + path, { protocol: 'rest', method, ...settings });

/** What the service gets for these parts. */
async function requestFor(skill, parts) {
  expect(await call(skill, parts)).toMatchObject({ outcome: 'completed' });
  const { originalUrl: url, body, headers } = service.requests.at(-1);
  return { url, body, type: headers['content-type'] };
}

const pathFor = (url, fields) =>
  new RequestWriter({ url, method: 'GET', headers: {} }).head(fields).path;

test('GET puts fields in the path, and the others in the query', async () => {
  const fields = { id: 'a/b?%é', tag: ['x y', '&'], n: parseJson('9223372036854775807'), no: null };
  const query = { key: 'k', tag: ['x y', '&'], n: '9223372036854775807' };
  const result = await call(rest('GET', '/books/{id}?key=k'), data(fields));
  expect(result).toEqual(completedWith(data({ id: 'a/b?%é', query })));
});

test('other methods send the data part as the body', async () => {
  const body = { id: 7, title: 'Rule' };
  const result = await call(rest('PUT', '/books/{id}'), data(body));
  expect(result).toEqual(completedWith(data({ id: '7', body })));
});

test('204 is an empty text, and 404 a rejection', async () => {
  expect(await call(rest('DELETE', '/books/{id}'), data({ id: 1 }))).toEqual(
    completedWith(text('')),
  );
  const missing = await call(rest('GET', '/books/{id}'), data({ id: 'missing' }));
  expect(missing.outcome).toBe('rejected');
});

test('DELETE puts the other fields in the query, and has no body unless query is empty', async () => {
  const fields = data({ id: 2, soft: true });
  const headers = { 'Content-Type': 'application/json' };
  expect(await requestFor(rest('DELETE', '/books/{id}', { headers }), fields)).toEqual({
    url: '/books/2?soft=true',
  });
  expect(await requestFor(rest('DELETE', '/books/{id}', { query: [] }), fields)).toEqual({
    url: '/books/2',
    body: { id: 2, soft: true },
    type: 'application/json',
  });
});

test('query names the fields that leave the body', async () => {
  const skill = rest('POST', '/echo?v=2', { query: ['dryRun', 'tag', 'absent'] });
  expect(await requestFor(skill, data({ dryRun: true, tag: [1, 2], title: 'Rule' }))).toEqual({
    url: '/echo?v=2&dryRun=true&tag=1&tag=2',
    body: { title: 'Rule' },
    type: 'application/json',
  });
});

test('a list in the query of url is joined by commas', async () => {
  const skill = rest('GET', '/books/1?tags={tags}');
  const { url } = await requestFor(skill, data({ tags: ['a,b', 'c d', 3] }));
  expect(url).toBe('/books/1?tags=a%2Cb,c%20d,3');
  expect(() => rest('GET', '/books/1{?tags}')).toThrow('expected a plain {field}, not {?tags}');
});

test.each(['{id:int}', '{id:[0-9]{3}}', '{id?}', '{*path}', '{{id}}', ':id', '<int:id>', '[id]'])(
  'a url with %s is refused, with the cause',
  (field) =>
    expect(() => rest('GET', `/books/${field}`)).toThrow(`expected a plain {field}, not ${field}`),
);

test.each([
  '/models/x:generate',
  '/{id}:run',
  '/%3Aid',
  '/wiki/Special:Search',
  '/root:/{path}:/content',
  '/:x:/r',
  '/find/{"a":1}',
  '/series/{job="api"}',
  '/a?f={"a":1}&q={b{c}}&e=:smile',
])('the url %s is valid', (path) => expect(() => rest('GET', path)).not.toThrow());

test('a GET needs no arguments', async () => {
  for (const parts of [data({}), text('')]) {
    expect(await requestFor(rest('GET', '/books/1'), parts)).toEqual({ url: '/books/1' });
  }
});

describe('a Content-Type in headers', () => {
  const fields = data({
    to: 'é &=+',
    tag: ['a', 'b'],
    n: parseJson('9223372036854775807'),
    no: null,
  });
  const sentAs = (type) =>
    requestFor(rest('POST', '/echo', { headers: { 'Content-Type': type } }), fields);

  test.each(['application/x-www-form-urlencoded', 'multipart/form-data'])(
    '%s makes a form',
    async (kind) => {
      const { body, type } = await sentAs(kind);
      const form = await new Response(body, { headers: { 'content-type': type } }).formData();
      expect([...form]).toEqual([
        ['to', 'é &=+'],
        ['tag', 'a'],
        ['tag', 'b'],
        ['n', '9223372036854775807'],
      ]);
    },
  );

  test('of another kind labels the JSON', async () => {
    const { body, type } = await sentAs('application/merge-patch+json');
    expect([type, String(body)]).toEqual([
      'application/merge-patch+json',
      stringifyJson(fields[0].data),
    ]);
  });
});

test('a reply with a key named parts is still one part', async () => {
  const body = { parts: ['wheel'] };
  expect(await call(rest(undefined, '/echo'), data(body))).toEqual(completedWith(data(body)));
});

test('text is read as a JSON object, or else sent as the field text', async () => {
  const skill = rest('POST', '/echo');
  expect(await call(skill, text(' {"a":1}\n'))).toEqual(completedWith(data({ a: 1 })));
  expect(await call(skill, text('[1]'))).toEqual(completedWith(data({ text: '[1]' })));
});

test('content passes intact both ways', async () => {
  const echo = ({ raw }, response) => answer(response, raw);
  const { skill } = await skillAnswering(echo, { protocol: 'rest' });
  const { artifacts } = await call(skill, data(parseJson(DELICATE_JSON)));
  expect(stringifyJson(artifacts[0].parts[0].data)).toBe(DELICATE_JSON);
});

test.each([
  [data({}), 'data.id: required'],
  [text('7'), 'data.id: required'],
  [data({ id: '' }), 'data.id'],
  [data({ id: '.' }), 'data.id'],
  [data({ id: '..' }), 'data.id'],
  [data({ id: 'a/../../admin' }), 'data.id'],
  [data({ id: 1, 'KEY[]': 'mine' }), 'data.KEY[]'],
  [data({ id: ['a'] }), 'data.id'],
  [data({ id: '\ud800' }), 'data.id'],
  [data({ id: 1, filter: { a: 1 } }), 'data.filter'],
  [data({ id: 1, filter: [{ a: 1 }] }), 'data.filter'],
  [data({ id: 1, key: 'mine' }), 'data.key'],
  [[...data({ id: 1 }), ...data({ id: 2 })], 'message.parts'],
])('%j is refused before admission', (parts, field) => {
  expect(() => rest('GET', '/books/{id}?key=k').checkInput(parts, 'acme')).toThrow(
    expect.objectContaining({ kind: 'invalidParams', detail: expect.stringContaining(field) }),
  );
});

test('a field is its own property, and cannot form ".." with its neighbour', () => {
  expect(() => pathFor('http://h/{toString}', {})).toThrow('required');
  expect(() => pathFor('http://h/x/{a}{b}', { a: '.', b: '.' })).toThrow('".."');
});

test('any value stays one segment, and reads back the same', () => {
  const awkward = fc.constantFrom('.', '/', '\\', '%', '2e', '?', '#', '\0', '$&', '~slot0~');
  const unit = fc.oneof(awkward, fc.string({ unit: 'binary', maxLength: 2 }));
  const values = fc
    .string({ unit })
    .filter((value) => !/^\.?$|(^|[/\\])\.\.($|[/\\;])/.test(value));
  const staysOneSegment = fc.property(values, (value) => {
    const { pathname } = new URL(pathFor('http://h/a/{année}/b', { année: value }), 'http://h');
    expect(pathname.split('/').map(decodeURIComponent)).toEqual(['', 'a', value, 'b']);
  });
  fc.assert(staysOneSegment, { seed: 1, numRuns: 1000 });
});
