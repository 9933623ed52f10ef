import { Queue, Worker } from 'bullmq';
import { queueOptions } from '../../src/database/queue-connection.js';
import { describeEachDatabase } from '../support/databases.js';
import { eventually } from '../support/servers.js';

const QUICK_RECOVERY = { runRetryDelay: 200, lockDuration: 4000, stalledInterval: 1000 };

describeEachDatabase('BullMQ', (databases) => {
  let queue, worker;
  const runs = [];
  const errors = [];

  beforeAll(async () => {
    const options = queueOptions(await databases.open());
    queue = new Queue('chores', { ...options, defaultJobOptions: { removeOnComplete: true } });
    // Longer than any wait below, so that only a notification can wake the worker.
    worker = new Worker('chores', async (job) => runs.push(job), {
      ...options,
      ...QUICK_RECOVERY,
      drainDelay: 600,
    });
    for (const emitter of [queue, worker]) emitter.on('error', (error) => errors.push(error));
    await worker.waitUntilReady();
  });

  afterAll(() => Promise.all([worker.close(), queue.close()]));

  const runsOf = (name) => runs.filter((job) => job.name === name);

  test('a waiting worker is woken for each new job', async () => {
    for (const number of [1, 2, 3]) {
      await queue.add('once', { number });
      await eventually(() => runsOf('once').length === number);
    }
    expect(runsOf('once').map((job) => job.data.number)).toEqual([1, 2, 3]);
    expect(errors).toEqual([]);
  });

  test('a scheduler that every replica declares exists once, and repeats', async () => {
    const declare = () => queue.upsertJobScheduler('sweep', { every: 200 }, { name: 'sweep' });
    await Promise.all([declare(), declare(), declare()]);
    await eventually(() => runsOf('sweep').length >= 3);
    expect(await queue.getJobSchedulersCount()).toBe(1);
    expect(errors).toEqual([]);
  });

  if (databases.isEmbedded) return;

  test('the scheduler resumes after the server crashes', async () => {
    await databases.crash();
    await databases.restart();
    const before = runsOf('sweep').length;
    await eventually(() => runsOf('sweep').length >= before + 3, 100_000);
  });

  test('the worker and the queue close while the server is frozen', async () => {
    await queue.removeJobScheduler('sweep');
    await eventually(async () => (await queue.getActiveCount()) === 0);
    databases.freeze();
    let isClosed = false;
    Promise.all([worker.close(), queue.close()]).then(() => (isClosed = true));
    await eventually(() => isClosed, 60_000).finally(() => databases.thaw());
  });
});
