// The life of a grant, on two replicas whose publicUrl has a path.

import { GrantStore } from '../../src/identity/grants/grant-store.js';
import { DailyTotals } from '../../src/metering/ledger/daily-totals.js';
import { Purge } from '../../src/retention/purge.js';
import { describeOnPostgres, open } from '../support/databases.js';
import { Gateway } from '../support/gateway.js';
import { startSkill } from '../support/mock-skill.js';
import { eventually, inParallel } from '../support/servers.js';
import {
  admin,
  App,
  configWith,
  connect,
  Customer,
  mcp,
  newKey,
  postForm,
  register,
} from './support.js';
import { amendmentsOn } from '../support/seals.js';

const DAY = 86_400_000;
const publicUrl = 'http://agents.example.com/team';

describeOnPostgres('grants on two replicas', (postgres) => {
  let one, two, skill, database;
  beforeAll(async () => {
    skill = await startSkill();
    const env = await postgres.env();
    database = await open({ databaseUrl: env.DATABASE_URL });
    [one, two] = await inParallel(2, () => Gateway.start({ ...configWith(skill), publicUrl }, env));
    one.publicUrl = publicUrl;
  });
  afterAll(() => Promise.all([one.destroy(), two.destroy(), skill.close(), database.close()]));

  const statusesOf = (tokens) =>
    Promise.all([one, two].map(async (gateway) => (await mcp(gateway, tokens, '/mcp')).status));
  const isRefused = (tokens) =>
    eventually(async () => (await statusesOf(tokens)).join() === '401,401');
  const grantsOf = ({ account }, filter = {}) =>
    new GrantStore(database.prisma).list({ account, ...filter });
  const edit = ({ account }, data) =>
    database.prisma.grant.updateMany({ where: { account }, data });
  const ago = (ms) => new Date(Date.now() - ms);
  const rotate = ({ id }, body = {}) => admin(one, 'POST', `/keys/${id}/rotate`, body);
  const revoke = ({ id }) => admin(one, 'DELETE', `/keys/${id}`);

  async function connected(terms?) {
    const key = await newKey(one, terms);
    const { app, tokens } = await connect(one, key, { resource: `${publicUrl}/mcp` });
    expect(await statusesOf(tokens)).toEqual([200, 200]);
    return { key, app, tokens };
  }

  test('has its metadata where a client looks for an issuer with a path', async () => {
    const path = '/.well-known/oauth-authorization-server';
    expect((await one.get(`${path}/team`)).body).toMatchObject({
      issuer: publicUrl,
      authorization_endpoint: `${publicUrl}/oauth/authorize`,
    });
    expect((await one.get(`${path}/other`)).status).toBe(404);
  });

  test('names its cookie after its path, so that a gateway beside it keeps its own', async () => {
    const { cookies } = await Customer.withKey(one, await newKey(one));
    expect([...cookies.keys()]).toEqual(['ostiary-portal-team']);
  });

  test('redeems a code once, though both replicas get it at the same time', async () => {
    const app = new App(one, (await register(two)).body.client_id);
    const back = await app.ask(await Customer.withKey(one, await newKey(one)));
    const replies = await Promise.all([one, two].map((gateway) => app.redeem(back, {}, gateway)));
    const granted = replies.filter(({ status }) => status === 200);
    expect(granted).toHaveLength(1);
    await isRefused({ token: granted[0].body.access_token });
  });

  test('takes a used refresh token for 30 seconds, and a later use ends the grant', async () => {
    const { key, app, tokens } = await connected();
    const twins = await inParallel(6, (n) => app.refresh(tokens, {}, [one, two][n % 2]));
    for (const twin of twins) expect(await statusesOf(twin)).toEqual([200, 200]);
    const latest = await app.refresh(twins[5]);
    expect((await app.refresh(tokens)).token).toBeDefined();

    await edit(key, { rotations: [ago(-DAY), ago(31_000)] });
    expect((await app.refresh(twins[0], {}, two)).token).toBeDefined();
    expect((await app.refresh(tokens, {}, two)).error).toBe('invalid_grant');
    await isRefused(latest);
    expect((await app.refresh(latest)).error).toBe('invalid_grant');
  });

  test("follows its key's rotations, and outlives the old key", async () => {
    const { key, app, tokens } = await connected();
    const until = new Date(Date.now() + 30 * DAY);
    await rotate(await rotate(key, { overlap: '1s' }), { until });
    await eventually(async () => (await statusesOf({ token: key.key })).join() === '401,401');
    expect(await statusesOf(tokens)).toEqual([200, 200]);
    expect(await statusesOf(await app.refresh(tokens, {}, two))).toEqual([200, 200]);
    expect(await grantsOf(key, { keyId: key.id })).toMatchObject([{ until, revokedAt: null }]);
  });

  test.each([
    ['is revoked', revoke],
    ['is rotated with no overlap', (key) => rotate(key, { overlap: '0s' })],
    ['is revoked after a rotation', (key) => rotate(key).then(() => revoke(key))],
    ['has a successor that is revoked', (key) => rotate(key).then(revoke)],
    [
      'has a successor that is rotated with no overlap',
      (key) => rotate(key).then((next) => rotate(next, { overlap: '0s' })),
    ],
    ['has a successor that expires', (key) => rotate(key, { until: '3s' })],
  ])('ends when its key %s', async (_, change) => {
    const { key, app, tokens } = await connected();
    await change(key);
    await isRefused(tokens);
    expect((await app.refresh(tokens)).error).toBe('invalid_grant');
    expect(await grantsOf(key, { isActive: true })).toEqual([]);
  });

  test('ends on both replicas when an operator revokes it', async () => {
    const { key, tokens } = await connected();
    await revoke((await grantsOf(key))[0]);
    await isRefused(tokens);
  });

  test("made in an overlap, follows the new key; made with the new key, ignores the old one's end", async () => {
    const old = await newKey(one);
    const next = await rotate(old);
    const [byOld, byNext] = [await connect(one, old), await connect(one, next)];
    expect(await grantsOf(old, { keyId: next.id })).toHaveLength(2);
    await revoke(old);
    await isRefused(byOld.tokens);
    expect(await statusesOf(byNext.tokens)).toEqual([200, 200]);
  });

  test('notes its use, and expires after 90 days without any', async () => {
    const key = await newKey(one);
    const { app, tokens } = await connect(one, key);
    await edit(key, { createdAt: ago(200 * DAY), lastUsedAt: ago(89 * DAY) });
    const renewed = await app.refresh(tokens);
    await edit(key, { lastUsedAt: ago(91 * DAY) });
    expect((await app.refresh(renewed)).error).toBe('invalid_grant');
    await mcp(two, renewed, '/mcp');
    await eventually(async () => (await grantsOf(key, { isActive: true })).length === 1);
  });

  test('is verified without its row, unless its terms are too long for a token', async () => {
    const key = await newKey(one);
    const { app, tokens } = await connect(one, key);
    await edit(key, { claims: JSON.stringify({ groups: 'g'.repeat(20_000) }) });
    const long = await app.refresh(tokens);
    expect(long.token.length).toBeLessThan(500);
    expect((await mcp(one, long, '/mcp')).status).toBe(200);
    await database.prisma.grant.deleteMany({ where: { account: key.account } });
    expect([await statusesOf(tokens), await statusesOf(long)]).toEqual([
      [200, 200],
      [200, 401],
    ]);
  });

  test('stores nothing for a flood from outside, and a real client connects in the middle of it', async () => {
    const before = await database.prisma.grant.count();
    const flood = inParallel(100, async (n) => {
      const app = new App(one, (await register(one, { client_name: `Flood ${n}` })).body.client_id);
      await new Customer().fetch(app.authorizeUrl());
      await postForm(one, '/oauth/token', {
        grant_type: 'refresh_token',
        client_id: app.id,
        refresh_token: `ostr_${n}`,
      });
    });
    await Promise.all([flood, connected()]);
    expect(await database.prisma.grant.count()).toBe(before + 1);
  });

  test('bounds the grants that one person makes, and the rotations of one grant', async () => {
    const { key, app, tokens } = await connected();
    await edit(key, { rotations: Array(100).fill(new Date(Date.now() + DAY)) });
    expect((await app.refresh(tokens)).error).toBe('temporarily_unavailable');

    const row = await database.prisma.grant.findFirst({ where: { account: key.account } });
    const data = Array.from({ length: 499 }, (_, n) => ({ ...row, id: row.id + n, rotations: [] }));
    await database.prisma.grant.createMany({ data });
    const customer = await Customer.withKey(one, key);
    const fields = { ...(await customer.consentForm(app.authorizeUrl())), decision: 'allow' };
    expect((await customer.submit(one, '/oauth/consent', fields)).status).toBe(429);
  });

  test('is purged once it has ended and its calls have gone', async () => {
    const [live, revoked, abandoned] = [await connected(), await connected(), await newKey(one)];
    await live.app.ask(await Customer.withKey(one, abandoned));
    await revoke(revoked.key);
    const [{ id }] = await grantsOf(revoked.key);
    async function leftAfter(days) {
      const retention = { tasks: DAY, calls: 30 * DAY };
      await new Purge(database, new DailyTotals(database), amendmentsOn(database)).run(
        retention,
        Date.now() + days * DAY,
      );
      const count = ({ account }) => database.prisma.grant.count({ where: { account } });
      const revocations = database.prisma.revokedToken.count({ where: { jti: id } });
      return Promise.all([count(abandoned), revocations, count(revoked.key), count(live.key)]);
    }
    expect(await leftAfter(0)).toEqual([1, 1, 1, 1]);
    expect(await leftAfter(2)).toEqual([0, 1, 1, 1]);
    expect(await leftAfter(29)).toEqual([0, 0, 1, 1]);
    expect(await leftAfter(119)).toEqual([0, 0, 0, 1]);
    // A held call takes its app's name from its grant.
    const { account } = live.key;
    await database.prisma.legalHold.create({ data: { account, subject: '', placedBy: 'test' } });
    expect(await leftAfter(121)).toEqual([0, 0, 0, 1]);
    await database.prisma.legalHold.deleteMany();
    expect(await leftAfter(121)).toEqual([0, 0, 0, 0]);
  });
});
