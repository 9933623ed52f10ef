// The "Timeouts" of docs/reference/monitoring.md, and its bound on connections, on clocks that the tests control.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import http from 'node:http';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { promisify } from 'node:util';
import { isDatabaseDown } from '../../src/platform/database/errors.js';
import { Environment } from '../../src/platform/environment.js';
import { Listeners } from '../../src/server/listeners.js';
import { describeOnEmbedded, describeOnPostgres } from '../support/databases.js';
import { eventually, freePort, inParallel, sleep } from '../support/servers.js';
import { rawClient } from './support/raw-client.js';

describe('the public port', () => {
  const TIMERS = [
    'headersTimeout',
    'requestTimeout',
    'keepAliveTimeout',
    'connectionsCheckingInterval',
  ];
  const { createServer } = http;
  let listeners, env, servers;

  /** Node times requests in native code, out of a fake clock's reach, so the times are scaled. */
  async function openAtSpeed(speed) {
    env = { PORT: String(await freePort()), OSTIARY_ADMIN_PORT: String(await freePort()) };
    servers = [];
    jest.spyOn(http, 'createServer').mockImplementation((options) => {
      const scaled = TIMERS.map((name) => [name, options[name] / speed]);
      servers.push(createServer({ ...options, ...Object.fromEntries(scaled) }));
      return servers.at(-1);
    });
    listeners = new Listeners();
    const answer = (request, response) => request.resume().on('end', () => response.end());
    await listeners.open(answer, new Environment(env));
  }
  afterEach(() => {
    listeners.close();
    jest.restoreAllMocks();
  });

  const head = 'POST / HTTP/1.1\r\nHost: gateway\r\n';

  test.each([
    ['headers that never end', 'headersTimeout', 10_000, head, 408],
    ['a body that never ends', 'requestTimeout', 60_000, `${head}Content-Length: 9\r\n\r\n`, 408],
    ['no next request', 'keepAliveTimeout', 75_000, `${head}\r\n`, 200],
  ])('closes a connection with %s', async (_name, timer, documentedMs, bytes, status) => {
    const speed = 50;
    await openAtSpeed(speed);
    expect(servers.map((server) => server[timer] * speed)).toEqual([documentedMs, documentedMs]);
    // At this speed, a pause could let one of the others close it first.
    const onlyThis = { headersTimeout: 0, requestTimeout: 0, [timer]: documentedMs / speed };
    for (const server of servers) Object.assign(server, onlyThis);
    const startedAt = Date.now();
    const client = (await rawClient({ env }, bytes)).read();
    await eventually(() => client.socket.destroyed);
    expect(Date.now() - startedAt).toBeGreaterThan((0.95 * documentedMs) / speed);
    expect(client.received).toMatch(new RegExp(`^HTTP/1.1 ${status}`));
  });

  describe.each(['PORT', 'OSTIARY_ADMIN_PORT'])('headers left in the parser, on %s', (port) => {
    const [large, others] = ['x'.repeat(62_000), 'a: b\r\n'.repeat(5)];
    const chunked = `${head}Transfer-Encoding: chunked\r\n\r\n0\r\n`;

    /** Sends the requests on one connection, and returns each reply's Connection header. */
    async function connectionHeaders(...requests) {
      const client = (await rawClient({ env: { PORT: env[port] } })).read();
      const seen = () => [...client.received.matchAll(/Connection: (\S+)/g)].map(([, is]) => is);
      for (const [index, request] of requests.entries()) {
        await client.write(request);
        await eventually(() => seen().length > index);
      }
      return seen();
    }
    beforeEach(() => openAtSpeed(1));

    test.each([
      ['a large header', `${head}${others}p: ${large}\r\n\r\n`],
      ['padding that Node trims', `${head}${others}p: x${' '.repeat(62_000)}\r\n\r\n`],
      ['a large trailer', `${chunked}${others}p: ${large}\r\n\r\n`],
    ])('a shorter request after %s closes the connection', async (_name, first) => {
      const shorter = `${head}${others}\r\n`;
      expect(await connectionHeaders(first, shorter)).toEqual(['keep-alive', 'close']);
    });

    test.each([
      ['the same large token', Array(3).fill(`${head}Authorization: ${large}\r\n\r\n`)],
      ['a large body', [`${head}${others}Content-Length: 62000\r\n\r\n${large}`, `${head}\r\n`]],
    ])('a client that sends %s keeps its connection', async (_name, requests) => {
      expect(await connectionHeaders(...requests)).toEqual(requests.map(() => 'keep-alive'));
    });

    test("no connection inherits another's parser", async () => {
      const [parsers, closings] = [new Set(), []];
      for (const server of servers) {
        server.on('connection', (socket) => {
          parsers.add(socket.parser);
          closings.push(once(socket, 'close'));
        });
      }
      for (let round = 0; round < 3; round++) {
        await connectionHeaders(`${head}Connection: close\r\n\r\n`);
        await Promise.all(closings);
      }
      expect(parsers.size).toBe(3);
    });
  });

  test('serves the connections that came during a pause, before it closes', async () => {
    await openAtSpeed(1);
    const waiting = inParallel(4, async () => (await rawClient({ env }, `${head}\r\n`)).read());
    const stopped = listeners.stopAccepting();
    const now = performance.now.bind(performance);
    jest.spyOn(performance, 'now').mockImplementation(() => now() + 2000);
    await stopped;
    for (const client of await waiting) {
      await eventually(() => client.socket.destroyed || client.received);
      expect(client.received).toMatch(/^HTTP\/1.1 200/);
    }
  });

  test('keeps 16,384 connections, closes the next, and takes one when there is room', async () => {
    await openAtSpeed(0.1);
    const sockets = [];
    const isAnswered = async () => {
      const client = (await rawClient({ env }, `${head}\r\n`)).read();
      sockets.push(client.socket);
      await eventually(() => client.socket.destroyed || client.received);
      return client.received !== '';
    };
    // In another process, as both ends of so many would pass the usual limit on open files.
    const script = `
      import { once } from 'node:events';
      import { connect } from 'node:net';
      const sockets = [];
      while (sockets.length < 16_383) {
        const some = Array.from({ length: 127 }, () => connect(${env.PORT}, '127.0.0.1'));
        await Promise.all(some.map((socket) => once(socket, 'connect')));
        sockets.push(...some);
      }
      console.log('connected');
      await once(process.stdin.resume(), 'end');
      // A reset frees the port at once, for the other tests.
      for (const socket of sockets) socket.resetAndDestroy();`;
    const crowd = spawn(process.execPath, ['--input-type=module', '--eval', script]);
    try {
      await eventually(() => crowd.stdout.read(), 90_000);
      // A client takes itself for connected before the server has accepted it.
      const port = servers.find((server) => server.address().port === Number(env.PORT));
      await eventually(async () => (await promisify(port.getConnections).call(port)) === 16_383);
      expect([await isAnswered(), await isAnswered()]).toEqual([true, false]);
      sockets[0].destroy();
      await eventually(isAnswered);
    } finally {
      crowd.stdin.end();
    }
    await once(crowd, 'exit');
  });
});

/** Checks that `work` fails as an outage, which a caller sees as "try again", at just this time. */
async function expectOutageAfter(milliseconds, work) {
  jest.useFakeTimers({ doNotFake: ['nextTick', 'setImmediate', 'queueMicrotask'] });
  try {
    let failure;
    const ended = work().catch((error) => (failure = error));
    await nextTurn();
    jest.advanceTimersByTime(milliseconds - 1);
    await sleep(50);
    expect(failure).toBeUndefined();
    jest.advanceTimersByTime(1);
    await ended;
    expect(isDatabaseDown(failure)).toBe(true);
  } finally {
    jest.useRealTimers();
  }
}

const CALLERS_POOLS = ['hotPool', 'readPool'];

describeOnPostgres('a server that has frozen', (postgres) => {
  afterEach(() => postgres.thaw());

  test.each(CALLERS_POOLS)('has 3 s to connect and 3.5 s to answer: %s', async (name) => {
    const pool = (await postgres.open())[name];
    await pool.query('SELECT 1');
    postgres.freeze();
    await expectOutageAfter(3500, () => pool.query('SELECT 1'));
    await expectOutageAfter(3000, () => pool.connect());
  });
});

describeOnEmbedded('an embedded database that is busy', (databases) => {
  test('has 30 s to answer', async () => {
    const database = await databases.open();
    const holder = await database.queuePool.connect();
    for (const name of CALLERS_POOLS) await database[name].query('SELECT 1');
    await holder.query('BEGIN');
    for (const name of CALLERS_POOLS) {
      await expectOutageAfter(30_000, () => database[name].query('SELECT 1'));
    }
    holder.release(true);
  });
});
