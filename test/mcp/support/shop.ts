import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Gateway, textParts } from '../../support/gateway.js';
import { MockIssuer } from '../../support/issuer.js';
import { answer, startSkill } from '../../support/mock-skill.js';

export const INSTRUCTIONS = 'Call order.place last.';
const DOCUMENT = {
  openapi: '3.1.0',
  info: { title: 'Books', version: '1' },
  paths: { '/echo': { get: { operationId: 'books/list', responses: {} } } },
};

const ROUTES = {
  async server(call, response) {
    const { id, method, params } = call.body;
    if (params?.arguments?.waits) await new Promise((resolve) => (call.go = resolve));
    const results = {
      'server/discover': {
        supportedVersions: ['2026-07-28'],
        capabilities: { tools: {}, prompts: {}, resources: {} },
        instructions: INSTRUCTIONS,
      },
      'tools/list': { tools: [{ name: 'order.place', inputSchema: { type: 'object' } }] },
      'prompts/list': { prompts: [{ name: 'greet' }] },
      'resources/list': { resources: [] },
      'resources/templates/list': { resourceTemplates: [] },
      'tools/call': { content: [{ type: 'text', text: randomUUID() }] },
    };
    answer(response, { jsonrpc: '2.0', id, result: results[method] });
  },
  ask: (_call, response) => answer(response, { state: 'input-required', parts: textParts('Why?') }),
};

/** Starts a gateway with an MCP server, an OpenAPI service and two skills of its own. */
export async function startShop() {
  const [skill, issuer] = [await startSkill(ROUTES), await MockIssuer.start()];
  const config = {
    description: 'Everything we offer.',
    // One test opens more streams than the default allows in a second.
    limits: { unmeteredPerSecond: 100_000 },
    auth: { ...issuer.auth, introspection: issuer.introspection },
    plans: {
      once: { default: '1/day' },
      basic: { default: 'unlimited' },
      pro: { default: 'unlimited', shop: 'unlimited' },
    },
    services: {
      shop: {
        mcp: `${skill.url}/server`,
        include: ['*'],
        prompts: ['*'],
        resources: ['shop://*'],
        pool: 'shop',
      },
      library: { openapi: 'books.json', url: skill.url, include: ['*'] },
    },
    skills: { echo: { url: `${skill.url}/echo` }, 'ask me': { url: `${skill.url}/ask` } },
  };
  const gateway = await Gateway.create(config);
  writeFileSync(join(gateway.folder, 'books.json'), JSON.stringify(DOCUMENT));
  expect(await gateway.cli(['sync'])).toMatchObject({ code: 0 });
  await gateway.serve();
  return { gateway, skill, issuer, config };
}
