import fc from 'fast-check';
import { parseJson } from '../../../src/platform/json/json.js';
import { RequestWriter } from '../../../src/upstreams/rest/operation.js';
import { call, completedWith, data } from '../harness.js';
import { described, documentOf, imported, json, taking } from './openapi-documents.js';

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
    ['cookie', { style: 'cookie' }, ['v=a%20b', 'v=a; v=b%2Cc', 'r=1; g=true']],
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

  test.each([
    { in: 'query' },
    { in: 'querystring', content: { 'application/x-www-form-urlencoded': {} } },
  ])('that is an object with a list in it repeats the name, with %j', async (how) => {
    const { send } = await imported(documentOf({ parameters: [{ name: 'pageable', ...how }] }));
    const { url } = await send({ pageable: { page: 0, sort: ['title', 'id'], range: { to: 2 } } });
    expect(decodeURIComponent(url)).toBe('/base/x?page=0&sort=title&sort=id&range={"to":2}');
  });

  test.each(['/x/{id:int}', '/x/{+id}', '/x/:id', '/x/<int:id>', 'x/{id}{?q}', '/x/{id}#again'])(
    'fills the path %s',
    async (path) => {
      const parameters = [{ name: 'id', in: 'path' }];
      const { send } = await imported(documentOf({ parameters }, { path }), { query: '?key=k' });
      expect((await send({ id: 7 })).url).toBe('/base/x/7?key=k');
    },
  );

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

describe('a patch', () => {
  const [STEPS, MERGE, STRATEGIC] = ['json-patch', 'merge-patch', 'strategic-merge-patch'].map(
    (kind) => `application/${kind}+json`,
  );
  const offering = (...types) => {
    const content = Object.fromEntries(types.map((type) => [type, { schema: { type: 'object' } }]));
    return documentOf({ requestBody: { content } }, { method: 'patch' });
  };
  const typeOf = async ({ send }, body) => (await send({ body })).headers['content-type'];

  test('goes in the media type that fits its shape', async () => {
    const skill = await imported(offering(STEPS, MERGE, STRATEGIC));
    expect(await typeOf(skill, { a: 1 })).toBe(MERGE);
    expect(await typeOf(skill, [{ op: 'remove', path: '/a' }])).toBe(STEPS);
  });

  test.each([
    ['headers', STRATEGIC, STRATEGIC, '{"a":1}'],
    ['headers', 'application/json', MERGE, '{"a":1}'],
    ['own', 'application/json', 'application/json', '{"a":1}'],
    ['own', 'application/x-www-form-urlencoded', 'application/x-www-form-urlencoded', 'a=1'],
  ])('with %s of Content-Type %s goes as %s', async (level, type, expected, content) => {
    const { send } = await imported(offering(STEPS, MERGE), { [level]: { 'content-type': type } });
    const { headers, body } = await send({ body: { a: 1 } });
    expect([headers['content-type'], String(body)]).toEqual([expected, content]);
  });
});

describe('a file in a form', () => {
  const binary = { type: 'string', format: 'binary' };
  const file = { bytes: 'YQ==', name: 'a.png' };
  const withField = (schema) => ({ type: 'object', properties: { file: schema } });
  const SHEET = 'application/vnd.openxmlformats-officedocument.spreadsheetml.sheet';
  const uploading = (schema, encoding?) =>
    imported(documentOf(taking('multipart/form-data', schema, encoding), { openapi: '3.1.0' }));

  test.each([
    [binary, undefined, file],
    [{ type: 'array', items: binary }, undefined, [file]],
    [withField({}), undefined, { file }],
    [withField({ type: 'array', items: {} }), undefined, { file: [file] }],
    [withField({ contentMediaType: 'text/csv' }), undefined, { file }],
    [withField({ type: 'string', contentMediaType: SHEET }), undefined, { file }],
    [withField({ type: 'string' }), { file: { contentType: 'image/*' } }, { file }],
    [{ additionalProperties: binary }, undefined, { file }],
  ])('of %j with the encoding %j arrives as a file', async (schema, encoding, body) => {
    const arrived = (await formOf(await (await uploading(schema, encoding)).send({ body }))).get(
      'file',
    );
    expect([arrived.name, await arrived.text()]).toEqual(['a.png', 'a']);
  });

  test("that is the whole body may be a message's file part", async () => {
    const { skill, server } = await uploading(binary);
    await call(skill, [{ kind: 'file', file }]);
    expect((await formOf(server.requests.at(-1))).get('file').name).toBe('a.png');
  });

  test('follows the other fields', async () => {
    const { send } = await uploading(withField(binary));
    const form = await formOf(await send({ body: { file, attributes: { name: 'a' } } }));
    expect([...form.keys()]).toEqual(['attributes', 'file']);
  });
});

test.each([
  [{ query: json({}) }, 'QUERY'],
  [{ additionalOperations: { COPY: json({}) } }, 'COPY'],
  [{ POST: { parameters: [{ name: 'a', in: 'body' }] } }, 'POST'],
])('the operation of %j is imported', async (item, method) => {
  const { send } = await imported({ openapi: '3.2.0', paths: { '/x': item } });
  const request = await send({ body: [1] });
  expect([request.method, String(request.body)]).toEqual([method, '[1]']);
});

test.each([
  [
    'get',
    304,
    [],
    completedWith(data({ status: 304, message: 'Not Modified', location: '/next' })),
  ],
  [
    'post',
    303,
    [303],
    completedWith(data({ status: 303, message: 'See Other', location: '/next' })),
  ],
  ['get', 416, [416], { outcome: 'rejected' }],
  ['get', 302, [], { outcome: 'failed' }],
  ['post', 307, [307], { outcome: 'failed' }],
  ['get', 401, [401], { outcome: 'failed' }],
])(
  'a %s that gets a %d, and declares %j, ends as it should',
  async (method, status, declared, ending) => {
    const parameters = [{ name: 'If-None-Match', in: 'header' }];
    const responses = Object.fromEntries(declared.map((code) => [code, {}]));
    const reply = (response) => {
      const location = `http://${response.req.headers.host}/next`;
      response.writeHead(status, { location, 'content-encoding': 'gzip' }).end();
    };
    const { skill } = await imported(documentOf({ parameters, responses }, { method }), {
      files: { '/base/x': reply },
    });
    expect(await call(skill, data({ 'If-None-Match': '"a"' }))).toMatchObject(ending);
  },
);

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
