// Every name here resolves to a server of this file on loopback, so nothing else can be reached.

import { createServer } from 'node:net';
import { once } from 'node:events';
import { ClientDocuments } from '../../src/identity/grants/client-documents.js';
import { isPublicAddress } from '../../src/identity/grants/public-fetch.js';
import { BoundedClient } from '../../src/platform/http/client.js';
import { listen } from '../support/servers.js';

const [DEPLOYED, LOCAL] = ['https://agents.example.com', 'http://localhost:8080'];
const REDIRECT = 'http://localhost/callback';

test.each([
  ...['0.0.0.0', '10.1.2.3', '100.64.0.1', '127.0.0.2', '169.254.1.1', '172.16.0.1', '192.168.0.1'],
  ...['192.0.0.8', '198.18.0.1', '224.0.0.1', '240.0.0.1', '255.255.255.255'],
  ...['::', '::1', 'fe80::1', 'fd00::1', 'fec0::1', 'ff02::1', '2001:db8::1'],
  ...['::ffff:a00:1', '::a00:1', '64:ff9b::a00:1', '2002:a00:1::', '2001::a00:1'],
])('%s is not public', (address) => {
  expect(isPublicAddress(address)).toBe(false);
});

test.each(['11.0.0.1', '172.32.0.1', '2a00::1'])('%s is public', (address) => {
  expect(isPublicAddress(address)).toBe(true);
});

describe('a document at a private address', () => {
  let server, port;
  let connections = 0;
  beforeAll(async () => {
    server = createServer((socket) => {
      connections++;
      socket.destroy();
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    port = server.address().port;
  });
  afterAll(() => server.close());

  test.each([
    [DEPLOYED, 'https://127.0.0.1'],
    [DEPLOYED, 'https://localhost'],
    [DEPLOYED, 'https://[::ffff:7f00:1]'],
    [DEPLOYED, 'https://app.localhost'],
    [LOCAL, 'https://app.localhost'],
  ])('is not fetched by a gateway at %s from %s', async (publicUrl, origin) => {
    const documents = new ClientDocuments(async () => ['127.0.0.1']);
    const found = documents.find(`${origin}:${port}/client.json`, publicUrl, '');
    await expect(found).rejects.toThrow('its host has no public address');
    expect(connections).toBe(0);
  });

  test('is contacted if both it and the gateway are on loopback', async () => {
    const documents = new ClientDocuments(async () => []);
    await expect(documents.find(`https://127.0.0.1:${port}/a`, LOCAL, '')).rejects.toThrow();
    expect(connections).toBe(1);
  });
});

test("a flood of slow names takes only its sender's share of the fetches", async () => {
  let finish;
  const slow = new Promise((resolve) => (finish = resolve));
  const documents = new ClientDocuments(async (name) => (name === 'slow.localhost' ? slow : []));
  const find = (name, asker) =>
    documents
      .find(`https://${name}.localhost/client.json`, DEPLOYED, asker)
      .catch(({ message }) => message);
  const flood = Array.from({ length: 200 }, () => find('slow', 'flooder'));
  expect(await find('quick', 'another')).toContain('its host has no public address');
  finish([]);
  const refused = (await Promise.all(flood)).filter((message) => message.startsWith('too many'));
  expect(refused).toHaveLength(196);
});

describe('a document on loopback', () => {
  let host, serve, paths, documents;
  beforeAll(async () => {
    host = await listen((request, response) => {
      paths.push(request.url);
      serve(response);
    });
  });
  afterAll(() => host.close());
  beforeEach(() => {
    paths = [];
    documents = new ClientDocuments(async () => []);
  });

  const find = (id = `${host.url}/client.json`, publicUrl = LOCAL) =>
    documents.find(id, publicUrl, '');
  function publish(changes, headers = {}) {
    const document = {
      client_id: `${host.url}/client.json`,
      redirect_uris: [REDIRECT],
      ...changes,
    };
    serve = (response) => response.writeHead(200, headers).end(JSON.stringify(document));
  }

  test('is reached by a client that takes its address from `lookup`, not from the system', async () => {
    publish({});
    const lookup = (_name, _options, done) => done(null, [{ address: '127.0.0.1', family: 4 }]);
    const spy = jest.fn(lookup);
    const client = new BoundedClient({ timeoutMs: 60_000, maxReplyBytes: 1000, lookup: spy });
    expect((await client.send(`http://localhost:${host.port}/client.json`, {})).status).toBe(200);
    expect(spy).toHaveBeenCalledTimes(1);
    await client.close();
  });

  test('may prefer private_key_jwt if it also allows none', async () => {
    publish({
      client_name: 'Notes',
      token_endpoint_auth_method: 'private_key_jwt',
      token_endpoint_auth_methods_supported: ['none', 'private_key_jwt'],
    });
    const client = await find();
    expect(client).toMatchObject({ name: 'Notes', publisher: `127.0.0.1:${host.port}` });
    expect(client.mayRedirectTo('http://localhost:5000/callback')).toBe(true);
    expect(client.mayRedirectTo('http://localhost:5000/other')).toBe(false);
  });

  test.each([
    [{ client_id: 'https://other.example/client.json' }, 'its client_id is not its own URL'],
    [{ redirect_uris: undefined }, 'redirect_uris must list'],
    [{ client_secret: 'secret' }, 'must not hold a client_secret'],
    [
      { token_endpoint_auth_method: 'private_key_jwt' },
      'must allow the authentication method none',
    ],
    [{ logo_uri: 'x'.repeat(6000) }, 'it is over 5120 bytes'],
  ])('is refused for a fault, which is not cached (%#)', async (changes, message) => {
    publish(changes);
    await expect(find()).rejects.toThrow(message);
    publish({});
    await expect(find()).resolves.toBeDefined();
  });

  test('is not followed through a redirect', async () => {
    serve = (response) => response.writeHead(302, { location: '/moved.json' }).end();
    await expect(find()).rejects.toThrow('answered 302');
    expect(paths).toEqual(['/client.json']);
  });

  test.each([
    [{}, 1],
    [{ 'cache-control': 'no-store' }, 2],
    [{ 'cache-control': 'max-age=0' }, 2],
  ])('with the headers %j is fetched %i times for two requests', async (headers, count) => {
    publish({}, headers);
    await find();
    await find();
    expect(paths).toHaveLength(count);
  });

  test.each(['/', '/a/../client.json', '/client.json#a', `/${'a'.repeat(600)}`])(
    'is not fetched from a malformed URL (%#)',
    async (path) => {
      await expect(find(host.url + path)).rejects.toThrow('expected a short URL in normal form');
      expect(paths).toEqual([]);
    },
  );

  test('is not fetched over http by a deployed gateway', async () => {
    await expect(find(undefined, DEPLOYED)).rejects.toThrow('expected https');
    expect(paths).toEqual([]);
  });
});
