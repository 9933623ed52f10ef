import { urlToHttpOptions } from 'node:url';
import { buildConnector, Pool } from 'undici';
import type { ServiceConfig } from '../../catalog/file/skill-schema.js';
import { Slots, type Circuit } from './capacity.js';
import { noConnection } from '../failure.js';
import type { CredentialProvider } from './credentials.js';
import { ServiceTokens, TokenEndpoint } from './oauth.js';
import { ExchangedTokens } from './token-exchange.js';
import type { Destination } from './destination.js';

const CONNECT_TIMEOUT_MS = 5000;
// A request sent just as the service closes an idle connection is lost, and may not be sent again.
// So unless the service announces its limit, leave before the shortest common one (Gunicorn's 2 s).
const IDLE_MS = 1500;
// Cancels outlive their calls and hold no slot, so they have their own bound. Further ones are
// dropped.
const MAX_NOTIFICATIONS = 2048;

/** The connections of one upstream. They reach only the origin of its `url`. */
export class Connections {
  readonly notifications = new Slots(MAX_NOTIFICATIONS);
  /** Keyed by their settings, as a skill may have its own `oauth`. */
  private readonly providers = new Map<string, CredentialProvider>();
  private readonly url: URL;
  private madePool?: Pool;
  private readonly connect: buildConnector.connector;
  private readonly unfinished = new Set<Promise<unknown>>();

  constructor(
    readonly service: ServiceConfig,
    readonly circuit: Circuit,
  ) {
    this.url = new URL(service.url);
    this.connect = buildConnector({ timeout: Math.min(service.timeout, CONNECT_TIMEOUT_MS) });
  }

  /** Made when it is first used, which for a `command` is never. */
  get pool(): Pool {
    return (this.madePool ??= new Pool(this.url.origin, {
      connect: (options, done) => {
        const onFailure = this.circuit.connecting();
        this.connect(options, (...result) => {
          if (result[0]) onFailure();
          done(...result);
        });
      },
      keepAliveTimeout: IDLE_MS,
      // An exchange has one timer for all of its steps.
      headersTimeout: 0,
      bodyTimeout: 0,
    }));
  }

  /** Undefined if the configured headers are all that a request needs. */
  providerFor({ oauth, subjectToken }: Destination): CredentialProvider | undefined {
    if (!oauth) return undefined;
    // `sync` and `check` have no caller's token to exchange, so they use the gateway's own.
    const Provider = subjectToken === undefined ? ServiceTokens : ExchangedTokens;
    const settings = JSON.stringify([oauth, subjectToken === undefined]);
    if (!this.providers.has(settings)) {
      this.providers.set(settings, new Provider(new TokenEndpoint(oauth)));
    }
    return this.providers.get(settings);
  }

  /** Opens a connection, TLS included, and closes it without sending anything. */
  tryToConnect(): Promise<void> {
    const { host, protocol, port } = this.url;
    const hostname = urlToHttpOptions(this.url).hostname ?? '';
    return new Promise((resolve, reject) => {
      this.connect({ host, hostname, protocol, port }, (error, socket) => {
        socket?.destroy();
        if (error) reject(noConnection(error));
        else resolve();
      });
    });
  }

  /** Makes `close` wait for work that no call waits for. */
  closeAfter(work: Promise<unknown>): void {
    const forget = (): void => void this.unfinished.delete(done);
    const done: Promise<void> = work.then(forget, forget);
    this.unfinished.add(done);
  }

  async close(): Promise<void> {
    while (this.unfinished.size > 0) await Promise.all(this.unfinished);
    const closing = [...this.providers.values()].map((provider) => provider.close());
    await Promise.all([this.madePool?.destroy(), ...closing]);
  }
}
