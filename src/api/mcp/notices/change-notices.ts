// Tells the callers that listen when their lists change.
// - One timer compares each listener's lists with what it was last told. That covers reloads, admins'
//   changes and the end of anything temporary alike, and reads only this replica's memory.
// - A listener keeps its connection, and no request body, memory permit or snapshot.
// - A stream ends when its credential is no longer accepted, and when the replica begins to stop.

import type { SubscriptionFilter } from '@modelcontextprotocol/server';
import { Injectable, type OnApplicationShutdown } from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import type { ServerResponse } from 'node:http';
import { Catalog } from '../../../catalog/catalog.js';
import { McpBearerGuard, senderOf, tokenIn } from '../../../identity/guards.js';
import type { Access, Identity } from '../../../identity/identity.js';
import { CallerTokens } from '../../../identity/tokens/caller-tokens.js';
import { Entitlements } from '../../../metering/policy/entitlements.js';
import { GatewayError } from '../../../platform/errors.js';
import { openIdleStream } from '../../../platform/http/reply.js';
import { rpcBodyOf, type RpcId } from '../../../platform/http/request-body.js';
import { parseJson, stringifyJson } from '../../../platform/json/json.js';
import { FairSemaphore } from '../../../platform/memory/semaphore.js';
import { inTurns, NO_ACCOUNT } from '../../../platform/memory/thread-turns.js';
import { Poller } from '../../../platform/poller.js';
import { Metrics } from '../../../platform/telemetry/metrics.js';
import { addressOf, findScope, type EndpointAddress } from '../scope.js';
import { listDigestsOf, LISTS, type ListDigests } from './list-digests.js';
import { GetStream, SubscriptionStream, type NoticeStream } from './notice-stream.js';

// The total leaves most of a replica's connections for calls.
const MAX_LISTENERS = { perAccount: 200, total: 6000 };
const LEAST_PAUSE_MS = 500;
const MOST_PAUSE_MS = 2000;

interface Listener {
  stream: NoticeStream;
  address: EndpointAddress;
  token: string;
  sender: string;
  /** The lists at the last check. */
  digests: ListDigests;
  isRenewing: boolean;
}

@Injectable()
export class ChangeNotices implements OnApplicationShutdown {
  private readonly listeners = new Set<Listener>();
  private readonly slots = new FairSemaphore(MAX_LISTENERS);
  private isClosed = false;
  private readonly poller = new Poller({
    poll: () => this.checkAll(),
    // With thousands of listeners, a check takes longer, so the checks are spaced further apart.
    pauseMs: (lastMs) => Math.min(Math.max(50 * lastMs, LEAST_PAUSE_MS), MOST_PAUSE_MS),
    isNeeded: () => this.listeners.size > 0,
  });

  constructor(
    private readonly catalog: Catalog,
    private readonly entitlements: Entitlements,
    private readonly tokens: CallerTokens,
    private readonly guard: McpBearerGuard,
    metrics: Metrics,
  ) {
    metrics.addGauge('ostiary_mcp_listeners', 'Open streams of change notices.', (gauge) =>
      gauge.set(this.listeners.size),
    );
  }

  /** Opens a GET stream. Resolves to false, and sends nothing, if there is no room for it. */
  async openStream(reply: FastifyReply): Promise<boolean> {
    return (await this.add(reply, (...stream) => new GetStream(...stream))) !== undefined;
  }

  /** Answers `subscriptions/listen`. Updates to single resources are not offered. */
  async subscribe(
    reply: FastifyReply,
    filter: SubscriptionFilter,
    serverInfo: object,
  ): Promise<void> {
    const lists = LISTS.filter((list) => filter[`${list}ListChanged`]);
    // The id is copied, because a slice of the body's text would keep all of that text in memory.
    const id = parseJson(stringifyJson(rpcBodyOf(reply.request).id)) as RpcId;
    const subscription = { id, lists, serverInfo };
    const listener = await this.add(
      reply,
      (...stream) => new SubscriptionStream(...stream, subscription),
    );
    if (!listener) {
      const detail = 'this account, or the gateway, has too many open subscriptions';
      throw new GatewayError('rateLimited', detail, { retryAfter: 60 });
    }
    if (lists.length === 0) this.end(listener);
  }

  /** Ends every stream, and any that opens later, so that their clients go to another replica. */
  close(): void {
    this.isClosed = true;
    for (const listener of this.listeners) this.end(listener);
  }

  onApplicationShutdown(): void {
    void this.poller.stop();
  }

  private async add(
    reply: FastifyReply,
    open: (response: ServerResponse, digests: ListDigests) => NoticeStream,
  ): Promise<Listener | undefined> {
    const { request } = reply;
    const address = addressOf(request);
    const slot = this.slots.permit(request.identity.account);
    if (reply.raw.destroyed || !slot.tryGrowTo(1)) return undefined;
    reply.raw.on('close', () => slot.release());
    const digests = await this.digestsFor(request.identity, address);
    if (reply.raw.destroyed) return undefined;

    const [token, sender] = [tokenIn(request) ?? '', senderOf(request)];
    const response = openIdleStream(reply);
    const stream = open(response, digests);
    const listener = { stream, address, token, sender, digests, isRenewing: false };
    this.listeners.add(listener);
    response.on('close', () => this.listeners.delete(listener));
    if (this.isClosed) this.end(listener);
    this.poller.start();
    return listener;
  }

  private end(listener: Listener): void {
    if (this.listeners.delete(listener)) listener.stream.end();
  }

  private digestsFor(identity: Identity, address: EndpointAddress): Promise<ListDigests> {
    const snapshot = this.catalog.current;
    return listDigestsOf(
      findScope(snapshot, address),
      this.entitlements.viewerOf(snapshot, identity),
    );
  }

  private async checkAll(): Promise<void> {
    for await (const listener of inTurns(NO_ACCOUNT, this.listeners)) {
      // It may have ended while the loop waited for its turn.
      if (!this.listeners.has(listener)) continue;
      const access = this.tokens.known(listener.token);
      if (access) await this.check(listener, access);
      else this.renew(listener);
    }
  }

  private async check(listener: Listener, access: Access): Promise<void> {
    const identity = this.guard.identityAt(access, listener.address.service);
    if (!identity) return this.end(listener);
    // A change is sent one check late. By then the other replicas have it too, and the caller may
    // ask any of them for the new list.
    listener.stream.update(listener.digests);
    listener.digests = await this.digestsFor(identity, listener.address);
  }

  /**
   * Verifies the token again, because a valid token also drops out of the cache from time to time.
   */
  private renew(listener: Listener): void {
    if (listener.isRenewing) return;
    listener.isRenewing = true;
    this.tokens.check(listener.token, listener.sender).then(
      () => (listener.isRenewing = false),
      () => this.end(listener),
    );
  }
}
