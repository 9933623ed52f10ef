import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Gateway } from '../support/gateway.js';
import { answer, startSkill } from '../support/mock-skill.js';
import { startMcpServer } from '../support/upstreams/mcp-server.js';

const operation = (operationId, parameters = []) => ({ get: { operationId, parameters } });

let paths, api, tools, gateway;
const lock = () => readFileSync(join(gateway.folder, 'ostiary.lock.json'), 'utf8');
const run = (...args) => gateway.cli(args);
const configure = (services) =>
  gateway.configure({ plans: { pro: { default: 'unlimited' } }, services });
const shop = { openapi: '${SHOP}', include: '*', headers: { key: '${KEY}' } };

beforeAll(async () => {
  paths = { '/orders': operation('list') };
  api = await startSkill({
    docs: (_call, response) =>
      answer(response, { openapi: '3.1.0', servers: [{ url: '/v2' }], paths }, paths ? 200 : 500),
  });
  tools = await startMcpServer('2.x');
  const env = { SHOP: `${api.url}/docs/path-secret?key=query-secret`, KEY: 'header-secret' };
  gateway = await Gateway.create(undefined, env);
  configure({ shop, maths: { mcp: tools.url, include: 'add' } });
});
afterAll(() => Promise.all([api.close(), tools.close(), gateway.destroy()]));

test('check asks for a sync, which can go one service at a time', async () => {
  expect(await run('sync', '--check')).toMatchObject({ code: 1 });
  expect(readdirSync(gateway.folder)).toEqual(['ostiary.yaml']);

  expect((await run('sync', 'shop')).stdout).toContain('+ shop_list  GET /orders  (read-only)');
  expect(await run('check')).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/services.maths: is not in the lock\nRun "ostiary sync"/),
  });

  expect((await run('sync')).stdout).toMatch(/shop: 1 skill, unchanged\n\nmaths: 1 skill, 1 added/);
  expect(readdirSync(gateway.folder)).toEqual(['ostiary.lock.json', 'ostiary.yaml']);
  expect(lock()).not.toMatch(/secret|127\.0/);
  const { code, stdout } = await run('check', '--skills');
  expect(stdout).toMatch(/^ok +shop .*as in the lock\nok +maths /m);
  expect([code, tools.runs]).toEqual([0, []]);
});

test('a lock of the first format passes --check, and a sync rewrites it', async () => {
  const current = lock();
  const old = current.replace('"format": 2', '"format": 1');
  writeFileSync(join(gateway.folder, 'ostiary.lock.json'), old);
  expect([(await run('sync', '--check')).code, lock()]).toEqual([0, old]);
  expect([(await run('sync')).code, lock()]).toEqual([0, current]);
});

test('--check shows a drift, and writes nothing', async () => {
  const before = lock();
  const limit = { name: 'limit', in: 'query', schema: { type: 'integer' } };
  paths = { '/orders': operation('list', [limit]) };
  expect(await run('sync', '--check')).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('~ shop_list\n      + argument limit (integer, optional)\n'),
  });
  expect((await run('check', '--skills')).stdout).toMatch(/^FAILED +shop .*differs from the lock/m);
  expect(lock()).toBe(before);
});

test('a service that cannot be read is named, and leaves the lock as it was', async () => {
  const [before, served] = [lock(), paths];
  paths = undefined;
  configure({ shop, maths: { mcp: tools.url, include: 'shout' } });
  const { code, stderr } = await run('sync');
  paths = served;
  expect([code, lock()]).toEqual([1, before]);
  expect(stderr).toMatch(/^services.shop: .*500.*\nNothing was written/);
  expect(stderr).not.toContain('secret');
});

test('a service that has left the file leaves the lock', async () => {
  configure({ shop });
  expect((await run('sync')).stdout).toContain('maths: no longer configured, 1 skill removed');
  expect(Object.keys(JSON.parse(lock()).services)).toEqual(['shop']);
  expect((await run('sync', '--check')).code).toBe(0);
});
