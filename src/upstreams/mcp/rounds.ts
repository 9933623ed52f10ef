// The rounds of one request that carries a caller's message: a tool call, a read or a prompt.

import type { JsonObject } from '../../platform/json/json.js';
import { roundResult } from '../../wire/mcp/elicitation.js';
import { needsMoreInput, SkillFailure } from '../failure.js';
import type { Exchange } from '../transport/exchange.js';
import { readShape } from '../transport/reply.js';
import type { Session } from './session.js';

// As in the official clients.
const MAX_CONTINUATIONS = 10;
const CONTINUE_AFTER_MS = 250;

export interface CallerRequest {
  /** One of `DELIVERY_METHODS`. */
  method: string;
  params: JsonObject;
  /** The headers that repeat parts of `params`, where the revision has them. */
  mirrored?: Record<string, string>;
  /** Called at each result, from which on the request must not be started again. */
  onResult?(): void;
}

/**
 * Sends a request and meters its results, and resolves to the complete one. A server that answers
 * with only a `requestState` is not done, and asks to get that state back.
 */
export async function completeRequest(
  exchange: Exchange,
  session: Session,
  request: CallerRequest,
): Promise<JsonObject> {
  let { params } = request;
  for (let round = 0; ; round++) {
    const result = await session.request(exchange, request.method, params, request.mirrored);
    request.onResult?.();
    exchange.options.usage?.read(result);
    if ((result.resultType ?? 'complete') === 'complete') return result;
    const { resultType, requestState, inputRequests = {} } = readShape(roundResult, result);
    const asksNothing = resultType === 'input_required' && !Object.keys(inputRequests).length;
    if (!asksNothing || requestState === undefined) {
      throw needsMoreInput('the result of the tool is not complete');
    }
    if (round === MAX_CONTINUATIONS) {
      throw new SkillFailure(`the tool is not done after ${round} continuations`);
    }
    params = { ...params, requestState };
    await exchange.pause(CONTINUE_AFTER_MS);
  }
}
