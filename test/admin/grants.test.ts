import { once } from 'node:events';
import { App, configWith, connect, Customer, newKey } from '../oauth/support.js';
import { Gateway } from '../support/gateway.js';
import { startSkill } from '../support/mock-skill.js';
import { eventually } from '../support/servers.js';
import { adminClient } from './support/admin-client.js';

const NAME = '=Notes <b>app</b>';

let gateway, skill, admin, auditor;
// One account has two keys. The first has two grants, and the second has one.
let key, otherKey, grants;

async function grantAndCall(withKey, metadata?) {
  const app = await App.register(gateway, metadata);
  const tokens = await app.connect(await Customer.withKey(gateway, withKey));
  expect((await gateway.send(tokens, 'read')).status).toBe(200);
  const listed = await admin.all('/grants', { account: withKey.account });
  return listed.find(({ client }) => client === app.id);
}

beforeAll(async () => {
  skill = await startSkill();
  gateway = await Gateway.start(configWith(skill));
  [admin, auditor] = [await adminClient(gateway, 'admin'), await adminClient(gateway, 'auditor')];
  key = await newKey(gateway, { account: 'acme' });
  otherKey = await newKey(gateway, { account: 'acme', subject: 'bob' });
  await gateway.send({ token: key.key }, 'read');
  grants = [
    await grantAndCall(key, { client_name: NAME }),
    await grantAndCall(key),
    await grantAndCall(otherKey),
  ];
  await grantAndCall(await newKey(gateway));
});
afterAll(() => Promise.all([gateway?.destroy(), skill.close()]));

const idsOf = (items) => items.map(({ id }) => id);

test("an account's grants are listed newest first, in pages, and an export is recorded", async () => {
  const listed = await auditor.all('/grants', { account: 'acme', limit: 1 });
  expect(idsOf(listed)).toEqual(idsOf(grants).reverse());
  expect(listed[2]).toMatchObject({ clientName: NAME, keyId: key.id, status: 'active' });
  expect(idsOf(await auditor.all('/grants', { subject: 'bob' }))).toEqual([grants[2].id]);

  expect(await auditor.get('/grants?account=acme&format=csv')).toContain(`'${NAME}`);
  expect(await admin.all('/changes', { action: 'grants.export' })).toHaveLength(1);
});

test("a key's filter finds its grants' calls too, in calls, exports and usage", async () => {
  const filter = { credential: key.id };
  const expected = [
    { credential: grants[1].id, clientName: 'Notes' },
    { credential: grants[0].id, clientName: NAME, client: grants[0].client },
    { credential: key.id, clientName: null },
  ];
  expect(await admin.all('/calls', filter)).toMatchObject(expected);
  expect(await admin.lines('/calls', filter)).toMatchObject(expected);
  expect(await admin.all('/usage', filter)).toMatchObject([{ calls: 3 }]);
  expect(await admin.all('/calls', { credential: grants[0].id })).toMatchObject([expected[1]]);
  expect(await admin.all('/calls', { ...filter, account: 'another' })).toEqual([]);
});

test('the command line lists grants, and names the app of each call', async () => {
  const app = `…${grants[0].client.slice(-6)} “${NAME}”`;
  const { stdout } = await gateway.cli(['grants', '--account', 'acme']);
  expect(stdout.split('\n').find((line) => line.startsWith(grants[0].id))).toContain(app);
  expect((await gateway.cli(['calls', '--credential', key.id])).stdout).toContain(app);
});

test("following a key's calls includes its grants', and no others", async () => {
  const follower = gateway.spawn(['calls', '--follow', '--json', '--credential', otherKey.id]);
  let printed = '';
  follower.stdout.on('data', (chunk) => (printed += chunk));
  try {
    await eventually(() => printed.endsWith('\n'));
  } finally {
    follower.kill();
    await once(follower, 'close');
  }
  expect(JSON.parse(printed).credential).toBe(grants[2].id);
});

test('an admin revokes a grant, on the record and once, and its key goes on working', async () => {
  const owner = await newKey(gateway);
  const { app, tokens } = await connect(gateway, owner);
  const [{ id }] = await admin.all('/grants', { account: owner.account });
  expect((await auditor.request('DELETE', `/keys/${id}`)).status).toBe(403);
  expect((await gateway.send(tokens, 'read')).status).toBe(200);

  const { stdout } = await gateway.cli(['grants', 'revoke', id, '--reason', 'laptop lost']);
  expect(stdout).toContain(`The grant ${id}`);
  expect((await gateway.send(tokens, 'read')).status).toBe(401);
  expect((await app.refresh(tokens)).error).toBe('invalid_grant');
  expect((await gateway.send({ token: owner.key }, 'read')).status).toBe(200);

  expect(await admin.delete(`/keys/${id}`)).toMatchObject({ id, kind: 'grant' });
  expect(await admin.all('/changes', { action: 'grant.revoke' })).toMatchObject([
    { account: owner.account, target: id, reason: 'laptop lost', after: { status: 'revoked' } },
  ]);
  expect((await admin.request('DELETE', '/keys/grant_unknown')).status).toBe(404);
});
