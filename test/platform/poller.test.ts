import { Poller } from '../../src/platform/poller.js';
import { OutageLog } from '../../src/platform/telemetry/outage-log.js';

beforeEach(() => jest.useFakeTimers());
afterEach(() => jest.useRealTimers());

test('polls do not overlap, and a stop waits for the last one', async () => {
  let finish;
  const poll = jest.fn(() => new Promise<void>((resolve) => (finish = resolve)));
  const poller = new Poller({ poll, pauseMs: 10 });
  poller.start();
  await jest.advanceTimersByTimeAsync(100);
  poller.start();
  await jest.advanceTimersByTimeAsync(100);

  const stopped = jest.fn();
  void poller.stop().then(stopped);
  await jest.advanceTimersByTimeAsync(100);
  expect(stopped).not.toHaveBeenCalled();
  finish();
  await jest.advanceTimersByTimeAsync(100);
  expect([poll.mock.calls.length, stopped.mock.calls.length]).toEqual([1, 1]);
});

test('it goes idle when it is not needed, and can be started again', async () => {
  let owed = 2;
  const poller = new Poller({
    poll: async () => void owed--,
    pauseMs: 10,
    isNeeded: () => owed > 0,
  });
  for (owed of [2, 3]) {
    poller.start();
    await jest.advanceTimersByTimeAsync(100);
    expect([owed, jest.getTimerCount()]).toEqual([0, 0]);
  }
});

test('an outage is logged once a minute, and so is its end', async () => {
  const log = { warn: jest.fn(), info: jest.fn() };
  const poll = jest.fn().mockRejectedValue(new Error('down'));
  const outageLog = new OutageLog(log, { warning: 'It is down', recovery: 'It is back' });
  new Poller({ poll, pauseMs: 1000, outageLog }).start();
  await jest.advanceTimersByTimeAsync(90_000);
  poll.mockResolvedValue(undefined);
  await jest.advanceTimersByTimeAsync(5000);
  expect([log.warn.mock.calls.length, log.info.mock.calls.length]).toEqual([2, 1]);
});
