import { mkdtempSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { gzipSync } from 'node:zlib';
import { UserError } from '../../../src/platform/errors.js';
import {
  described,
  documentOf,
  imported,
  json,
  read,
  ref,
  serve,
  taking,
} from './openapi-documents.js';

const folder = mkdtempSync(join(tmpdir(), 'ostiary-openapi-'));
afterAll(() => rmSync(folder, { recursive: true }));

describe('a schema', () => {
  const bodySchema = async (schema, schemas = {}, openapi = '3.0.3') =>
    (await imported(documentOf(json(schema), { openapi, components: { schemas } }))).schema;
  const name = { type: 'string' };

  test.each([
    [
      { type: 'string', enum: ['a'], nullable: true },
      { type: ['string', 'null'], enum: ['a', null] },
    ],
    [{ allOf: [ref('Name')], nullable: true }, { anyOf: [{ allOf: [name] }, { type: 'null' }] }],
    [
      { minimum: 0, exclusiveMinimum: true, maximum: 9, exclusiveMaximum: false },
      { exclusiveMinimum: 0, maximum: 9 },
    ],
    [
      { example: { $ref: 'data' }, xml: { name: 'a' }, 'x-note': 1 },
      { examples: [{ $ref: 'data' }] },
    ],
    [{ oneOf: [name], discriminator: { propertyName: 'kind' } }, { anyOf: [name] }],
    [
      { ...ref('Name'), description: 'Own', type: 'integer' },
      { ...name, description: 'Own' },
    ],
    [
      { properties: { id: ref('Id'), example: name, $ref: name }, required: ['id'] },
      { properties: { example: name, $ref: name }, required: [] },
    ],
    [
      { allOf: [{ properties: { id: ref('Id') } }, { required: ['id', 'a'] }] },
      { allOf: [{ properties: {} }, { required: ['a'] }] },
    ],
    [
      { properties: { id: { readOnly: true } }, additionalProperties: false },
      { properties: {}, additionalProperties: false, patternProperties: { '^id$': {} } },
    ],
    [
      { type: 'Integer', minimum: '1', exclusiveMinimum: 'true', maximum: 'none', multipleOf: 0 },
      { type: 'integer', exclusiveMinimum: 1 },
    ],
    [{ type: 'int', enum: [], allOf: [], maxLength: -1, description: 5, format: {} }, {}],
    [
      { properties: { a: null, b: { required: true } }, required: 'a', items: { required: true } },
      { properties: { a: {}, b: {} }, required: ['a', 'b'], items: {} },
    ],
  ])('%j is put in the terms of 2020-12', async (schema, expected) => {
    const { properties } = await bodySchema(schema, { Name: name, Id: { readOnly: true } });
    expect(properties.body).toEqual(expected);
  });

  test('of 3.1 keeps what stands beside a reference', async () => {
    const { properties } = await bodySchema(
      { ...ref('Name'), maxLength: 3 },
      { Name: name },
      '3.1.0',
    );
    expect(properties.body).toEqual({ maxLength: 3, allOf: [name] });
  });

  test.each([
    ['#name', { $anchor: 'name', ...name }],
    ['#name', { $dynamicAnchor: 'name', ...name }],
    ['urn:example:name', { $id: 'urn:example:name', ...name }],
    ['name.json', { $id: 'name.json', ...name }],
    ['#/components/schemas/A~1%7Bb%7D', { allOf: [{ $ref: '#/$defs/N' }], $defs: { N: name } }],
  ])('is found by the reference %s', async ($ref, target) => {
    const schemas = { 'A/{b}': target, Link: { $ref } };
    const { body } = (await bodySchema(ref('Link'), schemas, '3.1.0')).properties;
    expect(body.allOf?.[0] ?? body).toEqual(name);
  });

  test('that is circular stays a reference', async () => {
    const schemas = { A: { properties: { b: ref('B') } }, B: { items: ref('A') } };
    const own = { $ref: '#/$defs/A' };
    expect(await bodySchema(ref('A'), schemas)).toMatchObject({
      properties: { body: own },
      $defs: { A: { properties: { b: { items: own } } } },
    });
  });

  test('that doubles at each level stays small', async () => {
    const level = (n) => [`S${n}`, { properties: { a: ref(`S${n + 1}`), b: ref(`S${n + 1}`) } }];
    const schemas = {
      ...Object.fromEntries(Array.from({ length: 40 }, (_, n) => level(n))),
      S40: name,
    };
    expect(JSON.stringify(await bodySchema(ref('S0'), schemas)).length).toBeLessThan(5000);
  });
});

test('each unusable operation is left out with its reason, and the rest stay', async () => {
  const post = (operationId, operation) => ({ post: { operationId, ...operation } });
  const { definitions, leftOut, repeatedNames } = await described({
    openapi: '3.0.3',
    servers: [{ url: '/v1' }],
    components: { schemas: { Loop: ref('Loop') } },
    paths: {
      '/good/{id}': { get: { responses: { 200: ref('Gone') } }, trace: {} },
      '/inner': post('inner', { servers: [{ url: '/v1/more' }] }),
      '/a': post('dangling', json(ref('Gone'))),
      '/b': post('loop', json(ref('Loop'))),
      '/c': { additionalOperations: { CONNECT: { operationId: 'tunnel' } } },
      '/q': post('whole', {
        parameters: [{ name: 'q', in: 'querystring', content: { 'text/plain': {} } }],
      }),
      '/d': post('mixed', taking('multipart/mixed', {})),
      '/e': post('elsewhere', { servers: [{ url: '/v2' }] }),
      '/f': post('place', { parameters: [{ name: 'a', in: 'fragment' }] }),
      '/g': post('header', { parameters: [{ name: 'a b', in: 'header' }] }),
      '/h': post('inner', {}),
      '/%2E%2e/admin': post('climbs', {}),
      '@other': post('authority', {}),
    },
  });
  expect(definitions.map(({ name, request }) => [name, request.path, request.needsUrl])).toEqual([
    ['get_good_by_id', '/good/{id}', undefined],
    ['inner', '/more/inner', undefined],
    ['elsewhere', '/e', true],
    ['inner_2', '/h', undefined],
  ]);
  expect([...repeatedNames]).toEqual([['inner_2', 'inner']]);
  expect(leftOut.map(({ name, reason }) => `${name}: ${reason}`)).toEqual(
    [
      /^trace_good_by_id: TRACE would show/,
      /^dangling: the \$ref to #\/components\/schemas\/Gone cannot be followed/,
      /^loop: the \$ref to .*Loop cannot be followed/,
      /^tunnel: .*cannot be sent safely/,
      /^whole: a querystring parameter can be written only as a form/,
      /^mixed: a body of multipart\/mixed cannot be written/,
      /^place: the parameter a has a bad "in"/,
      /^header: the parameter a b has a bad "name"/,
      /^climbs: .*outside the base URL/,
      /^authority: .*start with \//,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
});

test('a slip in a parameter does not lose the operation, and its own example is taken', async () => {
  const parameters = [
    null,
    { name: '', in: 'header' },
    { name: 'a', in: 'query', style: 'csv', schema: { type: 'string' } },
    { name: 'b', in: 'query', style: 'PipeDelimited', schema: { type: 'array' } },
    { name: 'c', in: 'query', schema: { type: 'integer' }, examples: { one: { value: '3' } } },
  ];
  const { send } = await imported(documentOf({ parameters }));
  expect((await send({ a: 'x', b: [1, 2], c: '3' })).url).toBe('/base/x?a=x&b=1%7C2&c=3');
});

const STEPS = [{ op: 'add', path: '/a', value: 1 }];

test.each([
  ['application/json-patch+json', {}],
  ['application/json', { examples: { add: { value: STEPS } } }],
])('a JSON Patch in %s that is described as an object takes a list', async (type, media) => {
  const content = { [type]: { schema: { type: 'object' }, ...media } };
  const { send } = await imported(documentOf({ requestBody: { content } }));
  const { headers, body } = await send({ body: STEPS });
  expect([headers['content-type'], JSON.parse(body)]).toEqual([type, STEPS]);
});

describe('reading a description', () => {
  const referringTo = ($ref) => documentOf(json({ $ref }));
  const YAML = "openapi: 3.0.3\npaths:\n  /x:\n    $ref: 'parts/x.yaml'\n";
  const PART =
    "post: { requestBody: { content: { application/json: { schema: { $ref: '#/x-name' } } } } }\nx-name: { type: string }";

  test('takes lines that end in CR alone', async () => {
    const { definitions } = await described(
      'openapi: 3.0.3\r# A note\rpaths:\r  /x:\r    get: {}\r',
    );
    expect(definitions.map(({ name }) => name)).toEqual(['get_x']);
  });

  test('follows references and redirects within its origin, with the headers', async () => {
    const server = await serve({
      '/old': (response) => response.writeHead(301, { location: '/docs/api' }).end(),
      '/docs/api': (response) =>
        response.writeHead(200, { 'content-encoding': 'gzip' }).end(gzipSync(`\ufeff${YAML}`)),
      '/docs/parts/x.yaml': PART,
    });
    const headers = { 'x-key': 'k', 'x-who': '{caller.account}' };
    const { definitions } = await read(`${server.url}/old`, { headers });
    expect(definitions[0].inputSchema.properties.body).toEqual({ type: 'string' });
    const sent = server.requests.map(({ headers }) => [headers['x-key'], headers['x-who']]);
    expect(sent).toEqual(Array(3).fill(['k', undefined]));
  });

  test("from another origin than the service's sends no header, and takes only a path", async () => {
    const variables = { version: { default: 'v3' } };
    const servers = [{ url: 'https://{host}.invalid/api/{version}', variables }];
    const settings = { url: (await serve()).url, headers: { 'x-key': 'k' } };
    const { server, url } = await described(documentOf({}, { servers }), settings);
    expect(server.requests[0].headers['x-key']).toBeUndefined();
    expect(url).toBe(`${server.url}/api/v3`);
  });

  test.each([
    ['localhost:3000/v1', '/v1'],
    ['127.0.0.1:3000', '/'],
    ['api.example.com/v1', '/v1'],
    ['v1.2.3/api', '/v1.2.3/api'],
    ['index.php/api', '/index.php/api'],
  ])('whose server %s has no scheme gives the path %s', async (written, path) => {
    const { server, url } = await described(documentOf({}, { servers: [{ url: written }] }));
    expect(url).toBe(server.url + path);
  });

  test("takes an operation's server for the document's, whatever its scheme", async () => {
    const operation = { servers: [{ url: 'https://api.invalid/v1/more' }] };
    const { definitions } = await described(
      documentOf(operation, { servers: [{ url: '//api.invalid/v1' }] }),
    );
    expect(definitions[0].request).toEqual({ method: 'POST', path: '/more/x' });
  });

  test('reaches no other origin, and a fetched one no file', async () => {
    const other = await serve({ '/name.json': { type: 'string' } });
    const path = join(folder, 'name é.json');
    writeFileSync(path, '{"$id":"name é.json","type":"string"}');
    const away = (response) =>
      response.writeHead(302, { location: `${other.url}/name.json` }).end();
    for (const $ref of [`${other.url}/name.json`, pathToFileURL(path).href, path, '/away']) {
      const server = await serve({ '/api': referringTo($ref), '/away': away });
      expect((await read(`${server.url}/api`)).leftOut[0].reason).toMatch(/origin|HTTP 404/);
    }

    const fromFile = ($ref) => {
      writeFileSync(join(folder, 'my api.json'), JSON.stringify(referringTo($ref)));
      return read(join(folder, 'my api.json'), { url: other.url });
    };
    expect((await fromFile('name é.json')).definitions[0].inputSchema.properties.body).toEqual({
      type: 'string',
    });
    expect((await fromFile(`${other.url}/name.json`)).leftOut[0].reason).toContain('not a file');
    expect(other.requests).toEqual([]);
  });

  test.each([
    ['is missing', undefined, 'HTTP 404'],
    ['is a web page', '<!DOCTYPE html>', 'a web page'],
    ['is broken JSON', '{"openapi": ', 'JSON'],
    ['is broken YAML', 'openapi: 3.0.0\npaths: [a\nb: 1', 'line 3'],
    ['is something else', { name: 'a' }, 'no OpenAPI document'],
    ['is in a fence', '```yaml\nopenapi: 3.0.0\n```\n', 'Line 1 is a Markdown code fence'],
    ['has an odd space', 'openapi:\u00a03.0.0\n', 'Line 1 has a no-break space'],
    [
      'hides an operation',
      'openapi: 3.0.0\npaths:\n  /x:\n  \u00a0 get: {}',
      'Line 4 is indented with a no-break',
    ],
    ['never comes', () => {}, 'no answer within 500 ms'],
  ])('that %s names the place and the cause', async (_name, content, cause) => {
    const server = await serve({ '/api': content });
    const timeout = typeof content === 'function' ? 500 : 20_000;
    const error = await read(`${server.url}/api`, { timeout }).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(UserError);
    expect(error.message).toMatch(new RegExp(`^${server.url}/api .*${cause}`, 's'));
  });

  test('fails whole if a part is out of reach for now', async () => {
    const server = await serve({
      '/api': YAML,
      '/parts/x.yaml': (response) => response.writeHead(503).end(),
    });
    await expect(read(`${server.url}/api`)).rejects.toThrow(
      '/parts/x.yaml cannot be read: HTTP 503',
    );
  });

  test('does not mind a broken file that no operation needs', async () => {
    const info = { description: { $ref: 'intro.md' } };
    const server = await serve({ '/api': documentOf({}, { info }), '/intro.md': '<h1>Hello</h1>' });
    expect((await read(`${server.url}/api`)).definitions).toHaveLength(1);
  });

  test('stops at its size limit', async () => {
    const path = join(folder, 'large.json');
    writeFileSync(path, '');
    truncateSync(path, 65 * 2 ** 20);
    await expect(read(path, { url: 'http://127.0.0.1' })).rejects.toThrow('limit of 64 MiB');
    const megabyte = gzipSync(Buffer.alloc(2 ** 20));
    const large = (response) =>
      response
        .writeHead(200, { 'content-encoding': 'gzip' })
        .end(Buffer.concat(Array(65).fill(megabyte)));
    await expect(read(`${(await serve({ '/api': large })).url}/api`)).rejects.toThrow(
      'limit of 64 MiB',
    );
  });
});
