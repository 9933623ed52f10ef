// Requests that a caller makes of a server and that are not calls: lists, completions and the pages
// of apps. They use the caller's own session, in which a tool may have made a resource.

import type { Exchange } from '../transport/exchange.js';
import type { LookUp } from '../skill.js';
import { OutOfDate, type Sessions } from './session.js';

/** A look-up changes nothing, so it is repeated once if the server has lost the session. */
export async function lookUpIn<Found>(
  sessions: Sessions,
  exchange: Exchange,
  owner: string,
  lookUp: LookUp<Found>,
): Promise<Found> {
  for (let isRepeat = false; ; isRepeat = true) {
    const session = await sessions.take(exchange, owner);
    try {
      return await lookUp(session.requester(exchange));
    } catch (error) {
      if (!(error instanceof OutOfDate) || isRepeat) throw error;
      sessions.forget(session);
    } finally {
      session.release();
    }
  }
}
