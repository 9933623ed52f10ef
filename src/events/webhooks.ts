import { Injectable } from '@nestjs/common';
import { randomUUID } from 'node:crypto';
import type { Gauge } from 'prom-client';
import { Catalog } from '../catalog/catalog.js';
import { expectedOneOf } from '../catalog/file/file-schema.js';
import type { WebhookConfig } from '../catalog/file/webhook-schema.js';
import { ProblemError } from '../contract/problem.js';
import type { EventType, WebhookTest, WebhookView } from '../contract/schemas/index.js';
import type { Operator } from '../identity/identity.js';
import { ChangeStore } from '../metering/policy/change-store.js';
import { Database } from '../platform/database/database.js';
import type { PrismaClient } from '../platform/database/generated/client.js';
import { Metrics } from '../platform/telemetry/metrics.js';
import type { WebhookEvent } from './feeds.js';
import { post } from './post.js';
import { SubscriptionStore, type Standing } from './subscription-store.js';
import { Subscriptions } from './subscriptions.js';

function viewOf({ name, url }: WebhookConfig, standings: (Standing & { feed: EventType })[]) {
  const inOrder = (key: 'waitingSince' | 'nextAttemptAt' | 'deliveredAt' | 'failedAt') =>
    standings.flatMap((standing) => standing[key]?.toISOString() ?? []).sort();
  const nextAttemptAt = inOrder('nextAttemptAt')[0] ?? null;
  const at = inOrder('failedAt').at(-1);
  const message = standings.find(({ failedAt }) => failedAt?.toISOString() === at)?.error;
  return {
    name,
    origin: new URL(url).origin,
    status: nextAttemptAt === null ? 'ok' : 'failing',
    events: standings.map(({ feed, backlog }) => ({ type: feed, backlog })),
    waitingSince: inOrder('waitingSince')[0] ?? null,
    nextAttemptAt,
    lastDeliveredAt: inOrder('deliveredAt').at(-1) ?? null,
    lastError: at && message ? { at, message } : null,
  } satisfies WebhookView;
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
    metrics.addGauge(
      'ostiary_webhook_backlog',
      'Events, or ledger rows, that the receiver has yet to accept.',
      (gauge) => this.scrape(gauge, setBacklog),
      ['webhook', 'type'],
    );
    metrics.addGauge(
      'ostiary_webhook_lag_seconds',
      'How long the oldest of them has waited.',
      (gauge) => this.scrape(gauge, setLag),
      ['webhook'],
    );
  }

  async list(): Promise<WebhookView[]> {
    return this.read(this.database.adminPrisma);
  }

  /** Sent at once, and only once. If it is accepted, what waits to be retried goes now too. */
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
    if (!failure) {
      const own = this.subscriptions.current.filter((each) => each.webhook.name === name);
      await new SubscriptionStore(adminPrisma).makeDue(own.map((each) => each.id));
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
