import { Injectable } from '@nestjs/common';
import { z } from 'zod';
import { Catalog } from '../catalog/catalog.js';
import { invalidField } from '../contract/problem.js';
import type { CallView, ChangeView, EventType, Parsed } from '../contract/schemas/index.js';
import type { Operator } from '../identity/identity.js';
import { ChangeStore, WAITING_CHANGES } from '../metering/policy/change-store.js';
import { DailyTotals } from '../metering/ledger/daily-totals.js';
import { entriesOf, FeedStore, type Stretch } from '../metering/ledger/feed-store.js';
import { cutCalls, entryCountOf, type EventBatch } from './batches.js';
import { ThresholdStore, WAITING_THRESHOLDS } from './threshold-store.js';
import { Database } from '../platform/database/database.js';
import { ApprovalStore, NEW_APPROVALS } from '../rules/approvals/approval-store.js';
import { Checkpoints, HOURLY_CHECKPOINT } from '../seals/checkpoints.js';
import { CallReader } from '../admin/ledger/call-reader.js';
import { cursorTime, decodeCursor, encodeCursor } from '../admin/cursor.js';

export interface WebhookEvent {
  type: EventType | 'test';
  timestamp: string;
  data: object;
}

interface Poll {
  operator: Operator;
  query: Parsed<'feedCalls', 'query'>;
  signal: AbortSignal;
}

const FOLLOWING = { calls: 'calls.follow', change: 'changes.follow' } as const;

/** A place in the feed and its time, then the id of the change that records who is following. */
const cursorSchema = z.tuple([z.int().min(0), cursorTime, z.int().min(0)]);

function readCursor(after?: string) {
  try {
    return decodeCursor(cursorSchema, after);
  } catch {
    throw invalidField('after', 'expected the `next` of an earlier answer of this feed');
  }
}

/** The feeds' rows: for those who poll, and as events. */
@Injectable()
export class Feeds {
  private readonly store: FeedStore;
  private readonly changeStore: ChangeStore;
  private readonly thresholds: ThresholdStore;

  constructor(
    private readonly catalog: Catalog,
    private readonly totals: DailyTotals,
    private readonly callReader: CallReader,
    private readonly database: Database,
    private readonly checkpoints: Checkpoints,
  ) {
    const { adminPrisma } = database;
    this.store = new FeedStore(adminPrisma);
    this.changeStore = new ChangeStore(adminPrisma);
    this.thresholds = new ThresholdStore(adminPrisma);
  }

  /** Adds the rows that have become final to the end of the feed. */
  catchUp(feed: EventType, signal?: AbortSignal): Promise<void> {
    if (feed === 'calls') return this.totals.catchUp(signal);
    if (feed === 'approval.requested') return this.store.takeIn(feed, NEW_APPROVALS, signal);
    if (feed === 'checkpoint') return this.store.takeIn(feed, HOURLY_CHECKPOINT, signal);
    const waiting = feed === 'change' ? WAITING_CHANGES : WAITING_THRESHOLDS;
    return this.store.takeIn(feed, waiting, signal);
  }

  calls(poll: Poll): Promise<{ items: CallView[]; next: string }> {
    return this.answer('calls', poll, (stretch) => this.callReader.inFeed(stretch));
  }

  changes(poll: Poll): Promise<{ items: ChangeView[]; next: string }> {
    return this.answer('change', poll, (stretch) => this.changeStore.inFeed(stretch));
  }

  /** Cuts some calls, or one entry of another feed, into events. There is always at least one. */
  async batchesOf(
    type: EventType,
    { after, last }: Stretch,
    mostRows: number,
  ): Promise<EventBatch[]> {
    if (type === 'calls')
      return cutCalls(await this.callsByPlace({ after, last }), after, mostRows);
    const event = await this.eventOf(type, { after, last });
    return [{ after, last, body: event && JSON.stringify(event) }];
  }

  /** An element for each place, which is undefined if its call has been purged. */
  private async callsByPlace(stretch: Stretch): Promise<(CallView | undefined)[]> {
    const calls = await this.callReader.inFeed(stretch);
    if (calls.length === entryCountOf(stretch)) return calls;
    const entries = await this.database.adminPrisma.$queryRaw<{ place: number; id: string }[]>`
      SELECT place::float8, id::text FROM ${entriesOf('calls', stretch)} entry`;
    const idAt = new Map(entries.map(({ place, id }) => [place, id]));
    const byId = new Map<string | undefined, CallView>(calls.map((call) => [call.id, call]));
    const callAt = (index: number) => byId.get(idAt.get(stretch.after + index + 1));
    return Array.from({ length: entryCountOf(stretch) }, (_, index) => callAt(index));
  }

  /** Undefined if the entry has been purged. */
  private async eventOf(type: EventType, stretch: Stretch): Promise<WebhookEvent | undefined> {
    if (type === 'change') {
      const [change] = await this.changeStore.inFeed(stretch);
      return change && { type, timestamp: change.at, data: change };
    }
    if (type === 'checkpoint') {
      const checkpoint = await this.checkpoints.inFeed(stretch);
      return checkpoint && { type, timestamp: checkpoint.at, data: checkpoint };
    }
    if (type === 'approval.requested') {
      const [approval] = await new ApprovalStore(this.database.adminPrisma).inFeed(stretch);
      if (!approval) return undefined;
      const { id, rule, account, subject, client, skill, taskId, createdAt, expiresAt } = approval;
      const data = { id, rule, account, subject, client, skill, taskId, expiresAt };
      return { type, timestamp: createdAt, data };
    }
    const [threshold] = await this.thresholds.inFeed(stretch, this.catalog.current.unit);
    if (!threshold) return undefined;
    const { at: timestamp, ...data } = threshold;
    return { type, timestamp, data };
  }

  private async answer<Item>(
    feed: keyof typeof FOLLOWING,
    { operator, query: { after, from, limit }, signal }: Poll,
    read: (stretch: Stretch) => Promise<Item[]>,
  ) {
    const cursor = readCursor(after);
    const record = await this.recordOf(feed, operator, cursor?.[2], from);
    await this.catchUp(feed, signal);

    let place = 0;
    if (cursor) place = await this.store.placeOf(feed, [cursor[0], cursor[1]]);
    else if (from) place = await this.store.placeAt(feed, from.getTime());
    const kept = await this.store.extent(feed);
    place = Math.max(place, kept.after);

    // Rows are purged before their pages are, and a short answer must mean that there is no more.
    const items: Item[] = [];
    while (items.length < limit && place < kept.last) {
      signal.throwIfAborted();
      const last = Math.min(place + limit - items.length, kept.last);
      items.push(...(await read({ after: place, last })));
      place = last;
    }
    return { items, next: encodeCursor([...(await this.store.markOf(feed, place)), record]) };
  }

  /** The id of the change that records this operator's following. A borrowed cursor gets a new one. */
  private async recordOf(
    feed: keyof typeof FOLLOWING,
    operator: Operator,
    claimed: number | undefined,
    from: Date | undefined,
  ): Promise<number> {
    const action = FOLLOWING[feed];
    const earlier = claimed === undefined ? null : await this.changeStore.authorOf(claimed);
    if (earlier?.action === action && earlier.operator === operator.name) return claimed!;
    if (earlier && earlier.action !== action && earlier.action.endsWith('.follow')) {
      throw invalidField('after', 'expected the `next` of this feed; got that of the other');
    }
    return Number(await this.changeStore.add(operator, { action, after: { from } }));
  }
}
