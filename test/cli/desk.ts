import { Gateway, newOperator } from '../support/gateway.js';
import { startSkill } from '../support/mock-skill.js';

/** A gateway for the whole test file, with the executable pointed at it. */
export function useDesk(env = {}) {
  const desk = {
    /** Runs a command that must succeed. */
    async run(...args) {
      const result = await desk.gateway.cli(args);
      if (result.code !== 0) throw new Error(`Exit ${result.code}: ${result.stderr}`);
      return result;
    },
    /** Runs a command that must fail with a plain message, and returns the message. */
    async refused(args, options) {
      const { code, stdout, stderr } = await desk.gateway.cli(args, options);
      expect({ code, stdout }).toEqual({ code: 1, stdout: '' });
      expect(stderr).not.toMatch(/^\s+at /m);
      return stderr;
    },
    async api(path) {
      return (await desk.gateway.admin(await newOperator('auditor'), 'GET', path)).body;
    },
    async statuses(caller, count, skill = 'echo') {
      const statuses = [];
      while (statuses.length < count)
        statuses.push((await desk.gateway.send(caller, skill)).status);
      return statuses;
    },
  };

  beforeAll(async () => {
    desk.skill = await startSkill({
      raw: ({ raw }, response) => response.setHeader('content-type', 'application/json').end(raw),
    });
    const config = {
      defaultPlan: 'free',
      plans: {
        free: {},
        pro: { default: '2/hour', expensive: '1/hour' },
        team: { default: '4/hour' },
        open: { default: 'unlimited' },
      },
      skills: {
        echo: { url: `${desk.skill.url}/echo` },
        raw: { url: `${desk.skill.url}/raw` },
        picky: { url: `${desk.skill.url}/status/422` },
        broken: { url: `${desk.skill.url}/status/500` },
        costly: { url: `${desk.skill.url}/echo`, pool: 'expensive' },
      },
    };
    desk.gateway = await Gateway.start(config, env);
  });

  afterAll(async () => {
    await desk.gateway?.destroy();
    await desk.skill?.close();
  });
  return desk;
}
