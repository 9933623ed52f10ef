// One open stream of change notices, in the form of its caller's revision.

import { SERVER_INFO_META_KEY, SUBSCRIPTION_ID_META_KEY } from '@modelcontextprotocol/server';
import { randomBytes } from 'node:crypto';
import type { ServerResponse } from 'node:http';
import { eventOf, KEEP_ALIVE, KEEP_ALIVE_MS } from '../../../platform/http/reply.js';
import type { RpcId } from '../../../platform/http/request-body.js';
import { rpcMessage } from '../../../wire/json-rpc.js';
import { LISTS, type List, type ListDigests } from './list-digests.js';

const EVENT_ID = /^(\w{16})\.(\w{16})\.(\w{16})\.\w+$/;
// Clients of earlier revisions fail on an event without data.
const PRIMING_REVISION = '2025-11-25';

export abstract class NoticeStream {
  private writtenAt = performance.now();

  constructor(
    protected readonly response: ServerResponse,
    /** The lists as the caller last heard of them. */
    protected told: ListDigests,
  ) {}

  /** Names each list that has changed, and sends a heartbeat if the stream has been quiet. */
  update(digests: ListDigests): void {
    // This is backpressure: a caller that has stopped reading is told once, when it reads again.
    if (this.response.writableNeedDrain) return;
    const changed = LISTS.filter((list) => digests[list] !== this.told[list]);
    this.told = digests;
    if (changed.length > 0) this.announce(changed);
    if (performance.now() - this.writtenAt >= KEEP_ALIVE_MS) this.write(KEEP_ALIVE);
  }

  end(): void {
    this.response.end();
  }

  protected abstract announce(changed: List[]): void;

  protected write(text: string): void {
    this.writtenAt = performance.now();
    this.response.write(text);
  }
}

/**
 * The GET stream of the revisions with a handshake. Its event ids hold the digests, so a client that
 * reconnects with Last-Event-ID learns what it missed, from any replica.
 */
export class GetStream extends NoticeStream {
  constructor(response: ServerResponse, digests: ListDigests) {
    const lastId = String(response.req.headers['last-event-id']);
    const [, tools, prompts, resources] = EVENT_ID.exec(lastId) ?? [];
    super(response, tools && prompts && resources ? { tools, prompts, resources } : digests);
    this.sendEventId();
  }

  protected announce(changed: List[]): void {
    for (const list of changed) {
      this.write(eventOf(rpcMessage({ method: `notifications/${list}/list_changed` })));
    }
    this.sendEventId();
  }

  private sendEventId(): void {
    if (this.response.req.headers['mcp-protocol-version'] !== PRIMING_REVISION) return;
    const id = [...LISTS.map((list) => this.told[list]), randomBytes(6).toString('hex')].join('.');
    this.write(`id: ${id}\ndata: \n\n`);
  }
}

export interface ListenRequest {
  /** The id of the `subscriptions/listen` request, which each of its messages repeats. */
  id: RpcId;
  lists: List[];
  serverInfo: object;
}

/** The reply to `subscriptions/listen`. */
export class SubscriptionStream extends NoticeStream {
  constructor(
    response: ServerResponse,
    digests: ListDigests,
    private readonly subscription: ListenRequest,
  ) {
    super(response, digests);
    const honoured = subscription.lists.map((list) => [`${list}ListChanged`, true] as const);
    this.notify('subscriptions/acknowledged', { notifications: Object.fromEntries(honoured) });
  }

  override end(): void {
    const { id, serverInfo } = this.subscription;
    const _meta = { [SUBSCRIPTION_ID_META_KEY]: id, [SERVER_INFO_META_KEY]: serverInfo };
    this.write(eventOf(rpcMessage({ id, result: { resultType: 'complete', _meta } })));
    super.end();
  }

  protected announce(changed: List[]): void {
    for (const list of changed) {
      if (this.subscription.lists.includes(list)) this.notify(`${list}/list_changed`);
    }
  }

  private notify(topic: string, fields?: object): void {
    const params = { ...fields, _meta: { [SUBSCRIPTION_ID_META_KEY]: this.subscription.id } };
    this.write(eventOf(rpcMessage({ method: `notifications/${topic}`, params })));
  }
}
