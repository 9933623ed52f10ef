// Reads what an MCP server offers, for `ostiary sync`.

import { isSpecType, type Resource } from '@modelcontextprotocol/server';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { usesCallerFolder, withCallerFolder } from '../../catalog/file/placeholders.js';
import type { Definition, Description } from '../../catalog/lock/definitions.js';
import { schemaProblem } from '../../catalog/json-schema/input-schema.js';
import type { ServiceConfig } from '../../catalog/file/skill-schema.js';
import { printable } from '../../contract/wording.js';
import { UserError } from '../../platform/errors.js';
import { isJsonObject } from '../../platform/json/json.js';
import { asObject } from '../../platform/json/loose-json.js';
import { passedMeta } from '../../wire/mcp/result-fields.js';
import { ELICITATION_MODES } from '../../wire/mcp/elicitation.js';
import { NEEDS_TASKS, type ListedTool } from '../../wire/mcp/tools.js';
import { Circuit } from '../transport/capacity.js';
import { Connections } from '../transport/connections.js';
import { Exchange } from '../transport/exchange.js';
import { asFailure } from '../failure.js';
import { RpcError } from '../transport/reply.js';
import { sessionsOf } from './adapter.js';
import { isUnknownMethod, itemsOf, type ListName } from './lists.js';
import type { Session } from './session.js';
import { gatewayDestination } from '../transport/destination.js';

// A service's timeout is meant for its calls, and a launcher may first have to install the server.
const LEAST_TIMEOUT_MS = 30_000;
const MOST_TIMEOUT_MS = 120_000;

/** The lists that the configuration takes from. Any other is read only to be reported. */
type Wanted = { prompts?: boolean; resources?: boolean };

/** The items that clients can read, each once. One malformed item would spoil a whole list. */
async function readList<Item>(
  items: AsyncIterable<unknown>,
  keyOf: (item: unknown) => string | false,
  isWanted = false,
): Promise<Item[]> {
  const found = new Map<string, Item>();
  try {
    for await (const item of items) {
      const key = keyOf(item);
      if (key && !found.has(key)) found.set(key, item as Item);
    }
  } catch (error) {
    if (isWanted && !isUnknownMethod(error)) throw error;
  }
  return [...found.values()];
}

async function readServer(exchange: Exchange, session: Session, wanted: Wanted) {
  const { instructions, capabilities } = session.about;
  const declares = (capability: string) => isJsonObject(asObject(capabilities)[capability]);
  const description: Description = { definitions: [], leftOut: [] };
  try {
    for await (const tool of session.tools(exchange)) {
      const definition = definitionOf(tool);
      if (typeof definition !== 'string') description.definitions.push(definition);
      else description.leftOut.push({ name: tool.name, reason: definition });
    }
  } catch (error) {
    const mayHaveNoTools = !declares('tools') && (wanted.prompts || wanted.resources);
    if (!mayHaveNoTools || !(error instanceof RpcError)) throw error;
  }

  const list = (name: ListName) => itemsOf(session.requester(exchange), name);
  if (wanted.prompts || declares('prompts')) {
    const nameOf = (item: unknown) => isSpecType.Prompt(item) && item.name;
    description.prompts = await readList(list('prompts'), nameOf, wanted.prompts);
  }
  if (wanted.resources || declares('resources')) {
    const textOf = (item: unknown) => isSpecType.ResourceTemplate(item) && item.uriTemplate;
    const uriOf = (item: unknown) => isSpecType.Resource(item) && item.uri;
    description.templates = await readList(list('resourceTemplates'), textOf, wanted.resources);
    const resources = await readList<Resource>(list('resources'), uriOf);
    description.resourceUris = resources.map(({ uri }) => uri);
  }
  if (typeof instructions === 'string' && instructions) description.instructions = instructions;
  if (declares('completions')) description.completes = true;
  return description;
}

async function connectAndRead(service: ServiceConfig, wanted: Wanted): Promise<Description> {
  const timeoutMs = Math.min(Math.max(service.timeout, LEAST_TIMEOUT_MS), MOST_TIMEOUT_MS);
  const connections = new Connections(service, new Circuit(() => {}));
  const sessions = sessionsOf({ ...service, timeout: timeoutMs });
  const destination = gatewayDestination(service);
  // Some servers list the tools that ask questions only to a client that can answer.
  const elicitation = { modes: service.shared ? [] : ELICITATION_MODES };
  const options = { destination, timeoutMs, replyBytes: 0, elicitation };
  const exchange = new Exchange(connections, options);
  try {
    const session = await sessions.take(exchange, 'sync');
    return await readServer(exchange, session, wanted).finally(() => session.release());
  } finally {
    exchange.end();
    sessions.clear();
    await connections.close();
  }
}

/** No account is calling, so `{caller.folder}` is a temporary folder. */
async function readAsGateway(service: ServiceConfig, wanted: Wanted): Promise<Description> {
  if (!usesCallerFolder(service)) return connectAndRead(service, wanted);
  const folder = await mkdtemp(join(tmpdir(), 'ostiary-caller-'));
  try {
    return await connectAndRead(withCallerFolder(service, folder), wanted);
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
  const icons = tool.icons?.filter(isSpecType.Icon);
  const _meta = passedMeta(tool._meta);
  return { name, title, description, inputSchema, outputSchema, annotations, icons, _meta };
}

/** A URL's query and a command's arguments may hold secrets. */
function placeOf({ command, url }: ServiceConfig): string {
  return command ? `the command ${command[0]}` : url.replace(/[?#].*/s, '');
}

export function describeMcp(service: ServiceConfig, wanted: Wanted = {}): Promise<Description> {
  return readAsGateway(service, wanted).catch((error) => {
    const { message, cause = '' } = asFailure(error);
    const words = cause.split('\n').filter(Boolean).map(printable);
    const summary = `the tools of ${placeOf(service)} cannot be listed: ${message}`;
    throw new UserError([summary, ...words].join('\n    '));
  });
}
