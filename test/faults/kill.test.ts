import { describeEachDatabase } from '../support/databases.js';
import { messageTo, newCaller } from '../support/gateway.js';
import { eventually, sleep } from '../support/servers.js';
import { hastenDeadlines } from './support/deadlines.js';
import { expectNothingRanTwice, keepBusy, sendUntilTask, uniqueMessage } from './support/load.js';
import { ledgerOf, outcomesOf, remainingOf, useRig } from './support/rig.js';

const KILLS = 4;
const SETTINGS = { retention: { purgeEvery: '500ms' }, limits: { unmeteredPerSecond: 100_000 } };

describeEachDatabase('kill -9', (database) => {
  const rig = useRig();
  let gateway, abandoned;
  beforeAll(async () => {
    gateway = await rig.start(await database.env(), SETTINGS);
    // For the last test, so that on the embedded database their deadlines pass during the first.
    abandoned = await abandonCalls();
  }, 240_000);

  /** A server would keep this caller's lost calls open for half a minute, so they are hastened. */
  async function killAndRestart(hastened?) {
    await gateway.stop('SIGKILL');
    if (hastened && !database.isEmbedded) await hastenDeadlines(gateway.env.DATABASE_URL, hastened);
    await gateway.serve();
  }

  async function abandonCalls() {
    const caller = await newCaller('open');
    const params = { ...messageTo('longHang'), configuration: { blocking: false } };
    const { result: working } = await gateway.rpc(caller, 'message/send', params);
    const lost = gateway.send(caller, 'hang').catch(() => 'cut off');
    await rig.seen(caller, 2);
    await killAndRestart(caller);
    return { caller, working, lost };
  }

  test(`${KILLS} times under load loses no task, hides no call and repeats none`, async () => {
    const caller = await newCaller('open');
    const acknowledged = [];
    async function sendOne(skillId) {
      const params = uniqueMessage(skillId);
      acknowledged.push({ params, task: await sendUntilTask(gateway, caller, params) });
    }
    // Whenever the first kill comes, it interrupts at least this call.
    const clients = [sendOne('hang')];
    await rig.seen(caller);
    for (let round = 1; round <= KILLS; round++) {
      let answers = 0;
      const load = keepBusy(8, () => sendOne('brief').then(() => answers++));
      await eventually(() => answers >= 12);
      await sleep((round - 1) * 14);
      // Each client goes on retrying its last message, through the kills that follow.
      clients.push(load.stop());
      await killAndRestart(round === KILLS && caller);
    }
    await Promise.all(clients);

    const ledger = new Map((await ledgerOf(gateway, caller)).map((row) => [row.taskId, row]));
    for (const { params, task } of acknowledged) {
      expect((await gateway.rpc(caller, 'tasks/get', { id: task.id })).result).toEqual(task);
      expect(task.history[0].parts).toEqual(params.message.parts);
      const isCompleted = task.status.state === 'completed';
      expect(ledger.get(task.id).billable).toBe(isCompleted);
      if (isCompleted) expect(task.artifacts[0].parts).toEqual(params.message.parts);
    }
    const seen = rig.skill.callsBy(caller);
    expect(seen.filter(({ body }) => !ledger.has(body.taskId))).toEqual([]);
    expectNothingRanTwice(seen);
    // A stall can use up a call's second before it is sent, and then a retry runs it afresh.
    const known = new Set(acknowledged.map(({ task }) => task.id));
    const others = [...ledger.values()].filter(({ taskId }) => !known.has(taskId));
    expect(others.filter(({ outcome }) => outcome !== 'unavailable')).toEqual([]);
    expect(known.size).toBe(acknowledged.length);

    const billable = [...ledger.values()].filter((row) => row.billable).length;
    expect(billable).toBeLessThan(ledger.size);
    expect(remainingOf(await gateway.send(caller, 'echo'))).toBe(100_000_000 - billable - 1);
  }, 1_200_000);

  test('the job fails and refunds the calls that nobody comes back for', async () => {
    const { caller, working, lost } = abandoned;
    expect(await lost).toBe('cut off');

    await eventually(async () => !(await outcomesOf(gateway, caller)).includes('running'));
    expect(await outcomesOf(gateway, caller)).toEqual(['failed', 'failed']);
    const { result } = await gateway.rpc(caller, 'tasks/get', { id: working.id });
    expect(result.status.state).toBe('failed');
    expect(remainingOf(await gateway.send(caller, 'echo'))).toBe(100_000_000 - 1);
  });
});
