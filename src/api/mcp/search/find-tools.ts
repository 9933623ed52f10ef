import type { CallToolResult } from '@modelcontextprotocol/server';
import { maySee, type Caller } from '../../../calls/call.js';
import type { SkillConfig } from '../../../catalog/file/skill-schema.js';
import { formatAmount } from '../../../contract/amounts.js';
import { stringifyJson } from '../../../platform/json/json.js';
import { takeTurn } from '../../../platform/memory/thread-turns.js';
import { isAppOnly } from '../../../wire/mcp/apps.js';
import { textBlock } from '../../../wire/mcp/tools.js';
import { listingOf } from '../listing.js';
import type { Scope } from '../scope.js';
import type { ToolIndex } from './tool-index.js';

// The first tool is always given, and others only while their definitions total no more than this.
const RESULT_BYTES = 256 * 1024;
const NOTHING_FOUND =
  'No tool matches. Search again with other words for the action and the thing that it acts on.';

/** A scope belongs to one snapshot, so a reload drops its index. */
const indexes = new WeakMap<Scope, Promise<ToolIndex>>();

/** The libraries are loaded on the first search, so a gateway that has none does not hold them. */
async function buildIndex(scope: Scope): Promise<ToolIndex> {
  const { ToolIndex } = await import('./tool-index.js');
  return ToolIndex.of(scope.tools);
}

function foundTool(scope: Scope, skill: SkillConfig) {
  const { title, description = title ?? '', inputSchema, annotations = {} } = listingOf(skill).tool;
  const cost = formatAmount(skill.cost?.max ?? 0);
  return { name: scope.nameOf(skill), description, inputSchema, annotations, cost };
}

/** The best tools for a query, among those that the caller may use. */
export async function findTools(
  scope: Scope,
  caller: Caller,
  query: string,
  limit: number,
): Promise<CallToolResult> {
  if (!indexes.has(scope)) indexes.set(scope, buildIndex(scope));
  const index = await indexes.get(scope)!;
  await takeTurn(caller.identity.account);

  const isAllowed = (skill: SkillConfig): boolean => maySee(caller, skill) && !isAppOnly(skill);
  const named = scope.toolNamed(query.trim());
  const exact = named && isAllowed(named) ? [named] : [];
  const best = [...new Set([...exact, ...index.search(query, isAllowed)])].slice(0, limit);
  const tools: object[] = [];
  let size = 0;
  for (const skill of best) {
    size += listingOf(skill).size;
    if (size > RESULT_BYTES && tools.length > 0) break;
    tools.push(foundTool(scope, skill));
  }
  const content = [textBlock(stringifyJson({ tools }))];
  if (tools.length === 0) content.push(textBlock(NOTHING_FOUND));
  return { content, structuredContent: { tools } };
}
