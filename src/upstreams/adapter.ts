// What each protocol's adapter provides, and the ways of reading a message that they share.

import type { SkillConfig } from '../catalog/file/skill-schema.js';
import { GatewayError } from '../platform/errors.js';
import { parseJsonObject, type JsonObject } from '../platform/json/json.js';
import { partList, type Artifact, type Part } from '../wire/parts.js';
import type { Progress } from '../wire/progress.js';
import type { Exchange, HttpRequest } from './transport/exchange.js';
import type { Answer, LookUp, OnBehalf, PieceListener, SkillRequest } from './skill.js';

/** Speaks one protocol to one upstream, and keeps what its operations share. */
export interface Adapter {
  /** Its service may ask callers through MCP's elicitation. */
  readonly elicits?: boolean;
  operation(skill: SkillConfig): Operation;
  /** Makes a caller's requests that are not a call. Throws a SkillFailure. */
  lookUp?<Found>(exchange: Exchange, caller: OnBehalf, lookUp: LookUp<Found>): Promise<Found>;
  /** Ends its sessions and processes. */
  close?(): void;
}

export interface Operation {
  /** The HTTP body is the answer itself, not JSON-RPC, so an unfinished body counts as output. */
  answersInBody?: true;
  /** Each turn sends the earlier messages again, so they count as input tokens. */
  resendsHistory?: true;
  /** Moves files into the data, for a service without file parts. Throws if that is impossible. */
  withoutFiles?(parts: Part[]): Part[];
  /** Throws an invalidParams GatewayError if no request can be made from these parts. */
  checkInput?(parts: Part[]): void;
  /** Resolves to the answer, without the pieces given to `onPiece`. Throws a SkillFailure. */
  call(
    exchange: Exchange,
    request: SkillRequest,
    onPiece?: PieceListener,
  ): Promise<Artifact[] | Answer>;
  /** Frees what the service keeps for a question that will never be answered. */
  abandon?(exchange: Exchange, state: JsonObject): Promise<void>;
  /** Describes the service, if it can be asked without running a skill. Throws a SkillFailure. */
  probe?(exchange: Exchange): Promise<string>;
}

export function invalidInput(field: string, problem: string): GatewayError {
  return new GatewayError('invalidParams', `${field}: ${problem}`);
}

export function unusableFile(at: number, problem: string): GatewayError {
  return new GatewayError('contentTypeNotSupported', `message.parts[${at}] is a file; ${problem}`);
}

export function refuseFiles(parts: Part[]): Part[] {
  const at = parts.findIndex((part) => part.kind === 'file');
  if (at !== -1) throw unusableFile(at, 'this skill takes only text or data');
  return parts;
}

/** The message's data part. A second one is refused: it would pass unchecked, or be lost. */
export function soleData(parts: Part[]): JsonObject | undefined {
  const [first, second] = parts.filter((part) => part.kind === 'data');
  if (second) throw invalidInput('message.parts', 'expected one data part; got several');
  return first?.data;
}

/**
 * The named values of a message, for a service that takes nothing else. A caller that can send only
 * text, as over MCP without an inputSchema, may write them as a JSON object. Any other text is
 * the value of `text`.
 */
export function fieldsOf(parts: Part[]): JsonObject {
  const data = soleData(parts);
  if (data) return data;
  const text = textOf(parts);
  return parseJsonObject(text.trim()) ?? { text };
}

export function textOf(parts: Part[]): string {
  return parts
    .filter((part) => part.kind === 'text')
    .map(({ text }) => text)
    .join('\n');
}

/** A piece of an answer, or an agent's status message, as progress. */
export function progressOf(parts: Part[]): Progress {
  return { message: textOf(parts) || undefined };
}

/** Makes a `watchEvent` that meters each event. If the stream is buffered, it reports progress. */
export function eventWatcher(
  { options }: Exchange,
  isKeptWhole: boolean,
): HttpRequest['watchEvent'] {
  const { usage, onPreview } = options;
  if (!onPreview || !isKeptWhole) return usage?.readEvent;
  return (data, name) => {
    usage?.readEvent(data, name);
    onPreview(partList.safeParse(parseJsonObject(data)?.parts).data ?? []);
  };
}
