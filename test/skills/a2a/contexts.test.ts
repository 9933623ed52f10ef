import { createHash } from 'node:crypto';
import { v4 as uuid } from 'uuid';
import { describeOnPostgres } from '../../support/databases.js';
import { queryOnce } from '../../support/postgres.js';
import { Gateway, messageTo, newCaller } from '../../support/gateway.js';
import { eventually } from '../../support/servers.js';
import { startAgent } from '../../support/upstreams/a2a-agent.js';
import { text } from '../harness.js';

const VERSIONS = { old: '0.3', current: '1.0' };
describeOnPostgres('on two replicas', (postgres) => {
  let env, gateway, other;
  const sql = (text, values) => queryOnce(env.DATABASE_URL, text, values);
  const agents = {};

  beforeAll(async () => {
    const skills = {};
    for (const [name, version] of Object.entries(VERSIONS)) {
      agents[name] = await startAgent(version, { isStrict: true });
      skills[name] = { url: agents[name].url, protocol: 'a2a' };
      skills[`${name}_long`] = { ...skills[name], background: true };
    }
    env = await postgres.env();
    const config = { plans: { pro: { default: 'unlimited' } }, skills };
    gateway = await Gateway.start(config, env);
    other = await Gateway.start(config, env);
  });

  afterAll(async () => {
    await Promise.all([gateway?.destroy(), other?.destroy()]);
    for (const agent of Object.values(agents)) await agent.close();
  });

  describe.each(Object.keys(VERSIONS))('an agent that takes only its own contexts (%s)', (name) => {
    /** Resolves to the context in which the agent ran the message. */
    async function contextOf(caller, fields = {}, skill = name) {
      const { result } = await other.send(caller, skill, { contextId: 'ours', ...fields });
      expect(result.status.state).toBe('completed');
      const { contextId } = agents[name].messages.at(-1);
      expect(JSON.stringify(result)).not.toContain(contextId);
      return contextId;
    }

    test.each(['just say', 'count'])('keeps the context that it chose for %j', async (words) => {
      const caller = await newCaller('pro');
      const { result } = await gateway.send(caller, name, { parts: text(words) });
      const chosen = agents[name].messages.at(-1).contextId;
      expect(await contextOf(caller, { contextId: result.contextId })).toBe(chosen);
    });

    test('shares no context between callers, contexts or services', async () => {
      const caller = await newCaller('pro');
      const colleague = await newCaller('pro', { account: caller.account, subject: 'other' });
      const contexts = [
        await contextOf(caller),
        await contextOf(colleague),
        await contextOf(await newCaller('pro', { subject: caller.subject })),
        await contextOf(caller, { contextId: 'another' }),
        await contextOf(caller, {}, `${name}_long`),
      ];
      expect(new Set(contexts).size).toBe(5);
      expect(await contextOf(caller)).toBe(contexts[0]);
    });

    test('goes on in the context of a first call that failed, or still runs', async () => {
      const caller = await newCaller('pro');
      await gateway.send(caller, name, { contextId: 'ours', parts: text('failed') });
      const { contextId: failed } = agents[name].messages.at(-1);
      expect(await contextOf(caller)).toBe(failed);

      const { message } = messageTo(`${name}_long`, { contextId: 'ours', parts: text('hang') });
      const configuration = { blocking: false };
      const { result } = await gateway.rpc(caller, 'message/send', { message, configuration });
      const stored = () => sql('SELECT body FROM tasks WHERE id = $1', [result.id]);
      await eventually(async () => (await stored())[0].body.includes('agentContext'));
      const { contextId: running } = agents[name].messages.at(-1);
      expect(await contextOf(caller, {}, `${name}_long`)).toBe(running);
      await gateway.rpc(caller, 'tasks/cancel', { id: result.id });
    });

    test('settles on one context after two first calls at once', async () => {
      const caller = await newCaller('pro');
      await Promise.all([1, 2].map(() => gateway.send(caller, name, { contextId: 'ours' })));
      const firsts = agents[name].messages.slice(-2).map(({ contextId }) => contextId);
      const kept = await contextOf(caller);
      expect(firsts).toContain(kept);
      expect(await contextOf(caller)).toBe(kept);
    });

    test('begins another when it has forgotten, or the tasks have expired', async () => {
      const caller = await newCaller('pro');
      const first = await contextOf(caller);
      agents[name].messages.length = 0;
      const second = await contextOf(caller);
      expect([agents[name].refused.at(-1), await contextOf(caller)]).toEqual([first, second]);
      const expire = "UPDATE tasks SET updated_at = now() - interval '25 hours' WHERE account = $1";
      await sql(expire, [caller.account]);
      expect([first, second]).not.toContain(await contextOf(caller));
    });

    test('goes on with a conversation that 0.2.0 began', async () => {
      const caller = await newCaller('pro');
      await contextOf(caller);
      await sql(
        `UPDATE tasks SET body = (body::jsonb - 'agentContext')::text,
         updated_at = (SELECT min(finished_at) FROM _prisma_migrations) - interval '1 second'
       WHERE account = $1`,
        [caller.account],
      );
      const names = JSON.stringify([caller.account, caller.subject, 'ours']);
      const derived = uuid({ random: createHash('sha256').update(names).digest() });
      agents[name].messages.push({ contextId: derived });
      expect([await contextOf(caller), await contextOf(caller)]).toEqual([derived, derived]);
    });
  });
});
