import { Injectable } from '@nestjs/common';
import { setTimeout as sleep } from 'node:timers/promises';
import type { CallKey, Settled } from '../metering/ledger/records.js';
import {
  RunningCallStore,
  SILENT_MS,
  type CallEnd,
} from '../metering/ledger/running-call-store.js';
import { Ledger } from '../metering/ledger/ledger.js';
import { temporarilyUnavailable } from '../platform/errors.js';
import { Poller } from '../platform/poller.js';
import { ABANDONED } from '../tasks/task.js';
import { CLOSING_GRACE_MS } from './deadlines.js';

const POLL_MS = 200;
// This is long enough to notice that the replica died just as the cancel was asked for.
const CANCEL_WAIT_MS = SILENT_MS + 2000;
const LOOK_FOR_REPLICA_MS = 1000;

export interface Watch {
  key: CallKey;
  onEnd(end: CallEnd): void;
  /** Another replica has asked to cancel the call. Called at each poll until the call ends. */
  onCancelAsked?: () => void;
  /** The call's server has asked a question, and holds the call open. */
  onQuestion?: () => void;
  /** The database did not answer. The watch goes on unless it is removed. */
  onError?(error: unknown): void;
}

/**
 * Learns from the ledger when calls are ended by another replica, with one poll for them all, and
 * fails the calls that a dead gateway left running past their deadline.
 */
@Injectable()
export class CallWatcher {
  private readonly watches = new Set<Watch>();
  private readonly closing = new Map<string, Promise<Settled | null>>();
  private readonly poller = new Poller({
    poll: () => this.poll(),
    pauseMs: POLL_MS,
    isNeeded: () => this.watches.size > 0,
  });

  constructor(
    private readonly store: RunningCallStore,
    private readonly ledger: Ledger,
  ) {}

  /** Returns a function that removes the watch. */
  watch(watch: Watch): () => void {
    this.watches.add(watch);
    this.poller.start();
    return () => this.watches.delete(watch);
  }

  /** Those of the calls that have ended, by id. One that is past its deadline is ended first. */
  async ended(keys: CallKey[]): Promise<Map<string, CallEnd>> {
    await this.closeOverdue(keys);
    return this.store.endsOf(keys);
  }

  /**
   * Asks the replica that runs a call to cancel it, as only that replica can bill it. Resolves to
   * how the call ended. If the replica is gone, this one cancels the call free of charge. If it
   * is only slow, this throws and the request stands, or a cancel would be a way not to pay.
   */
  async askToCancel(key: CallKey): Promise<CallEnd> {
    await this.ledger.askToCancel(key);
    const giveUpAt = performance.now() + CANCEL_WAIT_MS;
    let unwatch!: () => void;
    const ended = new Promise<CallEnd>((onEnd) => (unwatch = this.watch({ key, onEnd })));
    try {
      while (performance.now() < giveUpAt) {
        const end = await Promise.race([ended, sleep(LOOK_FOR_REPLICA_MS, null, { ref: false })]);
        if (end) return end;
        if (!(await this.store.hasLostReplica(key))) continue;
        const settled = await this.ledger.settle({ ...key, outcome: 'canceled', billable: false });
        if (settled) return { outcome: 'canceled', ...settled };
      }
    } finally {
      unwatch();
    }
    throw temporarilyUnavailable('the gateway that runs the task has not yet canceled it');
  }

  /** Fails those of the calls, or of an account's calls, that are running past their deadline. */
  async closeOverdue(among: CallKey[] | { account: string }): Promise<void> {
    const overdue = await this.store.findOverdue(CLOSING_GRACE_MS, among);
    await Promise.all(overdue.map((key) => this.close(key)));
  }

  /** Fails every overdue call, and counts them. A locked account's calls are left for next time. */
  async closeAllOverdue(): Promise<number> {
    const overdue = await this.store.findOverdue(CLOSING_GRACE_MS);
    const ends = await Promise.all(overdue.map((key) => this.close(key).catch(() => null)));
    return ends.filter((end) => end !== null).length;
  }

  private close(key: CallKey): Promise<Settled | null> {
    let closing = this.closing.get(key.id);
    if (!closing) {
      closing = this.ledger
        .settle({ ...key, ...ABANDONED })
        .finally(() => this.closing.delete(key.id));
      this.closing.set(key.id, closing);
    }
    return closing;
  }

  private async poll(): Promise<void> {
    const watches = [...this.watches];
    await this.notify(watches).catch((error: unknown) => {
      for (const watch of watches) watch.onError?.(error);
    });
  }

  private async notify(watches: Watch[]): Promise<void> {
    const keys = watches.map(({ key }) => key);
    // Not awaited, as the account may be locked. A later poll sees the end, or tries again.
    for (const key of await this.store.findOverdue(CLOSING_GRACE_MS, keys))
      this.close(key).catch(() => {});
    const ends = await this.store.endsOf(keys);
    for (const watch of watches) {
      const end = ends.get(watch.key.id);
      if (end && this.watches.delete(watch)) watch.onEnd(end);
    }
    const listening = watches.filter((watch) => watch.onQuestion && this.watches.has(watch));
    const asking = await this.store.findAsking(listening.map(({ key }) => key));
    for (const watch of listening) if (asking.has(watch.key.id)) watch.onQuestion?.();
    const askable = watches.filter((watch) => watch.onCancelAsked && this.watches.has(watch));
    const asked = await this.store.findAskedToCancel(askable.map(({ key }) => key));
    for (const watch of askable) if (asked.has(watch.key.id)) watch.onCancelAsked?.();
  }
}
