import { once } from 'node:events';
import { PassThrough } from 'node:stream';
import { heldBytes, MEMORY, RequestMemory } from '../../src/platform/memory/request-memory.js';
import { FairSemaphore } from '../../src/platform/memory/semaphore.js';

const MIB = 2 ** 20;

function openRequest() {
  const response = new PassThrough();
  const hangUp = () => once(response.destroy(), 'close');
  return { memory: new RequestMemory('account', MIB, response), hangUp };
}

function gate() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return { open, wait: () => opened };
}

afterEach(() => expect(heldBytes()).toBe(0));

test('work keeps a request counted after its client has gone, and no more can start', async () => {
  const [{ memory, hangUp }, work] = [openRequest(), gate()];
  const working = memory.keepAlive(work.wait);
  await hangUp();
  expect(heldBytes()).toBe(MIB);
  work.open();
  await working;
  expect(() => memory.keepAlive(work.wait)).toThrow('the client has gone');
});

test('work and writes that fail give back their permits while the request goes on', async () => {
  const { memory, hangUp } = openRequest();
  const amounts = [];
  const failIn = (semaphore) => async () => {
    amounts.push(semaphore.used);
    throw new Error('failed');
  };
  await memory.receive(MIB);
  await expect(memory.workOn(MIB, failIn(MEMORY.parsed))).rejects.toThrow('failed');
  await expect(memory.send(MIB, () => 'reply', failIn(MEMORY.unread))).rejects.toThrow('failed');
  expect([...amounts, MEMORY.parsed.used, MEMORY.unread.used]).toEqual([MIB, MIB, 0, 0]);
  await hangUp();
});

test('a request whose client hangs up leaves the queue for a connection at once', async () => {
  const connections = new FairSemaphore({ perAccount: 1, total: 1 });
  const [first, second, statement] = [openRequest(), openRequest(), gate()];
  const running = first.memory.withPermit(connections, statement.wait);
  const queued = second.memory.withPermit(connections, statement.wait);
  await Promise.all([expect(queued).rejects.toThrow('the client has gone'), second.hangUp()]);
  statement.open();
  await running;
  expect(connections.used).toBe(0);
  await first.hangUp();
});

test("a request that waits on another's call keeps that one's content counted", async () => {
  const [owner, reader] = [openRequest(), openRequest()];
  reader.memory.waitOn(owner.memory);
  await owner.hangUp();
  expect(heldBytes()).toBe(2 * MIB);
  await reader.hangUp();
});
