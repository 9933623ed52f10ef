// The services behind the gateway. An upstream is one service; a skill is an operation on it.
// - An upstream owns the connections, circuit, slots, sessions and agent card of its skills.
// - A message that may have reached a service is never sent again. `unavailable` means not sent.
// - A run never rejects. It ends exactly once, and frees its slot then.
// - Requests go only to the origin in the configuration, and no redirect is followed.
// - What a service sends is bounded in size, and none of it reaches the log.
// - An upstream that a reload leaves unchanged stays. Any other closes after its last call.
// - No account can use up what an upstream shares.

import { Injectable, Module } from '@nestjs/common';
import { placeholdersIn } from '../catalog/file/placeholders.js';
import type { ServiceConfig, SkillConfig } from '../catalog/file/skill-schema.js';
import { perSnapshot, type Snapshot } from '../catalog/snapshot.js';
import { chargeFor } from '../contract/costs.js';
import { isBillable } from '../contract/outcomes.js';
import type { JsonObject } from '../platform/json/json.js';
import { PlatformModule } from '../platform/platform.module.js';
import { Log } from '../platform/telemetry/log.js';
import type { AgentHandle } from '../tasks/task.js';
import type { Artifact, Part } from '../wire/parts.js';
import { A2aAdapter } from './a2a/adapter.js';
import type { Adapter, Operation } from './adapter.js';
import { Circuit, Slots } from './transport/capacity.js';
import { Connections } from './transport/connections.js';
import { Exchange } from './transport/exchange.js';
import { asFailure, ServiceBusy, shortened, SkillFailure, SkillRejection } from './failure.js';
import { httpOperation } from './http/operation.js';
import { inputChecker } from './input.js';
import { McpAdapter } from './mcp/adapter.js';
import { placesOf, QuantityReader } from './quantities.js';
import { withReplyHeaders } from './reply-headers.js';
import { restOperation } from './rest/operation.js';
import { gatewayDestination, destinationMaker, type Destination } from './transport/destination.js';
import type {
  Answer,
  OnBehalf,
  PieceListener,
  Skill,
  SkillRequest,
  SkillResult,
  SkillRun,
} from './skill.js';

const ADAPTERS: Record<ServiceConfig['protocol'], (service: ServiceConfig) => Adapter> = {
  http: () => ({ operation: httpOperation }),
  rest: () => ({ operation: restOperation }),
  a2a: () => new A2aAdapter(),
  mcp: (service) => new McpAdapter(service),
};

// Long enough for the calls that were being admitted during a reload to arrive.
const SWEEP_MS = 1000;
const MAX_NAME_LENGTH = 1000;
const ABANDON_TIMEOUT_MS = 5000;
const UNWORDED_QUESTION = 'The skill needs more input.';
const BUSY = 'The skill is busy. Try again shortly.';
const UNREACHABLE = 'The skill is unavailable. Try again shortly.';
const STOPPED = new SkillFailure('stopped by the gateway', 'The call was stopped.');

function notStarted(reason: string, detail: string): SkillRun {
  const result = Promise.resolve<SkillResult>({ outcome: 'unavailable', reason, detail });
  return { result, stop() {}, bill: () => ({ billable: false }) };
}

function unanswered(failure: SkillFailure, exchange: Exchange): SkillResult {
  const detail = failure.message;
  const cause = failure.cause && exchange.withoutCredentials(failure.cause);
  if (!exchange.wasDelivered) {
    const reason = failure instanceof ServiceBusy ? failure.reason : UNREACHABLE;
    return { outcome: 'unavailable', reason, detail, cause };
  }
  const outcome = failure instanceof SkillRejection ? 'rejected' : 'failed';
  return { outcome, reason: exchange.withoutCredentials(failure.reason), detail, cause };
}

/** A2A allows no artifact or message without parts, so an empty answer is one empty text. */
function wellFormed(given: Artifact[] | Answer, hasStreamed: boolean): Answer {
  const answer: Answer = Array.isArray(given) ? { artifacts: given } : given;
  const { question } = answer;
  const artifacts = answer.artifacts.filter(({ parts }) => parts.length > 0);
  for (const artifact of artifacts) artifact.name &&= shortened(artifact.name, MAX_NAME_LENGTH);
  if (question) {
    if (question.parts.length === 0) question.parts = [{ kind: 'text', text: UNWORDED_QUESTION }];
    return { artifacts, question };
  }
  if (artifacts.length === 0 && !hasStreamed) {
    artifacts.push({ parts: [{ kind: 'text', text: '' }] });
  }
  return { artifacts };
}

/** One service, and everything that its skills share. */
export class Upstream {
  readonly slots: Slots;
  readonly connections: Connections;
  readonly adapter: Adapter;
  isClosed = false;

  constructor(service: ServiceConfig, log?: Log) {
    const fields = { skill: service.id };
    const circuit = new Circuit((isOpen) => {
      if (isOpen) log?.warn(fields, 'Circuit opened: the skill takes no connections');
      else log?.info(fields, 'Circuit closed: the skill takes connections again');
    });
    this.slots = new Slots(service.maxInFlight);
    this.connections = new Connections(service, circuit);
    this.adapter = ADAPTERS[service.protocol](service);
  }

  close(): Promise<void> {
    this.isClosed = true;
    this.adapter.close?.();
    return this.connections.close();
  }
}

/** An operation on an upstream, with the limits and outcomes that hold for every protocol. */
export class UpstreamSkill implements Skill {
  private readonly operation: Operation;
  private readonly destinationFor: (caller: OnBehalf) => Destination;
  private readonly places: ReturnType<typeof placesOf>;
  private checkSchema?: Skill['checkInput'];

  constructor(
    readonly upstream: Upstream,
    readonly config: SkillConfig,
    private readonly replyBytes: number,
    /** For a call that a reload overtook on its way here, and whose upstream has closed. */
    private readonly reopen?: () => Skill,
  ) {
    this.operation = upstream.adapter.operation(config);
    this.destinationFor = destinationMaker(config);
    this.places = placesOf(config.cost);
  }

  get inFlight(): number {
    return this.upstream.slots.taken;
  }

  get isCircuitOpen(): boolean {
    return this.upstream.connections.circuit.isOpen;
  }

  get inputSchema(): JsonObject | undefined {
    return this.config.inputSchema;
  }

  checkInput(sent: Part[], account: string): void {
    const parts = this.operation.withoutFiles?.(sent) ?? sent;
    if (this.inputSchema) (this.checkSchema ??= inputChecker(this.inputSchema))(parts, account);
    this.operation.checkInput?.(parts);
  }

  run(request: SkillRequest, onPiece?: PieceListener): SkillRun {
    if (this.upstream.isClosed && this.reopen) return this.reopen().run(request, onPiece);
    const { slots, connections } = this.upstream;
    const account = request.account.id;
    let destination: Destination;
    try {
      destination = this.destinationFor(request);
    } catch (error) {
      const { reason, message } = asFailure(error);
      return notStarted(reason, message);
    }
    if (!slots.hasRoomFor(account)) {
      const limit = `maxInFlight (${slots.size})`;
      const isFull = slots.taken === slots.size;
      return notStarted(BUSY, `${isFull ? limit : `the account's share of ${limit}`} is reached`);
    }
    if (!connections.circuit.admit()) return notStarted(UNREACHABLE, 'the circuit is open');

    let settle: (result: SkillResult) => void;
    const result = new Promise<SkillResult>((resolve) => (settle = resolve));
    let answer: Answer | undefined;
    let hasStreamed = false;
    const quantities = this.places.length > 0 ? new QuantityReader(this.places) : undefined;

    slots.take(account);
    const exchange: Exchange = new Exchange(connections, {
      destination,
      timeoutMs: this.config.timeout,
      replyBytes: this.replyBytes,
      traceparent: request.traceparent,
      memory: request.memory,
      onProgress: request.onProgress,
      quantities,
      onEnd(why) {
        slots.free(account);
        // A call that is cut short may still have to tell the service so.
        if (!answer) connections.closeAfter(call);
        const ending: SkillResult = answer
          ? { outcome: 'completed', ...answer }
          : unanswered(why, exchange);
        if (quantities) ending.quantities = quantities.reported;
        settle(ending);
      },
    });
    const withHeaders = (parts: Part[]): Part[] =>
      hasStreamed
        ? parts
        : withReplyHeaders(parts, exchange.deliveryReply, this.config.replyHeaders);
    const passOn = (parts: Part[]): void => {
      if (exchange.ending || parts.length === 0) return;
      onPiece?.(withHeaders(parts));
      hasStreamed = true;
    };
    const call = this.operation.call(exchange, request, onPiece && passOn);
    call.then(
      (given) => {
        answer = wellFormed(given, hasStreamed);
        const first = answer.artifacts[0] ?? answer.question;
        if (first) first.parts = withHeaders(first.parts);
        exchange.end();
      },
      (error) => exchange.end(asFailure(error)),
    );
    const { cost } = this.config;
    const bill: SkillRun['bill'] = (outcome) => ({
      billable: isBillable(outcome),
      charge: cost && chargeFor(cost, outcome, quantities?.reported),
      quantities: quantities?.reported,
    });
    return { result, stop: () => exchange.end(STOPPED), bill };
  }

  abandon(caller: OnBehalf, agent: AgentHandle): void {
    if (this.upstream.isClosed && this.reopen) return this.reopen().abandon(caller, agent);
    const { connections } = this.upstream;
    const limits = { timeoutMs: ABANDON_TIMEOUT_MS, replyBytes: this.replyBytes };
    const tell = async (): Promise<void> => {
      const exchange = new Exchange(connections, {
        ...limits,
        destination: this.destinationFor(caller),
      });
      await this.operation.abandon?.(exchange, agent).finally(() => exchange.end());
    };
    if (this.operation.abandon) connections.closeAfter(tell());
  }

  /** Reaches the service without running it, and says what is there. Throws a SkillFailure. */
  async probe(timeoutMs: number): Promise<string> {
    const { connections } = this.upstream;
    // Any request might run an http or rest skill: many handlers look at neither the method nor
    // the path. And a url with placeholders has no meaning outside a call.
    if (!this.operation.probe || placeholdersIn(this.config.url).length > 0) {
      await connections.tryToConnect();
      await connections.tokensFor({ oauth: this.config.oauth })?.authorization();
      return 'takes connections';
    }
    const destination = gatewayDestination(this.config);
    const exchange = new Exchange(connections, {
      destination,
      timeoutMs,
      replyBytes: this.replyBytes,
    });
    const found = await this.operation.probe(exchange).finally(() => exchange.end());
    return shortened(found, MAX_NAME_LENGTH);
  }
}

@Injectable()
export class Upstreams {
  /** By their settings, so that a new snapshot keeps each upstream that it leaves unchanged. */
  private readonly bySettings = new Map<string, Upstream>();
  private sweeper?: NodeJS.Timeout;

  constructor(private readonly log: Log) {}

  /** A snapshot's skills by id. None is contacted until it is called. */
  readonly skillsOf = perSnapshot(({ skills, limits }): ReadonlyMap<string, Skill> => {
    const make = (config: SkillConfig): Skill => {
      const upstream = this.upstreamOf(config.service);
      return new UpstreamSkill(upstream, config, limits.replyBytes, () => make(config));
    };
    return new Map([...skills].map(([id, config]) => [id, make(config)]));
  });

  /** Closes each upstream that this snapshot does not have, once its last call has ended. */
  keepOnly({ skills }: Snapshot): void {
    const wanted = new Set([...skills.values()].map(({ service }) => JSON.stringify(service)));
    clearInterval(this.sweeper);
    this.sweeper = setInterval(() => this.sweep(wanted), SWEEP_MS).unref();
  }

  async close(): Promise<void> {
    clearInterval(this.sweeper);
    const upstreams = [...this.bySettings.values()];
    this.bySettings.clear();
    await Promise.all(upstreams.map((upstream) => upstream.close()));
  }

  private upstreamOf(service: ServiceConfig): Upstream {
    const settings = JSON.stringify(service);
    const upstream = this.bySettings.get(settings) ?? new Upstream(service, this.log);
    this.bySettings.set(settings, upstream);
    return upstream;
  }

  private sweep(wanted: Set<string>): void {
    for (const [settings, upstream] of this.bySettings) {
      if (wanted.has(settings) || upstream.slots.taken > 0) continue;
      this.bySettings.delete(settings);
      void upstream.close();
    }
  }
}

@Module({ imports: [PlatformModule], providers: [Upstreams], exports: [Upstreams] })
export class UpstreamsModule {}
