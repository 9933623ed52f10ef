import type { SkillConfig } from '../catalog/file/skill-schema.js';
import { countOf, formatCount } from '../contract/wording.js';

const BYTES_PER_TOKEN = 4;
// OpenAI's API and VS Code take 128 tools, and many models hold 128,000 tokens in all.
const MOST = { tools: 128, tokens: 100_000 };

/** Says how large `tools/list` is for a caller who may use every skill. */
export async function listSizeNote(skills: Iterable<SkillConfig>): Promise<string[]> {
  // Imported here, so that other commands start without the protocols' code.
  const { listingOf } = await import('../api/mcp/listing.js');
  const { capabilitiesOf } = await import('../upstreams/protocols.js');
  const tools = [...skills].filter((skill) => capabilitiesOf(skill).kind === 'tool');
  const bytes = tools.reduce((sum, skill) => sum + listingOf(skill).size, 0);
  const tokens = Number(Math.ceil(bytes / BYTES_PER_TOKEN).toPrecision(2));
  const size = `MCP's list has ${countOf(tools.length, 'tool')}, about ${formatCount(tokens)} tokens.`;
  if (tokens <= MOST.tokens && tools.length <= MOST.tools) return [size];
  const excess =
    tokens > MOST.tokens
      ? 'more than many models can hold'
      : `over the ${MOST.tools} tools that some clients take`;
  return [
    size,
    `Warning: that is ${excess}. Narrow "include", or have callers connect to /mcp?tools=search.`,
  ];
}
