// The pool of a stdio server's processes. Each caller has its own, or all have one if `shared`.

import { usesCallerFolder, withCallerFolder } from '../../../catalog/file/placeholders.js';
import type { ServiceConfig } from '../../../catalog/file/skill-schema.js';
import type { ElicitationMode } from '../../../wire/mcp/elicitation.js';
import type { Connections } from '../../transport/connections.js';
import { Exchange } from '../../transport/exchange.js';
import { asFailure, SkillFailure } from '../../failure.js';
import type { CallerFolders } from './caller-folders.js';
import { modesOf, Session, type Sessions } from '../session.js';
import { StdioSession, type Known } from './session.js';

const MAX_PROCESSES = 32;
const WAIT_FOR_PLACE_MS = 50;
const EVERYONE = '';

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
    const inOrderOfEviction = (a: StdioSession, b: StdioSession): number =>
      this.countOf(b.account) - this.countOf(a.account) || a.usedAt - b.usedAt;
    idle.sort(inOrderOfEviction);
    if (idle[0]) return void idle[0].retire();
    // Questions may wait for minutes, which must not keep an account with fewer processes out.
    const onlyWaits = (each: StdioSession): boolean =>
      each.holders === each.serverRequests.waiting && this.countOf(each.account) > own + 1;
    const waiting = hasItsShare ? [] : [...this.running].filter(onlyWaits).sort(inOrderOfEviction);
    if (!waiting.some(({ isRetired }) => isRetired)) waiting[0]?.end();
  }

  private countOf(account: string): number {
    let count = 0;
    for (const session of this.running) if (session.account === account) count++;
    return count;
  }
}
