import type { ServiceConfig, SkillConfig } from '../../catalog/file/skill-schema.js';
import { isJsonObject, type JsonObject } from '../../platform/json/json.js';
import { INVALID_PARAMS } from '../../wire/json-rpc.js';
import { mirroredHeaders, MISSING_CAPABILITY, nameHeader } from '../../wire/mcp/requests.js';
import { withResultFields } from '../../wire/mcp/result-fields.js';
import { NEEDS_TASKS, partsOfResult, toolAnswer } from '../../wire/mcp/tools.js';
import type { Artifact, Part } from '../../wire/parts.js';
import {
  fieldsOf,
  refuseFiles,
  soleData,
  textOf,
  type Adapter,
  type Operation,
} from '../adapter.js';
import type { Exchange } from '../transport/exchange.js';
import { HiddenRejection, needsMoreInput, SkillFailure, SkillRejection } from '../failure.js';
import type { CallerFolders } from './stdio/caller-folders.js';
import { contentMethodOf, type ContentMethod } from './contents.js';
import { HttpSessions } from './http-sessions.js';
import { lookUpIn } from './look-ups.js';
import { completeRequest } from './rounds.js';
import { modesOf, OutOfDate, type Session, type Sessions } from './session.js';
import { StdioSessions } from './stdio/sessions.js';
import { readShape, rejectionFor, RpcError } from '../transport/reply.js';
import { shownErrorMeta, toolError } from './tool-errors.js';
import type { LookUp, OnBehalf, SkillRequest } from '../skill.js';

export function sessionsOf(service: ServiceConfig, folders?: CallerFolders): Sessions {
  return service.command ? new StdioSessions(service, folders) : new HttpSessions();
}

/** The schema of a tool's arguments, as the server lists it. Throws if it cannot be called. */
async function findTool(exchange: Exchange, session: Session, name: string): Promise<JsonObject> {
  // One session may serve every caller, and list some tools only to those that can answer questions.
  const key = `${modesOf(exchange).join()}:${name}`;
  const known = session.schemas.get(key);
  if (known) return known;
  for await (const tool of session.tools(exchange)) {
    if (tool.name !== name) continue;
    if (tool.requiresTasks) throw new SkillFailure(`the tool ${name} ${NEEDS_TASKS}`);
    const schema = tool.inputSchema ?? {};
    session.schemas.set(key, schema);
    return schema;
  }
  throw new SkillFailure(`the server lists no tool named ${name}`);
}

/** The name of the tool's one required argument, or of its only one, if that is a string. */
function textArgument({ properties, required }: JsonObject): string | undefined {
  if (!isJsonObject(properties)) return undefined;
  const hasRequired = Array.isArray(required) && required.length > 0;
  const [name, another] = hasRequired ? required.map(String) : Object.keys(properties);
  if (name === undefined || another !== undefined) return undefined;
  return isJsonObject(properties[name]) && properties[name].type === 'string' ? name : undefined;
}

export function argumentsFor(schema: JsonObject, parts: Part[]): JsonObject {
  const fields = fieldsOf(parts);
  const name = textArgument(schema);
  if (soleData(parts) || name === undefined || Object.hasOwn(fields, name)) return fields;
  return { [name]: textOf(parts) };
}

/** Whose session a request uses. */
function ownerOf({ destination }: Exchange, { account, subject }: OnBehalf): string {
  return JSON.stringify([account.id, subject, destination.callerKey]);
}

/** One message on its way to a tool, a resource or a prompt. */
class ServerCall {
  /** The revision, session and headers of the last attempt. */
  private lastAttempt?: string;
  /** Once the server has answered, nothing makes the call start again. */
  private hasRun = false;
  private readonly name: string;
  /** Absent for a tool. */
  private readonly content?: ContentMethod;

  constructor(
    private readonly exchange: Exchange,
    private readonly skill: SkillConfig,
    private readonly input: Part[],
  ) {
    this.name = skill.tool ?? '';
    this.content = contentMethodOf(skill);
  }

  async run(sessions: Sessions, owner: string, refusal?: OutOfDate): Promise<Part[]> {
    const session = await sessions.take(this.exchange, owner);
    try {
      return await this.runIn(session, refusal);
    } catch (error) {
      if (!(error instanceof OutOfDate) || refusal) throw error;
      sessions.forget(session);
      if (this.hasRun) throw error;
      return await this.run(sessions, owner, error);
    } finally {
      session.release();
    }
  }

  private async runIn(session: Session, refusal?: OutOfDate): Promise<Part[]> {
    const { exchange, name, skill, content } = this;
    const { method, params, mirrored } = content
      ? this.contentRequest(content)
      : this.toolRequest(skill.lockedSchema ?? (await findTool(exchange, session, name)));
    const attempt = JSON.stringify([session.revision, session.id !== undefined, mirrored]);
    // The tool may have run before the refusal, so send again only if the request would differ.
    if (refusal?.wasUnread === false && attempt === this.lastAttempt) throw refusal;
    this.lastAttempt = attempt;
    try {
      const onResult = () => (this.hasRun = true);
      const request = { method, params, mirrored, onResult };
      const result = await completeRequest(exchange, session, request);
      const parts = content?.partsOf(result) ?? this.partsOf(result, session);
      return withResultFields(parts, result);
    } catch (error) {
      if (error instanceof RpcError && error.code === MISSING_CAPABILITY) {
        throw needsMoreInput('the server needs a capability that was not offered');
      }
      if (content) throw content.failureOf(error, skill);
      const failure = rejectionFor(error, [INVALID_PARAMS]);
      if (!(failure instanceof SkillRejection || failure instanceof HiddenRejection)) throw failure;
      this.hasRun = true;
      // Servers report a removed tool as bad input. Check that it exists, so that the caller is not
      // billed.
      await findTool(exchange, session, name);
      throw failure;
    }
  }

  private toolRequest(schema: JsonObject) {
    const params = { name: this.name, arguments: argumentsFor(schema, this.input) };
    return { method: 'tools/call', params, mirrored: mirroredHeaders(params, schema) };
  }

  private contentRequest({ method }: ContentMethod) {
    const params = fieldsOf(this.input);
    return { method, params, mirrored: nameHeader(params) };
  }

  private partsOf(result: JsonObject, { isStateless }: Session): Part[] {
    const answer = readShape(toolAnswer, result);
    // Only the stateless revision has null as a value. Before it, null stands for none.
    const structured = isStateless
      ? answer.structuredContent
      : (answer.structuredContent ?? undefined);
    const parts = partsOfResult(answer.content ?? [], structured);
    if (!answer.isError) return parts;
    const failure = toolError(textOf(parts), this.skill);
    if (failure instanceof SkillRejection) {
      failure.errorMeta = shownErrorMeta(result, this.skill, this.exchange);
    }
    throw failure;
  }
}

/** An MCP server. Each tool is an operation, and so are reading resources and getting prompts. */
export class McpAdapter implements Adapter {
  readonly elicits: boolean;
  private readonly sessions: Sessions;

  constructor(service: ServiceConfig, folders?: CallerFolders) {
    // A shared process could not tell its callers apart, and might ask the wrong one.
    this.elicits = !service.shared;
    this.sessions = sessionsOf(service, folders);
  }

  operation(skill: SkillConfig): Operation {
    return {
      withoutFiles: refuseFiles,
      checkInput: soleData,
      call: (exchange, request) => this.call(exchange, skill, request),
      probe: (exchange) => this.probe(exchange, skill.tool ?? ''),
    };
  }

  lookUp<Found>(exchange: Exchange, caller: OnBehalf, lookUp: LookUp<Found>): Promise<Found> {
    return lookUpIn(this.sessions, exchange, ownerOf(exchange, caller), lookUp);
  }

  close(): void {
    this.sessions.clear();
  }

  private async call(
    exchange: Exchange,
    skill: SkillConfig,
    request: SkillRequest,
  ): Promise<Artifact[]> {
    const owner = ownerOf(exchange, request);
    const call = new ServerCall(exchange, skill, request.message.parts);
    return [{ parts: await call.run(this.sessions, owner) }];
  }

  private async probe(exchange: Exchange, name: string): Promise<string> {
    const session = await this.sessions.take(exchange, 'probe');
    try {
      const { properties } = await findTool(exchange, session, name);
      const names = isJsonObject(properties) ? Object.keys(properties) : [];
      return `MCP ${session.revision}, tool ${name}(${names.join(', ')})`;
    } finally {
      session.release();
    }
  }
}
