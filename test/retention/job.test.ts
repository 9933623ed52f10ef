import { ledgerOf, metricOf, useRig } from '../faults/support/rig.js';
import { describeEachDatabase } from '../support/databases.js';
import { messageTo, newCaller } from '../support/gateway.js';
import { eventually } from '../support/servers.js';

describeEachDatabase('the recurring job', (database) => {
  const rig = useRig();

  test('purges a finished task, and keeps its call and any task still working', async () => {
    const retention = { tasks: '1s', purgeEvery: '100ms' };
    const gateway = await rig.start(await database.env(), { retention });
    const caller = await newCaller('open');
    const get = ({ id }) => gateway.rpc(caller, 'tasks/get', { id });
    const long = { ...messageTo('long'), configuration: { blocking: false } };
    const { result: working } = await gateway.rpc(caller, 'message/send', long);
    const params = messageTo('echo');
    const { result: finished } = await gateway.rpc(caller, 'message/send', params);

    await eventually(() => gateway.log.includes('"tasks":1'));
    expect(await metricOf(gateway, 'ostiary_oldest_task_seconds')).toBe(0);
    expect((await get(finished)).error.code).toBe(-32001);
    expect((await get(working)).result.status.state).toBe('working');
    expect(await ledgerOf(gateway, caller)).toHaveLength(2);

    const { result: again } = await gateway.rpc(caller, 'message/send', params);
    expect(again.status.state).toBe('completed');
    expect(again.id).not.toBe(finished.id);
  });
});
