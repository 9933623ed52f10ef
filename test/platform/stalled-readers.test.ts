import { once } from 'node:events';
import { connect } from 'node:net';
import { trackConnections } from '../../src/platform/http/connections.js';
import { cutStalledReaders, largeReplies } from '../../src/platform/http/stalled-readers.js';
import { MEMORY } from '../../src/platform/memory/request-memory.js';
import { eventually, listen, sleep } from '../support/servers.js';

const MIB = 1024 * 1024;

let server, client, socket;
const permits = [];

beforeEach(async () => {
  jest.useFakeTimers({ doNotFake: ['setTimeout', 'clearTimeout', 'Date', 'nextTick'] });
  server = await listen(async (request, response) => {
    largeReplies.set((socket = request.socket), 'reader');
    const slice = Buffer.alloc(64 * 1024);
    while (!response.destroyed) await new Promise((resolve) => response.write(slice, resolve));
  });
  cutStalledReaders(server.server, trackConnections(server.server));
  client = connect(server.port, '127.0.0.1').on('error', () => {});
  await once(client, 'connect');
  client.write('GET / HTTP/1.1\r\nHost: gateway\r\n\r\n');
  await buffersFull();
});

afterEach(async () => {
  for (const permit of permits.splice(0)) permit.release();
  client.destroy();
  await server.close();
  jest.useRealTimers();
});

function buffersFull() {
  return eventually(async () => {
    const before = socket?.bytesWritten;
    await sleep(100);
    return socket?.writableLength > 0 && socket.bytesWritten === before;
  });
}

function ask(account, bytes) {
  permits.push(MEMORY.unread.permit(account));
  void permits.at(-1).growTo(bytes);
}

function isCutAfter(seconds) {
  jest.advanceTimersByTime(seconds * 1000);
  return socket.destroyed;
}

test('a reader that takes nothing is cut off after 60 s', () => {
  expect([isCutAfter(60), isCutAfter(1)]).toEqual([false, true]);
});

test('one that takes some more gets another 60 s', async () => {
  isCutAfter(50);
  const before = socket.bytesWritten;
  client.resume();
  await eventually(() => socket.bytesWritten > before);
  client.pause();
  await buffersFull();
  expect([isCutAfter(60), isCutAfter(1)]).toEqual([false, true]);
});

test.each([
  ['its own account', ['reader', 'reader']],
  ['another account', ['reader', 'second', 'third', 'fourth']],
])('it gets 10 s if %s waits for its memory', (_who, accounts) => {
  for (const account of accounts) ask(account, 48 * MIB);
  expect([isCutAfter(9), isCutAfter(2)]).toEqual([false, true]);
});

test('an account that waits only for its own share hurries nobody else', () => {
  for (const account of ['reader', 'second', 'second']) ask(account, 48 * MIB);
  expect(isCutAfter(30)).toBe(false);
});
