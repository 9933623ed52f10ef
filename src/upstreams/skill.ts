import type { SkillConfig } from '../catalog/file/skill-schema.js';
import type { Bill } from '../contract/costs.js';
import type { FinalOutcome } from '../contract/outcomes.js';
import type { Encodings, JsonObject } from '../platform/json/json.js';
import type { Pieces } from '../platform/json/pieces.js';
import type { AgentContext } from '../tasks/agent-context.js';
import type { Question } from '../tasks/task.js';
import type { A2aMessage } from '../wire/a2a/shapes.js';
import type { ElicitationMode, ElicitResponse } from '../wire/mcp/elicitation.js';
import type { Artifact, Message, Part } from '../wire/parts.js';
import type { Progress } from '../wire/progress.js';

/** A call's memory, which applies backpressure to its reply. `bytes` is the reply's size so far. */
export interface ReplyMemory {
  /** Caches the JSON of the reply's large values, so that they are not encoded again. */
  readonly encodings?: Encodings;
  /** The JSON of a message to the service, with the caller's large values as they arrived. */
  encode?(message: unknown): string | Pieces;
  /** Called as bytes arrive. Returns a promise if reading has to pause. */
  receive(bytes: number): Promise<void> | undefined;
  /** Called before the bytes are decoded and parsed. */
  read(bytes: number): Promise<void>;
}

/** For whom a service is contacted. */
export interface OnBehalf {
  taskId: string;
  account: { id: string; plan: string | null };
  subject: string;
  client: string | null;
  /** The claims of its token or grant that the configuration uses. */
  claims?: JsonObject;
  /** Its bearer token, if that is an issuer's. It is only ever sent to `oauth.tokenUrl`. */
  subjectToken?: string;
  /** The issuer of `subjectToken`. */
  issuer?: string;
  signer: JwtSigner;
}

/** Makes `{caller.jwt}`. */
export interface JwtSigner {
  /** A token that tells the service at `origin` who calls. It has most of a minute left, or more. */
  sign(caller: OnBehalf, origin: string): string;
}

/** How a call to an MCP server may ask its caller. */
export interface Elicitation {
  /** The modes that the caller declared. */
  modes: readonly ElicitationMode[];
  /** The caller takes questions while its request is open, as MCP callers did before 2026-07-28. */
  isAskedInCall?: boolean;
  /** In a later round: the state of the question, and its answer. `isFinal` ends the questions. */
  answer?: { state: JsonObject; response: ElicitResponse; isFinal?: boolean };
  /** How many questions the task has had. */
  asked?: number;
  /** Puts a question to the caller while the call stays open. Rejects with a SkillFailure. */
  ask?: (question: Question) => Promise<ElicitResponse>;
  /** Set for the adapter, which asks through this. */
  held?: {
    ask(question: Question): Promise<ElicitResponse>;
    onEnd(listener: () => void): void;
  };
}

export interface SkillRequest extends OnBehalf {
  contextId: string;
  /** Present if the service is an A2A agent. */
  agentContext?: Pick<AgentContext, 'recall' | 'remember'>;
  message: Message;
  /** In a later turn: the earlier messages, and the question that this one answers. */
  history?: A2aMessage[];
  question?: Question;
  /** Present if the caller can answer an MCP server's questions, or has just answered one. */
  elicitation?: Elicitation;
  traceparent?: string;
  memory?: ReplyMemory;
  /** Present only if someone may be listening. */
  onProgress?: ProgressListener;
}

export interface Answer {
  artifacts: Artifact[];
  /** Present if the skill asks for more. */
  question?: Question;
}

export type SkillResult =
  | ({ outcome: 'completed' } & Answer)
  | {
      outcome: 'rejected' | 'cut_short' | 'failed' | 'unavailable';
      /** For the caller: no address, and the skill's own words only if it rejected the input. */
      reason: string;
      /** For the log: no content and no secret. */
      detail?: string;
      /** For operators: the service's own words. Stored with the task, and never logged. */
      cause?: string;
      /** For the caller: the `_meta` of an MCP tool's rejection. */
      errorMeta?: JsonObject;
    };

export type ProgressListener = (progress: Progress) => void;

/** Takes each piece of a streamed answer as it arrives. */
export type PieceListener = (parts: Part[]) => void;

export interface SkillRun {
  /**
   * Never rejects. Settles within the skill's timeout, unless a reply that arrived in time waits
   * for `memory.read`. A completed stream's artifacts leave out the pieces already passed on.
   */
  result: Promise<SkillResult>;
  /** Ends the exchange now and tells the service, if its protocol can. `result` then fails. */
  stop(): void;
  /** The bill if the call ends now with this outcome. A cancel asks before `result` settles. */
  bill(outcome: FinalOutcome): Bill;
}

/** Sends one request to a service, and resolves to its result. */
export type Requester = (method: string, params: JsonObject) => Promise<JsonObject>;

/** Requests that change nothing and are not a call, such as those for a list. */
export type LookUp<Found> = (request: Requester) => Promise<Found>;

/** For whom a look-up is made. Its modes of elicitation choose the session, as a call's do. */
export type LookUpRequest = OnBehalf & Pick<SkillRequest, 'memory' | 'elicitation'>;

export interface Skill {
  readonly config: SkillConfig;
  /** The number of calls running on its upstream. */
  readonly inFlight: number;
  readonly isCircuitOpen: boolean;
  /** Throws an invalidParams GatewayError, naming the field, if the skill cannot take these. */
  checkInput(parts: Part[], account: string): void;
  /** Tells the service, in the background, that the question with this state is abandoned. */
  abandon(caller: OnBehalf, state: JsonObject): void;
  /** Asks the skill's service, outside any call. Rejects with a SkillFailure. */
  lookUp<Found>(caller: LookUpRequest, lookUp: LookUp<Found>): Promise<Found>;
  /** Sends, in the background, the round that declines an elicitation. Its result is dropped. */
  decline(request: SkillRequest): void;
  run(request: SkillRequest, onPiece?: PieceListener): SkillRun;
}
