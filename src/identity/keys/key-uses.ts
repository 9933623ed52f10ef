import { Injectable, type BeforeApplicationShutdown, type OnModuleInit } from '@nestjs/common';
import { setTimeout as sleep } from 'node:timers/promises';
import { Database } from '../../platform/database/database.js';
import { Poller } from '../../platform/poller.js';
import { describeError, Log } from '../../platform/telemetry/log.js';
import { KeyStore } from './key-store.js';

const TICK_MS = 1000;
const TICKS_PER_ROUND = 60;
const USES_PER_STATEMENT = 1000;
const LAST_WRITE_MS = 500;

/**
 * Records when each key was last used, away from the request. A key's first use in each minute is
 * written within a second, and its last as the minute ends: two writes at most, however busy it is.
 */
@Injectable()
export class KeyUses implements OnModuleInit, BeforeApplicationShutdown {
  private latest = new Map<string, number>();
  private firsts: [id: string, at: number][] = [];
  private ticks = 0;
  private readonly poller = new Poller({ poll: () => this.tick(), pauseMs: TICK_MS });

  constructor(
    private readonly database: Database,
    private readonly log: Log,
  ) {}

  note(id: string): void {
    const now = Date.now();
    if (!this.latest.has(id)) this.firsts.push([id, now]);
    this.latest.set(id, now);
  }

  onModuleInit(): void {
    this.poller.start();
  }

  async beforeApplicationShutdown(): Promise<void> {
    void this.poller.stop();
    await Promise.race([this.write(this.endRound()), sleep(LAST_WRITE_MS, null, { ref: false })]);
  }

  private tick(): Promise<void> {
    const isRoundOver = ++this.ticks % TICKS_PER_ROUND === 0;
    return this.write(isRoundOver ? this.endRound() : this.firsts.splice(0));
  }

  private endRound(): [id: string, at: number][] {
    const uses = [...this.latest];
    this.latest = new Map();
    this.firsts = [];
    return uses;
  }

  private async write(uses: [id: string, at: number][]): Promise<void> {
    const store = new KeyStore(this.database.prisma);
    try {
      for (let done = 0; done < uses.length; done += USES_PER_STATEMENT) {
        await store.recordUses(uses.slice(done, done + USES_PER_STATEMENT));
      }
    } catch (error) {
      this.log.debug(describeError(error), "Keys' last uses are kept for the next round");
      for (const [id, at] of uses) if (!this.latest.has(id)) this.latest.set(id, at);
    }
  }
}
