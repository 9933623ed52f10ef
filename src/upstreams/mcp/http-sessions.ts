// The pool of sessions with one MCP server over HTTP.

import { LRUCache } from 'lru-cache';
import { fairestToEvict } from '../transport/capacity.js';
import { Exchange } from '../transport/exchange.js';
import { ServiceBusy } from '../failure.js';
import { HttpSession } from './http-session.js';
import { IDLE_SESSION_MS, modesOf, Session, type Sessions } from './session.js';
import { RpcError } from '../transport/reply.js';

/** How many sessions a replica keeps with one service. One more ends another session. */
export const MAX_SESSIONS = 1000;
const EVERYONE = '';

/** If the server keeps no state, and is not told who calls, one session serves all. */
export class HttpSessions implements Sessions {
  private readonly sessions = new LRUCache<string, HttpSession>({
    max: MAX_SESSIONS + 1,
    ttl: IDLE_SESSION_MS,
    ttlAutopurge: true,
    dispose: (session) => session.release(),
  });
  /** Known from the last session, so that each new caller need not ask again. */
  private needsHandshake = false;
  /** False once a handshake has been refused, or has given no session id. */
  private mayKeepSessions = true;

  async take(exchange: Exchange, caller: string): Promise<Session> {
    const { sessions } = this;
    // A handshake fixes the modes of elicitation for the whole session.
    const modes = modesOf(exchange);
    const isAskedInCall = modes.length > 0 && exchange.options.elicitation?.isAskedInCall === true;
    const owner = caller + [isAskedInCall, ...modes].join();
    const wantsOwnSession = (): boolean => isAskedInCall && this.mayKeepSessions;
    const isAnonymous = exchange.destination.callerKey === '';
    const holdKept = (): HttpSession | undefined => {
      const common = isAnonymous && !wantsOwnSession() ? sessions.get(EVERYONE) : undefined;
      return (common ?? sessions.get(owner, { updateAgeOnGet: true }))?.hold();
    };
    const kept = holdKept();
    if (kept) return kept;

    const stateful = wantsOwnSession() ? await this.openStateful(exchange) : undefined;
    const session = stateful ?? (await this.open(exchange));
    // Calls that begin together each open one, but must all work on the same state.
    const earlier = holdKept();
    if (earlier) {
      session.release();
      return earlier;
    }
    if (session.id !== undefined || !isAnonymous) session.key = owner;
    sessions.set(session.key, session.hold());
    if (sessions.size > MAX_SESSIONS) {
      sessions.delete(fairestToEvict(sessions, ({ opener }) => opener.account));
    }
    return session;
  }

  forget(session: HttpSession): void {
    this.needsHandshake = false;
    this.mayKeepSessions = true;
    if (this.sessions.peek(session.key) === session) this.sessions.delete(session.key);
  }

  clear(): void {
    this.sessions.clear();
  }

  /**
   * A server of both revisions may have tools that can ask questions only in the earlier one, and
   * only if it keeps a session. So a caller of that revision gets one, as it would by itself.
   */
  private async openStateful(exchange: Exchange): Promise<HttpSession | undefined> {
    const session = new HttpSession(exchange.connections, exchange.destination);
    try {
      await session.shakeHands(exchange);
    } catch (error) {
      session.release();
      if (exchange.ending || error instanceof ServiceBusy) throw error;
      // Any other failure may pass, so only a refusal is remembered.
      if (error instanceof RpcError) this.mayKeepSessions = false;
      return undefined;
    }
    this.mayKeepSessions = session.id !== undefined;
    return this.mayKeepSessions ? session : undefined;
  }

  private async open(exchange: Exchange): Promise<HttpSession> {
    const session = new HttpSession(exchange.connections, exchange.destination);
    const { needsHandshake } = this;
    try {
      if (needsHandshake || !(await session.discover(exchange))) await session.shakeHands(exchange);
      this.needsHandshake = !session.isStateless && !session.isInDoubt;
      return session;
    } catch (error) {
      session.release();
      if (!needsHandshake || exchange.ending || error instanceof ServiceBusy) throw error;
      // The server may have changed its revision.
      this.needsHandshake = false;
      return this.open(exchange);
    }
  }
}
