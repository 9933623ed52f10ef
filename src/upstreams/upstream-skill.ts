import { placeholdersIn } from '../catalog/file/placeholders.js';
import type { SkillConfig } from '../catalog/file/skill-schema.js';
import type { JsonObject } from '../platform/json/json.js';
import type { Part } from '../wire/parts.js';
import type { Operation } from './adapter.js';
import { placesOf, type Place } from './billing/quantities.js';
import { asFailure, shortened, SkillFailure } from './failure.js';
import { inputChecker } from './input.js';
import type {
  LookUp,
  LookUpRequest,
  OnBehalf,
  PieceListener,
  Skill,
  SkillRequest,
  SkillResult,
  SkillRun,
} from './skill.js';
import { destinationMaker, gatewayDestination, type Destination } from './transport/destination.js';
import { Exchange } from './transport/exchange.js';
import { UNREACHABLE, UpstreamRun } from './upstream-run.js';
import type { Upstream } from './upstream.js';

const MAX_PROBE_LENGTH = 1000;
const ABANDON_TIMEOUT_MS = 5000;
// A list waits for every service, so one that hangs must not hold it up for long.
const LOOK_UP_TIMEOUT_MS = 10_000;
const NO_LONGER_ASKS = 'The skill has changed, and cannot take this answer. Call it again.';
const BUSY = 'The skill is busy. Try again shortly.';

function notStarted({ reason, message: detail }: SkillFailure): SkillRun {
  const result = Promise.resolve<SkillResult>({ outcome: 'unavailable', reason, detail });
  return { result, stop() {}, bill: () => ({ billable: false }) };
}

/** An operation on an upstream, with the limits and outcomes that hold for every protocol. */
export class UpstreamSkill implements Skill {
  readonly operation: Operation;
  private readonly destinationFor: (caller: OnBehalf) => Destination;
  readonly places: Place[];
  private checkSchema?: Skill['checkInput'];

  constructor(
    readonly upstream: Upstream,
    readonly config: SkillConfig,
    readonly replyBytes: number,
    /** Rebuilds the skill, for a call that was being admitted when a reload closed its upstream. */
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

  checkInput(sent: Part[], account: string): void {
    const parts = this.operation.withoutFiles?.(sent) ?? sent;
    const { inputSchema, isSchemaImported } = this.config;
    if (inputSchema)
      (this.checkSchema ??= inputChecker(inputSchema, isSchemaImported))(parts, account);
    this.operation.checkInput?.(parts);
  }

  run(request: SkillRequest, onPiece?: PieceListener): SkillRun {
    if (this.upstream.isClosed && this.reopen) return this.reopen().run(request, onPiece);
    if (request.elicitation?.answer && !this.upstream.adapter.elicits) {
      return notStarted(new SkillFailure('the service no longer takes answers', NO_LONGER_ASKS));
    }
    let destination: Destination;
    try {
      destination = this.destinationFor(request);
    } catch (error) {
      return notStarted(asFailure(error));
    }
    const refusal = this.turnAway(request);
    return refusal ? notStarted(refusal) : new UpstreamRun(this, destination, request, onPiece);
  }

  async lookUp<Found>(caller: LookUpRequest, lookUp: LookUp<Found>): Promise<Found> {
    const { adapter, connections, slots, isClosed } = this.upstream;
    if (isClosed && this.reopen) return this.reopen().lookUp(caller, lookUp);
    if (!adapter.lookUp) throw new SkillFailure('the protocol has no look-ups');
    const destination = this.destinationFor(caller);
    const refusal = this.turnAway(caller);
    if (refusal) throw refusal;
    const timeoutMs = Math.min(this.config.timeout, LOOK_UP_TIMEOUT_MS);
    const exchange = new Exchange(connections, {
      destination,
      timeoutMs,
      replyBytes: this.replyBytes,
      memory: caller.memory,
      elicitation: adapter.elicits ? caller.elicitation : undefined,
    });
    slots.take(caller.account.id);
    try {
      return await adapter.lookUp(exchange, caller, lookUp);
    } finally {
      exchange.end();
      slots.free(caller.account.id);
    }
  }

  decline(request: SkillRequest): void {
    const run = this.run(request);
    const timer = setTimeout(() => run.stop(), ABANDON_TIMEOUT_MS);
    this.upstream.connections.closeAfter(run.result.finally(() => clearTimeout(timer)));
  }

  abandon(caller: OnBehalf, state: JsonObject): void {
    if (this.upstream.isClosed && this.reopen) return this.reopen().abandon(caller, state);
    const { connections } = this.upstream;
    const limits = { timeoutMs: ABANDON_TIMEOUT_MS, replyBytes: this.replyBytes };
    const tell = async (): Promise<void> => {
      const exchange = new Exchange(connections, {
        ...limits,
        destination: this.destinationFor(caller),
      });
      await this.operation.abandon?.(exchange, state).finally(() => exchange.end());
    };
    if (this.operation.abandon) connections.closeAfter(tell());
  }

  /** Contacts the service without running a skill, and describes it. Throws a SkillFailure. */
  async probe(timeoutMs: number): Promise<string> {
    const { connections } = this.upstream;
    const destination = gatewayDestination(this.config);
    // Any request might run an http or rest skill: many handlers look at neither the method nor
    // the path. And a url with placeholders has no meaning outside a call.
    if (!this.operation.probe || placeholdersIn(this.config.url).length > 0) {
      await connections.tryToConnect();
      await connections.providerFor(destination)?.credentialsFor(destination);
      return 'takes connections';
    }
    const exchange = new Exchange(connections, {
      destination,
      timeoutMs,
      replyBytes: this.replyBytes,
    });
    const found = await this.operation.probe(exchange).finally(() => exchange.end());
    return shortened(found, MAX_PROBE_LENGTH);
  }

  /** Returns the failure if no slot is free or the circuit breaker is open. */
  private turnAway({ account }: OnBehalf): SkillFailure | undefined {
    const { slots, connections } = this.upstream;
    if (!slots.hasRoomFor(account.id)) {
      const limit = `maxInFlight (${slots.size})`;
      const isFull = slots.taken === slots.size;
      return new SkillFailure(
        `${isFull ? limit : `the account's share of ${limit}`} is reached`,
        BUSY,
      );
    }
    return connections.circuit.admit()
      ? undefined
      : new SkillFailure('the circuit is open', UNREACHABLE);
  }
}
