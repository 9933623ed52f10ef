import { describeMcp } from '../../../src/upstreams/mcp/describe.js';
import { UpstreamSkill } from '../../../src/upstreams/upstream-skill.js';
import { call } from '../harness.js';
import { refusing, statelessMcpServer } from '../scripted-rpc.js';

test('an imported tool is called by its locked schema, with no list', async () => {
  const { skill, sent } = await statelessMcpServer({});
  const lockedSchema = { properties: { region: { type: 'string', 'x-mcp-header': 'Region' } } };
  await call(new UpstreamSkill(skill.upstream, { ...skill.config, lockedSchema }, 1000));
  expect(sent('tools/call')[0].headers['mcp-param-region']).toBe('hello');
  expect(sent('tools/list')).toEqual([]);
});

describe('an import', () => {
  async function described(list) {
    const { skill, sent } = await statelessMcpServer({ 'tools/list': list });
    return { ...(await describeMcp(skill.config.service)), lists: sent('tools/list').length };
  }
  const page = (name, nextCursor?) => ({ tools: [{ name }], nextCursor });

  test.each([
    ['an empty cursor', ({ cursor }) => (cursor === '' ? page('b') : page('a', '')), 'ab', 2],
    ['an empty cursor that means the end', () => page('a', ''), 'a', 2],
    [
      'an empty cursor that is refused',
      ({ cursor }, response) => (cursor === '' ? refusing(-32602)({}, response) : page('a', '')),
      'a',
      2,
    ],
    [
      'cursors in a circle',
      ({ cursor = 'a' }) => page(cursor, cursor === 'b' ? 'c' : 'b'),
      'abc',
      3,
    ],
  ])('follows %s', async (_name, list, names, count) => {
    const { definitions, lists } = await described(list);
    expect([definitions.map(({ name }) => name).join(''), lists]).toEqual([names, count]);
  });

  test('gives up a list with no end', async () => {
    await expect(described(({ cursor = 0 }) => page('a', `${+cursor + 1}`))).rejects.toThrow(
      /^the tools of http:.*\/route cannot be listed: the list of tools has over 200 pages$/,
    );
  });

  test('leaves out each tool that cannot work, and no other', async () => {
    const tools = [
      { name: 'bare', description: null },
      { name: 'slow', execution: { taskSupport: 'required' } },
      { name: 'odd', inputSchema: { properties: { a: { type: 'file' } } } },
      { name: 'list', inputSchema: { type: 'array' } },
      null,
    ];
    expect(await described(() => ({ tools }))).toEqual({
      definitions: [{ name: 'bare', inputSchema: { type: 'object' } }],
      leftOut: [
        { name: 'slow', reason: expect.stringContaining("requires MCP's tasks") },
        { name: 'odd', reason: expect.stringContaining('properties.a.type') },
        { name: 'list', reason: 'its inputSchema is not of type object' },
        { name: '', reason: 'it has no name' },
      ],
      lists: 1,
    });
  });
});
