// MCP's stdio transport. A session is a process: each caller's own, or one for all if `shared`.

import { usesCallerFolder, withCallerFolder } from '../../catalog/file/placeholders.js';
import type { ServiceConfig } from '../../catalog/file/skill-schema.js';
import type { JsonObject } from '../../platform/json/json.js';
import type { ElicitationMode } from '../../wire/mcp/elicitation.js';
import {
  handshake,
  offersStateless,
  STATELESS_META,
  STATELESS_REVISION,
} from '../../wire/mcp/requests.js';
import type { Connections } from '../transport/connections.js';
import { Exchange } from '../transport/exchange.js';
import { asFailure, SkillFailure } from '../failure.js';
import type { CallerFolders } from './caller-folders.js';
import { handshakeParams, IDLE_SESSION_MS, modesOf, Session, type Sessions } from './session.js';
import { readShape, resultOf } from '../transport/reply.js';
import { gatewayDestination } from '../transport/destination.js';
import { StdioChannel } from './stdio-channel.js';

const MAX_PROCESSES = 32;
// A start goes on after the call that wanted it has timed out, so that a later one finds it done.
const LEAST_START_MS = 10_000;
const PROBE_SILENCE_MS = 1000;
export const MOST_SILENCE_MS = 2000;
const WAIT_FOR_PLACE_MS = 50;
const EVERYONE = '';

type FirstRequest = 'server/discover' | 'initialize';

/** What one process of a service has shown, so that the next need not be probed. */
interface Known {
  firstRequest?: FirstRequest;
}

class StdioSession extends Session {
  readonly gone: Promise<void>;
  /** New calls wait for this: the start, and later any check of whether the server hangs. */
  ready: Promise<void>;
  holders = 0;
  usedAt = 0;
  /** It takes no more calls, and ends with its last one. */
  isRetired = false;
  private channel: StdioChannel;
  private isBeingChecked = false;
  private idleTimer?: NodeJS.Timeout;

  constructor(
    private readonly service: ServiceConfig,
    private readonly connections: Connections,
    readonly account: string,
    readonly owner: string,
    private readonly modes: readonly ElicitationMode[],
    private readonly known: Known,
  ) {
    super();
    this.channel = this.spawn();
    const onFailure = connections.circuit.connecting();
    this.ready = this.start(known);
    this.gone = this.ready.catch(() => {}).then(() => this.channel.gone);
    this.ready.then(
      () => connections.circuit.connected(),
      () => {
        known.firstRequest = undefined;
        onFailure();
        this.retire();
      },
    );
  }

  /** A handshake fixes the modes of elicitation for the life of the process. */
  serves(owner: string, modes: readonly ElicitationMode[]): boolean {
    if (this.owner !== owner || this.isRetired) return false;
    return this.known.firstRequest === 'server/discover' || this.modes.join() === modes.join();
  }

  hold(): void {
    this.holders++;
    clearTimeout(this.idleTimer);
  }

  release(): void {
    this.usedAt = performance.now();
    if (--this.holders > 0) return;
    if (this.isRetired) this.end();
    else this.idleTimer = setTimeout(() => this.retire(), IDLE_SESSION_MS).unref();
  }

  retire(): void {
    this.isRetired = true;
    if (this.holders === 0) this.end();
  }

  end(): void {
    this.isRetired = true;
    clearTimeout(this.idleTimer);
    this.channel.end();
    this.connections.closeAfter(this.gone);
  }

  async request(exchange: Exchange, method: string, params: JsonObject): Promise<JsonObject> {
    const onAbandoned = (): void => this.checkForHang(exchange.options.timeoutMs);
    return resultOf(
      await this.channel.request(
        exchange,
        method,
        this.withMeta(params, modesOf(exchange)),
        onAbandoned,
      ),
    );
  }

  /** Until the revision is agreed, an exit fails the open request, and `start` decides. */
  private spawn(): StdioChannel {
    const channel = new StdioChannel(this.service, this.serverRequests, () => {
      if (this.revision && channel === this.channel) this.retire();
    });
    return channel;
  }

  private async start(known: Known): Promise<void> {
    const startMs = Math.max(this.service.timeout, LEAST_START_MS);
    let first = known.firstRequest;
    if (!first) {
      // Some older servers exit or hang at a probe. Their next process gets the handshake first.
      first = await this.outsideCall(startMs / 2, (own) => this.probe(own)).catch(() => undefined);
      if (!this.revision) {
        this.channel.end();
        await this.channel.gone;
        if (!this.isRetired) this.channel = this.spawn();
      }
    }
    if (!this.revision) await this.outsideCall(startMs, (own) => this.open(own, first));
    known.firstRequest = this.isStateless ? 'server/discover' : 'initialize';
    this.channel.keepsStderr = !this.service.shared;
  }

  /** Agrees on a revision with an unknown server, or says how another process should be opened. */
  private async probe(exchange: Exchange): Promise<FirstRequest | undefined> {
    // The handshake may have to be sent while the probe is still unanswered.
    const probing = new Exchange(this.connections, exchange.options);
    try {
      const offered = this.discover(probing).catch(() => false);
      if (!(await Promise.race([offered, exchange.pause(PROBE_SILENCE_MS)]))) {
        const response = await this.channel.request(
          exchange,
          'initialize',
          handshakeParams(this.modes),
        );
        if (!response.error) probing.end();
        if (!(await offered)) return void this.finishHandshake(response);
        // The server was only slow to start, and the handshake has fixed the older revision.
        if (!response.error) return 'server/discover';
      }
      this.revision = STATELESS_REVISION;
    } finally {
      probing.end();
    }
  }

  private async open(exchange: Exchange, first: FirstRequest = 'initialize'): Promise<void> {
    if (first === 'initialize' || !(await this.discover(exchange))) {
      const response = await this.channel.request(
        exchange,
        'initialize',
        handshakeParams(this.modes),
      );
      const isStateless = response.error && (await this.discover(exchange));
      if (!isStateless) return this.finishHandshake(response);
    }
    this.revision = STATELESS_REVISION;
  }

  /** Says whether the server speaks the stateless revision. */
  private async discover(exchange: Exchange): Promise<boolean> {
    const params = { _meta: STATELESS_META };
    const { result } = await this.channel.request(exchange, 'server/discover', params);
    const isOffered = offersStateless(result);
    if (isOffered) this.about = result as JsonObject;
    return isOffered;
  }

  private finishHandshake(response: JsonObject): void {
    this.about = resultOf(response);
    this.revision = readShape(handshake, this.about).protocolVersion;
    this.channel.notify({ method: 'notifications/initialized' });
  }

  /** Pings the server after a timeout, so that a slow tool does not cost the process its state. */
  private checkForHang(callTimeoutMs: number): void {
    if (this.isBeingChecked || this.isRetired) return;
    this.isBeingChecked = true;
    // The next call waits for this, and must have time left to start another process.
    const patienceMs = Math.min(MOST_SILENCE_MS, callTimeoutMs / 4);
    const ping = async (own: Exchange): Promise<void> => {
      await this.channel.request(own, 'ping', this.withMeta({}));
    };
    this.ready = this.outsideCall(patienceMs, ping)
      .catch(() => this.retire())
      .finally(() => (this.isBeingChecked = false));
  }

  /** Runs requests that belong to no call. */
  private outsideCall<T>(timeoutMs: number, work: (own: Exchange) => Promise<T>): Promise<T> {
    const destination = gatewayDestination(this.service);
    const exchange = new Exchange(this.connections, { destination, timeoutMs, replyBytes: 0 });
    return work(exchange).finally(() => exchange.end());
  }
}

/** The processes of one service. One account may have half of them. */
export class StdioSessions implements Sessions {
  /** Each counts until its process is gone. */
  private readonly running = new Set<StdioSession>();
  private readonly known: Known = {};
  private readonly most: number;
  private readonly mostOfAnAccount: number;
  /** Set if the command has `{caller.folder}`. */
  private readonly folders?: CallerFolders;

  constructor(
    private readonly service: ServiceConfig,
    folders?: CallerFolders,
  ) {
    if (usesCallerFolder(service)) {
      if (!folders) throw new Error(`${service.id} needs the callers' folders`);
      this.folders = folders;
    }
    this.most = Math.min(MAX_PROCESSES, service.maxInFlight);
    this.mostOfAnAccount = service.shared ? this.most : Math.ceil(this.most / 2);
  }

  async take(exchange: Exchange, caller: string): Promise<Session> {
    const { shared } = this.service;
    const [account, owner] = shared ? [EVERYONE, EVERYONE] : [exchange.destination.account, caller];
    const modes = shared ? [] : modesOf(exchange);
    const { folders } = this;
    if (folders) await exchange.waitFor(() => folders.catchUp(account));
    for (;;) {
      const kept = [...this.running].find((each) => each.serves(owner, modes));
      const session = kept ?? this.start(exchange.connections, account, owner, modes);
      if (!session) {
        await exchange.pause(WAIT_FOR_PLACE_MS);
        continue;
      }
      session.hold();
      try {
        await exchange.waitFor(() => session.ready);
        if (!session.isRetired) return session;
        if (!kept) throw new SkillFailure('the server exited as soon as it had started');
      } catch (error) {
        session.release();
        throw asFailure(error);
      }
      session.release();
    }
  }

  forget(session: StdioSession): void {
    session.retire();
  }

  clear(): void {
    for (const session of this.running) session.end();
  }

  /** Starts a process. If the limit is reached, begins to evict an idle one instead. */
  private start(
    connections: Connections,
    account: string,
    owner: string,
    modes: readonly ElicitationMode[],
  ) {
    const hasItsShare = this.countOf(account) >= this.mostOfAnAccount;
    if (hasItsShare || this.running.size >= this.most) return this.evictFor(account, hasItsShare);
    const folder = this.folders?.open(account);
    if (this.folders && !folder) return undefined;
    const service = folder ? withCallerFolder(this.service, folder) : this.service;
    const session = new StdioSession(service, connections, account, owner, modes, this.known);
    this.folders?.register(session);
    this.running.add(session);
    void session.gone.then(() => this.running.delete(session));
    return session;
  }

  /** Ends an idle process of this account, or of one that has more: the longest unused. */
  private evictFor(account: string, hasItsShare: boolean): undefined {
    const own = this.countOf(account);
    const mayTake = (other: string): boolean =>
      other === account || (!hasItsShare && this.countOf(other) > own);
    const idle = [...this.running].filter((each) => each.holders === 0 && mayTake(each.account));
    if (idle.some(({ isRetired }) => isRetired)) return;
    idle.sort((a, b) => this.countOf(b.account) - this.countOf(a.account) || a.usedAt - b.usedAt);
    if (idle[0]) return void idle[0].retire();
    // Questions may wait for minutes, which must not keep an account with fewer processes out.
    const onlyWaits = (each: StdioSession): boolean =>
      each.holders === each.serverRequests.waiting && this.countOf(each.account) > own + 1;
    const waiting = hasItsShare ? [] : [...this.running].filter(onlyWaits);
    if (!waiting.some(({ isRetired }) => isRetired)) waiting[0]?.end();
  }

  private countOf(account: string): number {
    let count = 0;
    for (const session of this.running) if (session.account === account) count++;
    return count;
  }
}
