import { describeOnPostgres } from '../support/databases.js';
import { messageTo, newCaller } from '../support/gateway.js';
import { queryOnce } from '../support/postgres.js';
import { eventually } from '../support/servers.js';
import { keepBusy, uniqueMessage } from './support/load.js';
import { rawClient, rawRequest } from './support/raw-client.js';
import { useRig } from './support/rig.js';

// Longer than a test may take, so an exit that waits out the grace fails its test.
const ENDLESS_GRACE = { shutdownGrace: '1h' };
const inBackground = () => ({ ...messageTo('long'), configuration: { blocking: false } });

describeOnPostgres('SIGTERM', (postgres) => {
  const rig = useRig();
  let env;
  beforeAll(async () => {
    env = await postgres.env();
  });

  const callsOf = ({ account }) =>
    queryOnce(
      env.DATABASE_URL,
      `SELECT id, outcome, state FROM calls LEFT JOIN tasks USING (id, account) WHERE account = $1`,
      [account],
    );
  const endsOf = async (caller) => (await callsOf(caller)).map((row) => [row.outcome, row.state]);
  const stopsBeingReady = ({ adminUrl }) =>
    eventually(async () => (await fetch(`${adminUrl}/readyz`)).status === 503);

  test('under load, every admitted call is completed and answered', async () => {
    const gateway = await rig.start(env, ENDLESS_GRACE);
    const caller = await newCaller('open');
    const replies = [];
    const load = keepBusy(24, async () => {
      const params = uniqueMessage('slow');
      const reply = await gateway.rpc(caller, 'message/send', params).catch(() => null);
      if (reply) replies.push(reply);
      else await gateway.exited;
    });
    await eventually(() => replies.length > 100);
    const exited = gateway.stop();
    expect(await exited.finally(() => load.stop())).toBe(0);

    expect(gateway.log.match(/^.*"outcome":"(?!completed).*$/gm)).toBeNull();
    expect(replies.filter(({ result }) => result?.status.state !== 'completed')).toEqual([]);
    const calls = await callsOf(caller);
    expect(calls.filter(({ state }) => state !== 'completed')).toEqual([]);
    expect(calls.map(({ id }) => id).sort()).toEqual(replies.map(({ result }) => result.id).sort());
    expect(rig.skill.callsBy(caller)).toHaveLength(calls.length);
  });

  test('it stops being ready, and waits for calls that nobody is waiting for', async () => {
    const gateway = await rig.start(env, ENDLESS_GRACE);
    const caller = await newCaller('open');
    await gateway.rpc(caller, 'message/send', inBackground());
    // Pipelined, as the replies behind the first never get the socket or hear that it closed.
    const sends = [1, 2, 3].map(() => rawRequest(caller, 'message/send', messageTo('held')));
    const impatient = await rawClient(gateway, sends.join(''));
    await rig.seen(caller, 4);
    impatient.socket.destroy();

    const exited = gateway.stop();
    await stopsBeingReady(gateway);
    await eventually(() => gateway.get('/healthz').then(() => false, Boolean));
    expect((await fetch(`${gateway.adminUrl}/healthz`)).status).toBe(200);
    gateway.process.kill('SIGTERM');
    rig.release();
    await eventually(() => gateway.process.exitCode !== null);
    expect(await exited).toBe(0);
    expect(await endsOf(caller)).toEqual(Array(4).fill(['completed', 'completed']));
  });

  test('calls that outlast shutdownGrace become failed', async () => {
    const gateway = await rig.start(env, { shutdownGrace: '300ms' });
    const caller = await newCaller('open');
    await gateway.rpc(caller, 'message/send', inBackground());
    const waiting = gateway.send(caller, 'held');
    await rig.seen(caller, 2);
    expect(await gateway.stop()).toBe(0);
    const { status } = (await waiting).result;
    expect(status.state).toBe('failed');
    expect(status.message.parts[0].text).toMatch(/shut down/);
    expect(await endsOf(caller)).toEqual(Array(2).fill(['failed', 'failed']));
  });

  test('a call that is admitted after the grace is not left running', async () => {
    const gateway = await rig.start(env, { shutdownGrace: '0s' });
    const caller = await newCaller('open');
    const lock = `SELECT pg_advisory_xact_lock(account_lock_key($1)), pg_sleep(1.5)`;
    const hasLock = (granted) => async () => {
      const sql = `SELECT FROM pg_locks WHERE locktype = 'advisory' AND granted = $1`;
      return (await queryOnce(env.DATABASE_URL, sql, [granted])).length > 0;
    };
    const locked = queryOnce(env.DATABASE_URL, lock, [caller.account]);
    await eventually(hasLock(true));
    const waiting = gateway.send(caller, 'held').catch(() => null);
    await Promise.race([eventually(hasLock(false)).catch(() => {}), locked]);
    expect(await gateway.stop()).toBe(0);
    expect((await waiting)?.result.status.state).toBe('failed');
    expect(await endsOf(caller)).toMatchObject([[expect.any(String), 'failed']]);
  });

  test('an answer that comes while the database is down is saved before the exit', async () => {
    const gateway = await rig.start(env, ENDLESS_GRACE);
    const caller = await newCaller('open');
    const waiting = gateway.send(caller, 'held');
    await rig.seen(caller);
    await postgres.crash();
    const exited = gateway.stop();
    rig.release();
    await postgres.restart();
    expect((await waiting).result.status.state).toBe('completed');
    expect(await exited).toBe(0);
    expect(await endsOf(caller)).toEqual([['completed', 'completed']]);
  });

  test.each([
    ['up', () => {}],
    ['frozen', () => postgres.freeze()],
    ['gone', () => postgres.crash()],
  ])('an idle gateway does not wait when the database is %s', async (_state, fault) => {
    const gateway = await rig.start(env, ENDLESS_GRACE);
    const silent = await rawClient(gateway);
    await fault();
    const code = await gateway.stop();
    postgres.thaw();
    silent.socket.destroy();
    expect(code).toBe(0);
    expect(gateway.log).toContain('"msg":"stopped"');
  });
});
