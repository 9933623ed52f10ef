// One session with an MCP server, over the stdio transport. A session is a process.

import type { ServiceConfig } from '../../../catalog/file/skill-schema.js';
import type { JsonObject } from '../../../platform/json/json.js';
import type { ElicitationMode } from '../../../wire/mcp/elicitation.js';
import {
  handshake,
  offersStateless,
  STATELESS_META,
  STATELESS_REVISION,
} from '../../../wire/mcp/requests.js';
import type { Connections } from '../../transport/connections.js';
import { Exchange } from '../../transport/exchange.js';
import { handshakeParams, IDLE_SESSION_MS, modesOf, Session } from '../session.js';
import { readShape, resultOf } from '../../transport/reply.js';
import { gatewayDestination } from '../../transport/destination.js';
import { StdioChannel } from './channel.js';

// A start goes on after the call that wanted it has timed out, so that a later one finds it done.
const LEAST_START_MS = 10_000;
const PROBE_SILENCE_MS = 1000;
export const MOST_SILENCE_MS = 2000;

type FirstRequest = 'server/discover' | 'initialize';

/** What one process of a service has shown, so that the next need not be probed. */
export interface Known {
  firstRequest?: FirstRequest;
}

export class StdioSession extends Session {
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
