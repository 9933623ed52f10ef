import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { Gateway, newCaller } from '../support/gateway.js';
import { startSkill } from '../support/mock-skill.js';

function snippetsOf(page) {
  return [...readFileSync(page, 'utf8').matchAll(/```js\n(.*?)```/gs)].map(([, code]) => code);
}
const [a2a1, a2a03] = snippetsOf('docs/reference/a2a.md');
const [mcp2, mcp1Imports] = snippetsOf('docs/reference/mcp.md');

let gateway, skill;
beforeAll(async () => {
  skill = await startSkill();
  gateway = await Gateway.start({
    plans: { pro: { default: '15/minute' } },
    skills: { document_search: { url: `${skill.url}/echo`, mcpName: 'search' } },
  });
});
afterAll(() => Promise.all([gateway.destroy(), skill.close()]));

test.each([
  ['A2A 1.0', a2a1],
  // Both versions of the package are installed, this one under another name.
  ['A2A 0.3', a2a03.replace('@a2a-js/sdk', 'a2a-sdk-0.3')],
  ['MCP 2.x', mcp2],
  ['MCP 1.x', mcp2.replace(/^import .*\n/, mcp1Imports)],
])('the documented %s snippet completes a call', async (_name, code) => {
  const env = { GATEWAY: gateway.url, TOKEN: (await newCaller('pro')).token };
  const args = ['--input-type=module', '--eval', code];
  const { stdout } = await promisify(execFile)(process.execPath, args, { env });
  expect(stdout).toBe('date of Easter\n');
});
