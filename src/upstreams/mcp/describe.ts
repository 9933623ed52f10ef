// Reads an MCP server's tools as definitions, for `ostiary sync`.

import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { usesCallerFolder, withCallerFolder } from '../../catalog/file/placeholders.js';
import type { Definition, Description } from '../../catalog/lock/definitions.js';
import { schemaProblem } from '../../catalog/json-schema/input-schema.js';
import type { ServiceConfig } from '../../catalog/file/skill-schema.js';
import { printable } from '../../contract/wording.js';
import { UserError } from '../../platform/errors.js';
import { NEEDS_TASKS, type ListedTool } from '../../wire/mcp/tools.js';
import { Circuit } from '../transport/capacity.js';
import { Connections } from '../transport/connections.js';
import { Exchange } from '../transport/exchange.js';
import { asFailure } from '../failure.js';
import { sessionsOf } from './adapter.js';
import { gatewayDestination } from '../transport/destination.js';

// A service's timeout is meant for its calls, and a launcher may first have to install the server.
const LEAST_TIMEOUT_MS = 30_000;
const MOST_TIMEOUT_MS = 120_000;

async function listTools(service: ServiceConfig): Promise<ListedTool[]> {
  const timeoutMs = Math.min(Math.max(service.timeout, LEAST_TIMEOUT_MS), MOST_TIMEOUT_MS);
  const connections = new Connections(service, new Circuit(() => {}));
  const sessions = sessionsOf({ ...service, timeout: timeoutMs });
  const destination = gatewayDestination(service);
  const exchange = new Exchange(connections, { destination, timeoutMs, replyBytes: 0 });
  try {
    const session = await sessions.take(exchange, 'sync');
    const tools: ListedTool[] = [];
    try {
      for await (const tool of session.tools(exchange)) tools.push(tool);
    } finally {
      session.release();
    }
    return tools;
  } finally {
    exchange.end();
    sessions.clear();
    await connections.close();
  }
}

/** No account is calling, so `{caller.folder}` is a temporary folder. */
async function listToolsAsGateway(service: ServiceConfig): Promise<ListedTool[]> {
  if (!usesCallerFolder(service)) return listTools(service);
  const folder = await mkdtemp(join(tmpdir(), 'ostiary-caller-'));
  try {
    return await listTools(withCallerFolder(service, folder));
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/** A tool's definition, or why it cannot have one. */
function definitionOf(tool: ListedTool): Definition | string {
  const { name, title, description, outputSchema, annotations, requiresTasks } = tool;
  if (requiresTasks) return `it ${NEEDS_TASKS}`;
  if (name === '') return 'it has no name';
  const inputSchema = { type: 'object', ...tool.inputSchema };
  if (inputSchema.type !== 'object') return 'its inputSchema is not of type object';
  const problem = schemaProblem(inputSchema);
  if (problem) return `its inputSchema is not valid: ${problem}`;
  return { name, title, description, inputSchema, outputSchema, annotations };
}

/** A URL's query and a command's arguments may hold secrets. */
function placeOf({ command, url }: ServiceConfig): string {
  return command ? `the command ${command[0]}` : url.replace(/[?#].*/s, '');
}

export async function describeMcp(service: ServiceConfig): Promise<Description> {
  const tools = await listToolsAsGateway(service).catch((error) => {
    const { message, cause = '' } = asFailure(error);
    const words = cause.split('\n').filter(Boolean).map(printable);
    const summary = `the tools of ${placeOf(service)} cannot be listed: ${message}`;
    throw new UserError([summary, ...words].join('\n    '));
  });
  const description: Description = { definitions: [], leftOut: [] };
  for (const tool of tools) {
    const definition = definitionOf(tool);
    if (typeof definition !== 'string') description.definitions.push(definition);
    else description.leftOut.push({ name: tool.name, reason: definition });
  }
  return description;
}
