import { Injectable } from '@nestjs/common';
import { randomUUID } from 'node:crypto';
import type { Gauge } from 'prom-client';
import { Catalog } from '../catalog/catalog.js';
import { expectedOneOf } from '../catalog/file/file-schema.js';
import type { WebhookConfig } from '../catalog/file/webhook-schema.js';
import { PERIOD_MS } from '../contract/periods.js';
import { ProblemError } from '../contract/problem.js';
import type { EventType, WebhookTest, WebhookView } from '../contract/schemas/index.js';
import type { Operator } from '../identity/identity.js';
import { ChangeStore } from '../metering/policy/change-store.js';
import { Database } from '../platform/database/database.js';
import type { PrismaClient } from '../platform/database/generated/client.js';
import { Metrics } from '../platform/telemetry/metrics.js';
import { DeliveryStore } from './delivery-store.js';
import type { WebhookEvent } from './feeds.js';
import { post } from './post.js';
import { SubscriptionStore, type Standing } from './subscription-store.js';
import { Subscriptions } from './subscriptions.js';

const RECENT_DROP_MS = PERIOD_MS.day;

type TimeKey = 'waitingSince' | 'nextAttemptAt' | 'deliveredAt' | 'failedAt' | 'pausedAt';

function statusOf(view: Omit<WebhookView, 'status'>): WebhookView['status'] {
  if (view.pausedAt !== null) return 'paused';
  if (view.nextAttemptAt !== null) return 'failing';
  const isRecent = (at: string) => Date.now() - Date.parse(at) < RECENT_DROP_MS;
  return view.dropped.some(({ lastAt }) => isRecent(lastAt)) ? 'dropping' : 'ok';
}

function viewOf({ name, url }: WebhookConfig, standings: (Standing & { feed: EventType })[]) {
  const inOrder = (key: TimeKey) =>
    standings.flatMap((standing) => standing[key]?.toISOString() ?? []).sort();
  const pausedAt = inOrder('pausedAt')[0] ?? null;
  const at = inOrder('failedAt').at(-1);
  const message = standings.find(({ failedAt }) => failedAt?.toISOString() === at)?.error;
  const view = {
    name,
    origin: new URL(url).origin,
    events: standings.map(({ feed, backlog }) => ({ type: feed, backlog })),
    waitingSince: inOrder('waitingSince')[0] ?? null,
    nextAttemptAt: pausedAt ? null : (inOrder('nextAttemptAt')[0] ?? null),
    pausedAt,
    lastDeliveredAt: inOrder('deliveredAt').at(-1) ?? null,
    lastError: at && message ? { at, message } : null,
    dropped: standings.flatMap(({ feed, dropped }) =>
      dropped.map((each) => ({ type: feed, ...each })),
    ),
  };
  return { ...view, status: statusOf(view) } satisfies WebhookView;
}

/** What operators see of the webhooks, and their test event. */
@Injectable()
export class Webhooks {
  private scraping?: Promise<WebhookView[]>;

  constructor(
    private readonly catalog: Catalog,
    private readonly subscriptions: Subscriptions,
    private readonly database: Database,
    metrics: Metrics,
  ) {
    const setBacklog = (gauge: Gauge, { name, events }: WebhookView) => {
      for (const { type, backlog } of events) gauge.set({ webhook: name, type }, backlog);
    };
    const setLag = (gauge: Gauge, { name, waitingSince }: WebhookView) => {
      const lagMs = waitingSince ? Date.now() - Date.parse(waitingSince) : 0;
      gauge.set({ webhook: name }, Math.max(0, lagMs / 1000));
    };
    const setPaused = (gauge: Gauge, { name, status }: WebhookView) => {
      gauge.set({ webhook: name }, Number(status === 'paused'));
    };
    const setDropped = (gauge: Gauge, { name, events, dropped }: WebhookView) => {
      for (const { type } of events) gauge.set({ webhook: name, type }, 0);
      for (const { type, count } of dropped) gauge.inc({ webhook: name, type }, count);
    };
    metrics.addGauge(
      'ostiary_webhook_paused',
      '1 from when the receiver answers 410 until it accepts a test event.',
      (gauge) => this.scrape(gauge, setPaused),
      ['webhook'],
    );
    metrics.addGauge(
      'ostiary_webhook_dropped',
      'Events, or ledger rows, that were given up without being accepted.',
      (gauge) => this.scrape(gauge, setDropped),
      ['webhook', 'type'],
    );
    metrics.addGauge(
      'ostiary_webhook_backlog',
      'Events, or ledger rows, that the receiver has yet to accept.',
      (gauge) => this.scrape(gauge, setBacklog),
      ['webhook', 'type'],
    );
    metrics.addGauge(
      'ostiary_webhook_lag_seconds',
      'How long the oldest of the backlog has waited.',
      (gauge) => this.scrape(gauge, setLag),
      ['webhook'],
    );
  }

  async list(): Promise<WebhookView[]> {
    return this.read(this.database.adminPrisma);
  }

  /** Sends a test event, with no retry. If it is accepted, a pause ends and the backlog is sent. */
  async test(operator: Operator, name: string, signal: AbortSignal): Promise<WebhookTest> {
    const { webhooks } = this.catalog.current;
    const webhook = webhooks.find((each) => each.name === name);
    if (!webhook) {
      const names = webhooks.map((each) => each.name);
      throw new ProblemError(404, `No such webhook: ${expectedOneOf('its name', names, name)}.`);
    }
    const { adminPrisma } = this.database;
    await new ChangeStore(adminPrisma).add(operator, { action: 'webhook.test', target: name });

    const data = { webhook: name };
    const event: WebhookEvent = { type: 'test', timestamp: new Date().toISOString(), data };
    const [id, startedAt] = [randomUUID(), performance.now()];
    const failure = await post(webhook, { id, body: JSON.stringify(event) }, signal);
    const durationMs = Math.round(performance.now() - startedAt);
    if (failure?.sign === 'gone') await this.subscriptions.pause(name, failure.message);
    if (!failure) {
      await this.subscriptions.resume(name);
      const own = this.subscriptions.current.filter((each) => each.webhook.name === name);
      await new DeliveryStore(adminPrisma).makeDue(own.map((each) => each.id));
    }
    return { id, delivered: !failure, error: failure?.message ?? null, durationMs };
  }

  private async read(db: PrismaClient): Promise<WebhookView[]> {
    const [{ webhooks }, subscriptions] = [this.catalog.current, this.subscriptions.current];
    if (webhooks.length === 0) return [];
    const standings = await new SubscriptionStore(db).standings(subscriptions.map(({ id }) => id));
    return webhooks.map((webhook) => {
      const own = subscriptions.flatMap(({ id, feed, webhook: { name } }) => {
        const standing = name === webhook.name && standings.find((each) => each.id === id);
        return standing ? { ...standing, feed } : [];
      });
      return viewOf(webhook, own);
    });
  }

  /** The gauges share one read. While the database is down they are left out. */
  private async scrape(gauge: Gauge, set: (gauge: Gauge, view: WebhookView) => void) {
    this.scraping ??= this.read(this.database.controlPrisma)
      .catch(() => [])
      .finally(() => (this.scraping = undefined));
    const views = await this.scraping;
    gauge.reset();
    for (const view of views) set(gauge, view);
  }
}
