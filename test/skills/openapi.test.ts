import fc from 'fast-check';
import { mkdtempSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { pathToFileURL } from 'node:url';
import { gzipSync } from 'node:zlib';
import { withoutFixedParameters } from '../../src/catalog/file/rest-request.js';
import { UserError } from '../../src/platform/errors.js';
import { parseJson } from '../../src/platform/json/json.js';
import { describeOpenApi } from '../../src/upstreams/openapi/describe.js';
import { RequestWriter } from '../../src/upstreams/rest/operation.js';
import { UpstreamSkill } from '../../src/upstreams/upstream-skill.js';
import { listen } from '../support/servers.js';
import { call, data, forThisTest, skillAt } from './harness.js';

const folder = mkdtempSync(join(tmpdir(), 'ostiary-openapi-'));
afterAll(() => rmSync(folder, { recursive: true }));

/** Serves `files` by path, answers anything under /base with 204, and records its requests. */
async function serve(files = {}) {
  const requests = [];
  const server = await listen(async (request, response) => {
    const { method, url, headers } = request;
    requests.push({ method, url, headers, body: await buffer(request) });
    const file = files[url];
    if (typeof file === 'function') file(response);
    else if (file) response.end(typeof file === 'string' ? file : JSON.stringify(file));
    else response.writeHead(url.startsWith('/base') ? 204 : 404).end();
  });
  return { ...forThisTest(server), requests };
}

const read = (openapi, settings?) =>
  describeOpenApi({ openapi, url: openapi, headers: {}, timeout: 20_000, ...settings });

const documentOf = (operation, { path = '/x', method = 'post', ...root } = {}) => ({
  ...(root.swagger ? {} : { openapi: '3.0.3' }),
  paths: { [path]: { [method]: operation } },
  ...root,
});

async function described(document, settings?) {
  const server = await serve({ '/openapi.json': document });
  return { server, ...(await read(`${server.url}/openapi.json`, settings)) };
}

/** The document's one operation as a skill. `send` gives the request that the service gets. */
async function imported(document, { headers = {}, query = '' } = {}) {
  const { server, definitions, leftOut } = await described(document, { headers });
  expect(leftOut).toEqual([]);
  const { upstream, config } = skillAt(`${server.url}/base${query}`, { protocol: 'rest', headers });
  const whole = { ...config, ...definitions[0] };
  const skill = new UpstreamSkill(upstream, { ...whole, ...withoutFixedParameters(whole) }, 1000);
  const check = (fields) => skill.checkInput(data(fields), 'acme');
  async function send(fields) {
    check(fields);
    expect(await call(skill, data(fields))).toMatchObject({ outcome: 'completed' });
    return server.requests.at(-1);
  }
  return { check, send, config: skill.config, schema: skill.config.inputSchema };
}

const taking = (type, schema, encoding?) => ({
  requestBody: { required: true, content: { [type]: { schema, encoding } } },
});
const json = (schema) => taking('application/json', schema);
const ref = (name) => ({ $ref: `#/components/schemas/${name}` });
const formOf = ({ body, headers }) => new Response(body, { headers }).formData();

describe('a parameter', () => {
  const VALUES = ['a b', ['a', 'b,c'], { r: 1, g: true }];

  test.each([
    ['path', {}, ['/a%20b', '/a,b%2Cc', '/r,1,g,true']],
    ['path', { explode: true }, ['/a%20b', '/a,b%2Cc', '/r=1,g=true']],
    ['path', { style: 'label' }, ['/.a%20b', '/.a,b%2Cc', '/.r,1,g,true']],
    ['path', { style: 'label', explode: true }, ['/.a%20b', '/.a.b%2Cc', '/.r=1.g=true']],
    ['path', { style: 'matrix' }, ['/;v=a%20b', '/;v=a,b%2Cc', '/;v=r,1,g,true']],
    ['path', { style: 'matrix', explode: true }, ['/;v=a%20b', '/;v=a;v=b%2Cc', '/;r=1;g=true']],
    ['query', {}, ['?v=a%20b', '?v=a&v=b%2Cc', '?r=1&g=true']],
    ['query', { explode: false }, ['?v=a%20b', '?v=a,b%2Cc', '?v=r,1,g,true']],
    ['query', { allowReserved: true }, ['?v=a%20b', '?v=a&v=b,c', '?r=1&g=true']],
    ['query', { style: 'spaceDelimited' }, ['?v=a%20b', '?v=a%20b%2Cc', '?v=r%201%20g%20true']],
    ['query', { style: 'pipeDelimited' }, ['?v=a%20b', '?v=a%7Cb%2Cc', '?v=r%7C1%7Cg%7Ctrue']],
    [
      'query',
      { style: 'deepObject' },
      ['?v=a%20b', '?v%5B%5D=a&v%5B%5D=b%2Cc', '?v%5Br%5D=1&v%5Bg%5D=true'],
    ],
    ['header', {}, ['a b', 'a,b,c', 'r,1,g,true']],
    ['header', { explode: true }, ['a b', 'a,b,c', 'r=1,g=true']],
    ['header', { content: { 'application/json': {} } }, VALUES.map((each) => JSON.stringify(each))],
    ['cookie', {}, ['v=a%20b', 'v=a; v=b%2Cc', 'r=1; g=true']],
    ['cookie', { explode: false }, ['v=a%20b', 'v=a,b%2Cc', 'v=r,1,g,true']],
  ])('in the %s with %j is written in its style', async (place, how, expected) => {
    const parameters = [{ name: 'v', in: place, ...how }];
    const path = place === 'path' ? '/x/{v}' : '/x';
    const { send } = await imported(documentOf({ parameters }, { path }));
    const written = [];
    for (const v of VALUES) {
      const { url, headers } = await send({ v });
      written.push(url.replace('/base/x', '') || (headers.v ?? headers.cookie));
    }
    expect(written).toEqual(expected);
  });

  test('that shares its name is offered under another, and numbers stay exact', async () => {
    const parameters = ['header', 'query', 'path'].map((place) => ({ name: 'id', in: place }));
    parameters.push({ name: 'body', in: 'query' });
    const { send } = await imported(documentOf({ parameters, ...json({}) }, { path: '/{id}' }));
    const id = parseJson('9223372036854775807');
    const { url, headers, body } = await send({
      id,
      query_id: 2,
      header_id: 3,
      query_body: 4,
      body: [id],
    });
    expect([url, headers.id, String(body)]).toEqual([`/base/${id}?id=2&body=4`, '3', `[${id}]`]);
  });

  test("of the path is replaced by the operation's, and an undeclared one is required", async () => {
    const limit = (maximum) => ({ name: 'limit', in: 'query', schema: { maximum } });
    const item = {
      parameters: [limit(1)],
      get: { parameters: [{ $ref: '#/components/parameters/limit' }] },
    };
    const components = { parameters: { limit: limit(2) } };
    const { schema } = await imported({ openapi: '3.1.0', paths: { '/{id}': item }, components });
    expect(schema).toEqual({
      type: 'object',
      properties: { id: {}, limit: { maximum: 2 } },
      required: ['id'],
      additionalProperties: false,
    });
  });

  test('that the gateway or the configuration sets is out of reach', async () => {
    const names = [
      'Host',
      'Authorization',
      'Content-Length',
      'X-Forwarded-For',
      'X_Tenant',
      'X-Own',
    ];
    const parameters = [
      ...names.map((name) => ({ name, in: 'header', required: true })),
      ...['key', 'filter'].map((name) => ({ name, in: 'query' })),
      ...['session', 'theme'].map((name) => ({ name, in: 'cookie' })),
    ];
    const headers = { 'x-tenant': 'acme', cookie: 'session=ours' };
    const { schema, send, check } = await imported(documentOf({ parameters }), {
      headers,
      query: '?key=k',
    });
    expect([Object.keys(schema.properties), schema.required]).toEqual([
      ['X-Own', 'filter', 'theme'],
      ['X-Own'],
    ]);
    expect(await send({ 'X-Own': 'a', filter: { b: 1 }, theme: 'x; session=mine' })).toMatchObject({
      url: '/base/x?key=k&b=1',
      headers: { 'x-own': 'a', cookie: 'session=ours; theme=x%3B%20session%3Dmine' },
    });
    expect(() => check({ 'X-Own': 'a', filter: { key: 'mine' } })).toThrow('sets this parameter');
    expect(() => check({ 'X-Own': 'a', theme: { session: 'mine' } })).toThrow(
      'sets this parameter',
    );
    expect(() => check({ 'X-Own': 'a\r\nX-Tenant: other' })).toThrow('one line of ASCII');
  });

  test('never leads out of its path, in any style', () => {
    const piece = fc.constantFrom('.', '..', '/', '\\', '%2e', '?', '#', ';', 'a', '{caller.plan}');
    const word = fc.string({ unit: piece, maxLength: 3 });
    const value = fc.oneof(word, fc.array(word, { maxLength: 3 }), fc.dictionary(word, word));
    const style = fc.constantFrom('simple', 'label', 'matrix');
    const staysInside = fc.property(value, style, fc.boolean(), (v, style, explode) => {
      const parameters = [{ name: 'v', in: 'path', style, explode }];
      const request = { method: 'GET', path: '/a/{v}/z', parameters };
      let path;
      try {
        ({ path } = new RequestWriter({ url: 'http://h/base', headers: {}, request }).head({ v }));
      } catch (error) {
        return expect(error.kind).toBe('invalidParams');
      }
      expect(new URL(path, 'http://h').href).toMatch(/^http:\/\/h\/base\/a\/[^/?#{]+\/z$/);
      expect(decodeURIComponent(path).split(/[/\\]/)).not.toContain('..');
    });
    fc.assert(staysInside, { seed: 1, numRuns: 2000 });
  });
});

describe('a body', () => {
  test.each([
    ['application/json', {}, null, 'null'],
    ['application/json', {}, false, 'false'],
    ['application/merge-patch+json', {}, 'a', '"a"'],
    ['text/csv', { type: 'string' }, 'a,é', 'a,é'],
    ['application/xml', { type: 'object' }, '<a/>', '<a/>'],
    ['application/pdf', { type: 'string', format: 'binary' }, 'JVBERg==', '%PDF'],
  ])('of %s is sent as that', async (type, schema, body, expected) => {
    const request = await (await imported(documentOf(taking(type, schema)))).send({ body });
    expect([request.headers['content-type'], String(request.body)]).toEqual([type, expected]);
  });

  test('that is optional may be absent', async () => {
    const requestBody = { content: { 'application/xml': {}, 'application/json': {} } };
    const { send } = await imported(documentOf({ requestBody }));
    expect((await send({})).headers['content-type']).toBeUndefined();
    expect((await send({ body: {} })).headers['content-type']).toBe('application/json');
  });

  test('that is a form follows its encoding', async () => {
    const schema = { properties: { ids: {}, card: {}, tags: {}, meta: {} } };
    const encoding = { ids: { explode: false }, card: { style: 'deepObject' } };
    const operation = taking('application/x-www-form-urlencoded', schema, encoding);
    const body = {
      ids: [1, 2],
      card: { owners: [{ name: 'é' }] },
      tags: ['a', 'b'],
      meta: { a: 1 },
    };
    const request = await (await imported(documentOf(operation))).send({ body });
    expect(decodeURIComponent(request.body)).toBe(
      'ids=1,2&card[owners][0][name]=é&tags=a&tags=b&meta={"a":1}',
    );
  });

  test('that is multipart carries files, and no name can start another part', async () => {
    const pages = { type: 'array', items: { contentMediaType: 'image/png' } };
    const operation = taking('multipart/form-data', { properties: { pages, meta: {} } });
    const { send, check } = await imported(documentOf(operation, { openapi: '3.1.0' }));
    const name = 'a"\r\n\r\n.txt';
    const body = { pages: ['YQ==', { bytes: 'Yg', name, mimeType: 'text/plain' }], meta: { a: 1 } };
    const form = await formOf(await send({ body }));
    const files = form
      .getAll('pages')
      .map(async (file) => [file.name, file.type, await file.text()]);
    expect(await Promise.all(files)).toEqual([
      ['pages', 'image/png', 'a'],
      [name, 'text/plain', 'b'],
    ]);
    expect(form.get('meta')).toBe('{"a":1}');
    expect(() => check({ body: { pages: [{ bytes: '', mimeType: 'a/b\r\nX: y' }] } })).toThrow(
      'media type',
    );
  });
});

test('Swagger 2.0 gives its lists, forms, bodies and base path', async () => {
  const list = (name, place, collectionFormat?) => ({
    name,
    in: place,
    type: 'array',
    items: { type: 'integer' },
    collectionFormat,
  });
  const swagger = (parameters) =>
    documentOf(
      { parameters, produces: ['text/csv'] },
      { swagger: '2.0', host: 'elsewhere.invalid', basePath: '/v2' },
    );
  const document = swagger([
    list('a', 'query'),
    list('b', 'query', 'multi'),
    list('c', 'query', 'tsv'),
    list('d', 'formData', 'pipes'),
    { name: 'scan', in: 'formData', type: 'file', required: true },
  ]);
  const both = [1, 2];
  const request = await (
    await imported(document)
  ).send({ a: both, b: both, c: both, body: { d: both, scan: 'YQ==' } });
  expect(request).toMatchObject({
    url: '/base/x?a=1,2&b=1&b=2&c=1%092',
    headers: { accept: 'text/csv, */*;q=0.5' },
  });
  const form = await formOf(request);
  expect([form.get('d'), await form.get('scan').text()]).toEqual(['1|2', 'a']);
  const { url, server } = await described(document);
  expect(url).toBe(`${server.url}/v2`);

  const schema = { type: 'string', 'x-nullable': true };
  const withBody = await imported(swagger([{ name: 'pet', in: 'body', required: true, schema }]));
  expect(withBody.schema).toMatchObject({
    properties: { body: { type: ['string', 'null'] } },
    required: ['body'],
  });
});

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
  const { definitions, leftOut } = await described({
    openapi: '3.0.3',
    servers: [{ url: '/v1' }],
    components: { schemas: { Loop: ref('Loop') } },
    paths: {
      '/good/{id}': { get: { responses: { 200: ref('Gone') } }, trace: {} },
      '/inner': post('inner', { servers: [{ url: '/v1/more' }] }),
      '/a': post('dangling', json(ref('Gone'))),
      '/b': post('loop', json(ref('Loop'))),
      '/c': post('typo', json({ type: 'int' })),
      '/d': post('mixed', taking('multipart/mixed', {})),
      '/e': post('elsewhere', { servers: [{ url: '/v2' }] }),
      '/f': post('place', { parameters: [{ name: 'a', in: 'fragment' }] }),
      '/g': post('header', { parameters: [{ name: 'a b', in: 'header' }] }),
      '/h': post('inner', {}),
      '/%2E%2e/admin': post('climbs', {}),
      '@other': post('authority', {}),
    },
  });
  expect(definitions.map(({ name, request }) => [name, request.path])).toEqual([
    ['get_good_by_id', '/good/{id}'],
    ['inner', '/more/inner'],
  ]);
  expect(leftOut.map(({ name, reason }) => `${name}: ${reason}`)).toEqual(
    [
      /^trace_good_by_id: TRACE would show/,
      /^dangling: the \$ref to #\/components\/schemas\/Gone cannot be followed/,
      /^loop: the \$ref to .*Loop cannot be followed/,
      /^typo: .*properties\.body\.type/,
      /^mixed: a body of multipart\/mixed cannot be written/,
      /^elsewhere: it has a server of its own/,
      /^place: the parameter a has a bad "in"/,
      /^header: the parameter a b has a bad "name"/,
      /^inner: POST \/h has the same name as POST \/inner/,
      /^climbs: .*outside the base URL/,
      /^authority: .*start with \//,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
});

describe('reading a description', () => {
  const referringTo = ($ref) => documentOf(json({ $ref }));
  const YAML = "openapi: 3.0.3\npaths:\n  /x:\n    $ref: 'parts/x.yaml'\n";
  const PART =
    "post: { requestBody: { content: { application/json: { schema: { $ref: '#/x-name' } } } } }\nx-name: { type: string }";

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

  test('reaches no other origin, and a fetched one no file', async () => {
    const other = await serve({ '/name.json': { type: 'string' } });
    const path = join(folder, 'name é.json');
    writeFileSync(path, '{"type":"string"}');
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
    ['never comes', () => {}, 'no answer within 500 ms'],
  ])('that %s names the place and the cause', async (_name, content, cause) => {
    const server = await serve({ '/api': content });
    const timeout = typeof content === 'function' ? 500 : 20_000;
    const error = await read(`${server.url}/api`, { timeout }).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(UserError);
    expect(error.message).toMatch(new RegExp(`^${server.url}/api .*${cause}`));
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
