import { rawClient, requestHead } from '../faults/support/raw-client.js';
import { metricOf } from '../faults/support/rig.js';
import { scrape } from '../observability/scrape.js';
import { MCP_CLIENTS, withToken } from '../support/clients.js';
import { describeOnPostgres } from '../support/databases.js';
import { messageTo, newCaller, newOperator, textParts } from '../support/gateway.js';
import { describeIfInstalled } from '../support/installed.js';
import { listenTo } from '../support/listener.js';
import { queryOnce } from '../support/postgres.js';
import { eventually, inParallel, listen } from '../support/servers.js';
import { Deployment, NGINX } from './compose.js';

describeIfInstalled(NGINX, 'docker-compose.yml', () => {
  describeOnPostgres('as plain processes', (postgres) => {
    const deployment = new Deployment();
    const { replicas } = deployment;
    let front;
    const search = (caller) =>
      front.send(caller, 'document_search', { parts: textParts('Easter') });
    const callsOn = async (replica) => (await scrape(replica)).sum('ostiary_calls_total') ?? 0;

    beforeAll(async () => {
      await queryOnce(postgres.urlOf('postgres'), 'CREATE DATABASE ostiary');
      ({ front } = await deployment.start(postgres));
    }, 240_000);
    afterEach(() => deployment.examples?.kill('SIGCONT'));
    afterAll(() => deployment.destroy());

    test('both replicas take calls, and admit one quota between them', async () => {
      // Each token stays with one replica, so the account has many.
      const { account } = await newCaller('pro');
      const replies = await inParallel(40, async () => search(await newCaller('pro', { account })));
      const completed = replies.filter(({ result }) => result?.status.state === 'completed');

      expect(completed).toHaveLength(15);
      expect(replies.filter(({ status }) => status === 429)).toHaveLength(25);
      for (const replica of replicas) expect(await callsOn(replica)).toBeGreaterThan(0);
    });

    test("the card names the proxy's URL, and MCP works through it", async () => {
      const { body } = await front.get('/.well-known/agent-card.json');
      expect(body.url).toBe(`${front.url}/api/v1/a2a`);

      const client = await MCP_CLIENTS['1.x'](front, withToken(await newCaller('pro')));
      const call = { name: 'saints_of_the_day', arguments: { text: '2027-10-04' } };
      const { content } = await client.callTool(call).finally(() => client.close());
      expect(content[0].text).toContain('Francis');
    });

    test('a caller stays on one replica, whichever endpoint it calls', async () => {
      const caller = await newCaller('enterprise');
      const call = { name: 'document_search', arguments: { text: 'Easter' } };
      const before = await Promise.all(replicas.map(callsOn));
      for (let round = 0; round < 3; round++) {
        await search(caller);
        for (const path of ['/mcp', '/mcp/document_search']) {
          await front.rpc(caller, 'tools/call', call, { path });
        }
      }
      const after = await Promise.all(replicas.map(callsOn));
      expect(after.map((calls, n) => calls - before[n]).sort()).toEqual([0, 9]);
    });

    test('change notices arrive through it, in both revisions', async () => {
      const [caller, url] = [await newCaller('pro'), `${front.url}/mcp/document_search`];
      const subscription = { notifications: { toolsListChanged: true } };
      const listeners = [await listenTo(url, caller), await listenTo(url, caller, subscription)];
      const path = `/accounts/${caller.account}`;
      await replicas[0].admin(await newOperator('admin'), 'PATCH', path, { suspended: true });
      for (const listener of listeners) {
        expect(await eventually(() => listener.changes()[0])).toBe('tools');
        listener.close();
      }
    });

    test('the admin listener is out of reach', async () => {
      const headers = { authorization: `Bearer ${(await newOperator('admin')).token}` };
      for (const path of ['/', '/metrics', '/admin/v1/plans']) {
        expect((await front.get(path, { headers })).status).toBe(404);
      }
    });

    test("the limits on size are the gateway's", async () => {
      const caller = await newCaller('pro');
      const padded = (bytes) => ({ parts: textParts('Easter'), padding: 'x'.repeat(bytes) });
      const largest = await front.send(caller, 'document_search', padded(1_048_000));
      expect(largest.result.status.state).toBe('completed');
      const over = await front.send(caller, 'document_search', padded(1_100_000));
      expect(over.error.code).toBe(-32600);

      const withLongToken = await search({ token: 'x'.repeat(60_000) });
      expect(withLongToken.error.code).toBe(-32004);
    });

    test('a stream arrives while its task is still running', async () => {
      const caller = await newCaller('pro');
      const params = messageTo('movable_feasts', { parts: textParts('2027') });
      // While the skill is paused the task cannot end, so a buffered reply would not arrive.
      deployment.examples.kill('SIGSTOP');
      const response = await fetch(`${front.url}/api/v1/a2a`, {
        method: 'POST',
        headers: { authorization: `Bearer ${caller.token}`, 'content-type': 'application/json' },
        body: JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'message/stream', params }),
      });
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      const { value } = await reader.read();
      const { id } = JSON.parse(/^data: (.*)/.exec(value)[1]).result;

      const canceled = await front.rpc(caller, 'tasks/cancel', { id });
      expect(canceled.result.status.state).toBe('canceled');
      await reader.cancel();
    });

    test("the proxy's log has the request id, and no query", async () => {
      const { headers } = await front.get('/healthz?access_token=misplaced');
      await eventually(() => deployment.read('access.log').includes(headers.get('x-request-id')));
      expect(deployment.read('access.log')).not.toContain('misplaced');
    });

    test('restarting the replicas in turn loses no call', async () => {
      async function expectService() {
        const replies = await inParallel(8, async () => search(await newCaller('pro')));
        const states = replies.map(({ result, status }) => result?.status.state ?? status);
        expect(states).toEqual(Array(8).fill('completed'));
      }
      // No call is sent just as a port closes: a proxy that is paused then may lose it.
      for (const replica of replicas) {
        const busy = await rawClient(replica, requestHead(null, 'Content-Length: 1'));
        await eventually(async () => (await metricOf(replica, 'ostiary_open_requests')) > 0);
        const exited = replica.stop();
        await eventually(() => replica.log.includes('"msg":"shutting down"'));
        await expectService();
        busy.socket.destroy();
        expect(await exited).toBe(0);
        await expectService();
        await replica.serve();
      }
      await expectService();
    }, 240_000);

    test("a replica is told the caller's address, whatever the caller claims", async () => {
      await Promise.all(replicas.map((replica) => replica.stop('SIGKILL')));
      const echo = ({ headers }, response) => response.end(headers['x-forwarded-for']);
      const standIns = await Promise.all(replicas.map(({ env }) => listen(echo, Number(env.PORT))));
      try {
        for (const headers of [{}, { 'x-forwarded-for': '203.0.113.7' }]) {
          expect((await front.get('/healthz', { headers })).raw).toBe('127.0.0.1');
        }
      } finally {
        await Promise.all(standIns.map((standIn) => standIn.close()));
      }
    });

    test('a POST that a replica took before it died is not sent to the other', async () => {
      await Promise.all(replicas.map((replica) => replica.stop('SIGKILL')));
      let received = 0;
      function takeAndDie(request) {
        received++;
        request.resume().on('end', () => request.socket.destroy());
      }
      const standIns = await Promise.all(
        replicas.map(({ env }) => listen(takeAndDie, Number(env.PORT))),
      );
      try {
        const caller = await newCaller('pro');
        // A connection to a killed replica may still be in the proxy's pool.
        const { status } = await eventually(async () => {
          const reply = await search(caller);
          return received > 0 && reply;
        });
        expect({ status, received }).toEqual({ status: 502, received: 1 });
      } finally {
        await Promise.all(standIns.map((standIn) => standIn.close()));
      }
    });
  });
});
