import { answer } from '../../support/mock-skill.js';
import { listen } from '../../support/servers.js';
import { call, forThisTest, skillAt } from '../harness.js';
import { rpcResult } from '../scripted-rpc.js';

const WELL_KNOWN = '/.well-known/agent-card.json';

/** A host that answers any message, and serves each of `cards` at its path. */
async function hostWith(cards, { otherwise = 404 } = {}) {
  const host = { posts: [], gets: [] };
  const server = await listen((request, response) => {
    if (request.method === 'POST') {
      host.posts.push(request.url);
      return answer(response, rpcResult({ id: 1 }, { kind: 'message', parts: [] }));
    }
    host.gets.push(request.url);
    const card = cards[request.url.split('?')[0]];
    if (card) answer(response, card.call ? card(request) : card);
    else answer(response, '<html>', otherwise);
  });
  return Object.assign(host, forThisTest(server));
}

const agentAt = (host, path, settings?) =>
  skillAt(host.url + path, { protocol: 'a2a', ...settings });

describe('when a card names another origin', () => {
  const BELOW = `/team/billing${WELL_KNOWN}`;

  test.each([
    ['/team/billing', BELOW, '/', '/team/billing/'],
    ['/team/billing/', BELOW, '/rpc?v=2', '/team/billing/rpc?v=2'],
    ['/team/billing', BELOW, '/team/billing/rpc', '/team/billing/rpc'],
    ['/team/billing', BELOW, '/billing/rpc', '/team/billing/rpc'],
    ['/team/billing', BELOW, '/team/billing-old', '/team/billing/team/billing-old'],
    ['/team/billing', BELOW, '/%2e%2e/sales', '/team/billing/sales'],
    [BELOW, BELOW, '/rpc', '/team/billing/rpc'],
    ['/team/billing/card.json', '/team/billing/card.json', '/', '/team/billing/'],
    ['/team/billing/agent-card', '/team/billing/agent-card', '/rpc', '/team/billing/rpc'],
    ['/team/billing', '/team/billing', '/', '/team/billing/'],
    ['/team/billing/rpc', WELL_KNOWN, '/team/billing/rpc', '/team/billing/rpc'],
  ])('url %s with a card at %s that says %s is called at %s', async (url, at, says, called) => {
    const host = await hostWith({ [at]: { url: `http://agent.invalid${says}` } });
    expect((await call(agentAt(host, url))).outcome).toBe('completed');
    expect(host.posts).toEqual([called]);
  });

  test.each([
    [BELOW, '/..%2Fsales'],
    [BELOW, '/..;/sales'],
    [WELL_KNOWN, '/'],
  ])('a card at %s that says %s is not called', async (at, says) => {
    const host = await hostWith({ [at]: { url: `http://agent.invalid${says}` } });
    expect((await call(agentAt(host, '/team/billing'))).outcome).toBe('unavailable');
    expect(host.posts).toEqual([]);
  });
});

test.each([404, 403, 200])(
  'a card at any path is found, where others give %d',
  async (otherwise) => {
    const host = await hostWith({ '/cards/7': { url: '/rpc/7' } }, { otherwise });
    expect((await call(agentAt(host, '/cards/7'))).outcome).toBe('completed');
    expect(host.posts).toEqual(['/rpc/7']);
  },
);

test('a host that refuses every request for a card is quoted', async () => {
  const host = await hostWith({}, { otherwise: 403 });
  const expected = { outcome: 'unavailable', detail: 'no agent card: HTTP 403' };
  expect(await call(agentAt(host, '/agent'))).toMatchObject(expected);
});

test("the url's query reaches the endpoint, over the card's", async () => {
  const host = await hostWith({ [WELL_KNOWN]: { url: '/rpc?v=2&tenant=any' } });
  await call(agentAt(host, '/?tenant={caller.account}'));
  expect(host.posts).toEqual(['/rpc?v=2&tenant=acme']);
});

test.each([
  ['{caller.account}', ['/one', '/two', '/one'], 2],
  ['all', ['/all', '/all', '/all'], 1],
])('with the header %s, cards lead to %j after %d reads', async (tenant, posts, reads) => {
  const host = await hostWith({ [WELL_KNOWN]: ({ headers }) => ({ url: `/${headers.tenant}` }) });
  const skill = agentAt(host, '', { headers: { tenant, task: '{task.id}' } });
  for (const id of ['one', 'two', 'one']) await call(skill, undefined, { account: { id } });
  expect([host.posts, host.gets.length]).toEqual([posts, reads]);
});
