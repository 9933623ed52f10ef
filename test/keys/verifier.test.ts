import 'reflect-metadata';
import fc from 'fast-check';
import { ApiKeys } from '../../src/identity/keys/api-keys.js';
import {
  hashOfKey,
  idOfHash,
  isWellFormedKey,
  newKey,
  withoutKeys,
} from '../../src/identity/keys/key-format.js';
import { KeyRing } from '../../src/identity/keys/key-ring.js';
import { KeyStore } from '../../src/identity/keys/key-store.js';
import { KeyUses } from '../../src/identity/keys/key-uses.js';
import { RevisionFollower } from '../../src/platform/database/revision-follower.js';
import { describeOnPostgres, silentLog } from '../support/databases.js';
import { inParallel } from '../support/servers.js';

const DAY = 86_400_000;
const idOf = (key) => idOfHash(hashOfKey(key));

test('the checksum catches any one wrong, missing or added character', () => {
  const edits = [fc.nat(51), fc.constantFrom('', ...'0aZ_é'), fc.nat(1)] as const;
  const property = fc.property(...edits, (at, added, removed) => {
    const key = newKey();
    const typed = key.slice(0, at) + added + key.slice(at + removed);
    return isWellFormedKey(typed) === (typed === key);
  });
  fc.assert(property, { seed: 17, numRuns: 500 });
});

test('a key in any text is replaced by its id', () => {
  const property = fc.property(fc.string(), fc.string(), (before, after) => {
    const key = newKey();
    return withoutKeys(before + key + after) === before + idOf(key) + after;
  });
  fc.assert(property, { seed: 17 });
});

describeOnPostgres("a replica's copy of the keys", (postgres) => {
  let database, store, ring, uses, keys;
  const reasonOf = (key) =>
    keys.caller(key).then(
      () => 'accepted',
      ({ reason }) => reason,
    );

  async function stored(fields = {}) {
    const key = newKey();
    const owner = { account: 'acme', subject: 'acme', createdBy: 'test', createdAt: new Date() };
    await store.add({ id: idOf(key), hash: hashOfKey(key), skills: [], ...owner, ...fields });
    return key;
  }

  beforeAll(async () => {
    database = await postgres.open();
    store = new KeyStore(database.adminPrisma);
    // Neither is started, so there is no poll: every read is one that a request caused.
    [ring, uses] = [new KeyRing(database, silentLog), new KeyUses(database, silentLog)];
    keys = new ApiKeys(ring, uses);
  });
  afterEach(() => jest.restoreAllMocks());

  test('any number of made-up keys share a read, and mistyped ones cause none', async () => {
    await ring.refresh();
    const reads = jest.spyOn(RevisionFollower.prototype, 'catchUp');
    const lookups = jest.spyOn(KeyStore.prototype, 'changedAfter');
    expect(await reasonOf(`${newKey()}0`)).toBe('malformed key');
    expect(reads).not.toHaveBeenCalled();

    const reasons = await inParallel(2000, () => reasonOf(newKey()));
    expect(new Set(reasons)).toEqual(new Set(['unknown API key']));
    expect(reads.mock.calls.length).toBeLessThanOrEqual(2);

    reads.mockClear();
    const began = performance.now();
    for (let round = 0; round < 5; round++) await reasonOf(newKey());
    expect(reads.mock.calls.length).toBeLessThanOrEqual((performance.now() - began) / 45 + 1);
    expect(lookups).not.toHaveBeenCalled();
  });

  test('the whole hash has to match, not only the id', async () => {
    const key = newKey();
    await stored({ id: idOf(key) });
    expect(await reasonOf(key)).toBe('unknown API key');
  });

  test('thousands of keys are all read, and those that ended long ago are not kept', async () => {
    const ancient = await stored({ revokedAt: new Date(0) });
    await database.adminPrisma.$executeRaw`
      WITH next AS (UPDATE gateway_state SET key_revision = key_revision + 4500 RETURNING *)
      INSERT INTO api_keys (id, hash, account, subject, skills, created_at, created_by, revision)
      SELECT 'key_' || left(md5(n::text), 16), md5(n::text), 'a', 'a', '{}', now(), 'test',
             key_revision - n
      FROM next, generate_series(0, 4499) n`;
    expect(await reasonOf(await stored())).toBe('accepted');
    const many = await store.list('a', undefined, 5000);
    expect(many.filter(({ hash }) => ring.find(hash))).toHaveLength(4500);
    expect(ring.find(hashOfKey(ancient))).toBeUndefined();
  });

  test('a restored backup takes away the keys that it lacks', async () => {
    const lost = await stored();
    expect(await reasonOf(lost)).toBe('accepted');
    await database.adminPrisma.apiKey.deleteMany();
    await database.adminPrisma.gatewayState.updateMany({ data: { keyRevision: 0 } });
    const kept = await stored();
    expect([await reasonOf(kept), await reasonOf(lost)]).toEqual(['accepted', 'unknown API key']);
  });

  test('a clock that is put back restores a key, and a failover during that read is noticed', async () => {
    const live = await stored({ until: new Date(Date.now() + DAY) });
    const clock = jest.spyOn(Date, 'now').mockReturnValue(Date.now() + 30 * DAY);
    expect(await reasonOf(live)).toBe('unknown API key');
    clock.mockRestore();

    let lost;
    jest.spyOn(KeyStore.prototype, 'tokensRevokedAfter').mockImplementationOnce(async () => {
      lost = await stored();
      return [];
    });
    expect(await reasonOf(live)).toBe('accepted');
    expect(ring.find(hashOfKey(lost))).toBeDefined();
    await database.adminPrisma.apiKey.delete({ where: { id: idOf(lost) } });
    await database.adminPrisma.gatewayState.updateMany({ data: { keyRevision: { decrement: 1 } } });
    await ring.refresh();
    expect(await reasonOf(lost)).toBe('unknown API key');
  });

  test("a busy key's uses are one write, which never goes back in time", async () => {
    const key = await stored();
    const writes = jest.spyOn(KeyStore.prototype, 'recordUses');
    const began = Date.now();
    await inParallel(1000, () => keys.caller(key));
    await uses.beforeApplicationShutdown();
    expect(writes).toHaveBeenCalledTimes(1);
    await writes.mock.results[0].value;
    await store.recordUses([[idOf(key), 1000]]);
    expect((await store.one(idOf(key))).lastUsedAt.getTime()).toBeGreaterThanOrEqual(began);
  });
});
