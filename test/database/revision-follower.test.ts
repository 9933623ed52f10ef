import { RevisionFollower } from '../../src/platform/database/revision-follower.js';
import { describeOnPostgres, silentLog } from '../support/databases.js';

describeOnPostgres('a copy that follows a counter', (postgres) => {
  let db, follower, warn;
  const advance = () => db.$executeRaw`UPDATE gateway_state SET reloads = reloads + 1`;
  const goBackTo = (revision) => db.$executeRaw`
    WITH lost AS (DELETE FROM revision_stamps WHERE revision > ${revision})
    UPDATE gateway_state SET reloads = ${revision}`;

  /** The revision that each load started after. `during` runs inside the first. */
  async function loads(during?) {
    const starts = [];
    await follower.catchUp(async (after) => {
      if (starts.push(after ?? 'all') === 1) await during?.();
    });
    return starts;
  }

  beforeAll(async () => (db = (await postgres.open()).controlPrisma));
  beforeEach(async () => {
    await goBackTo(0);
    await advance();
    warn = jest.fn();
    follower = new RevisionFollower(db, 'reloads', { ...silentLog, warn });
    await loads();
  });

  test('reads only what is new, and everything after a load that failed', async () => {
    expect(await loads()).toEqual([]);
    await advance();
    expect(await loads()).toEqual([1n]);
    await advance();
    await expect(loads(() => Promise.reject(new Error('cut off')))).rejects.toThrow('cut off');
    expect(await loads()).toEqual(['all']);
    expect(warn).not.toHaveBeenCalled();
  });

  test.each([0, 1, 2])('reads everything after a restore and %i new changes', async (changes) => {
    await goBackTo(0);
    for (let made = 0; made < changes; made++) await advance();
    expect([await loads(), await loads()]).toEqual([['all'], []]);
    expect(warn).toHaveBeenCalledTimes(1);
  });

  test('notices the loss of a change that was made while it was loading', async () => {
    await advance();
    await loads(advance);
    await db.$executeRaw`UPDATE revision_stamps SET stamp = DEFAULT WHERE revision = 3`;
    expect(await loads()).toEqual(['all']);
  });

  test('loads again if the database goes back while it is loading', async () => {
    await advance();
    expect(await loads(() => goBackTo(1))).toEqual([1n, 'all']);
  });
});
