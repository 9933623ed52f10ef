// Before the stateless revision, a server sends requests of its own while it holds a call open.

import type { JsonObject } from '../../platform/json/json.js';
import { INVALID_PARAMS, METHOD_NOT_FOUND } from '../../wire/json-rpc.js';
import { ELICIT_METHOD, elicitationIn } from '../../wire/mcp/elicitation.js';
import { newQuestion } from '../elicitation.js';
import type { Exchange } from '../transport/exchange.js';

/** The name under which a caller of the stateless revision gets such a question. */
const QUESTION_KEY = 'question';

interface OpenCall {
  exchange: Exchange;
  /** Its tool or prompt. */
  name: unknown;
}

/** Answers the requests of one session's server. Only an elicitation reaches a caller. */
export class ServerRequests {
  /** Oldest first. They are all one caller's, as a session that may ask is never shared. */
  private readonly calls = new Set<OpenCall>();

  constructor(private readonly mayAsk: () => boolean) {}

  /** How many of the session's calls wait for their caller's answer. */
  get waiting(): number {
    return [...this.calls].filter(({ exchange }) => exchange.isTimeoutPaused).length;
  }

  /** Notes a call that the server may ask about, until its exchange ends. */
  expectFrom(exchange: Exchange, name: unknown): void {
    const held = exchange.options.elicitation?.held;
    if (!held || !this.mayAsk()) return;
    const call = { exchange, name };
    this.calls.add(call);
    held.onEnd(() => this.calls.delete(call));
  }

  /** Resolves to the response. `exchange` is known if the request came on a call's own stream. */
  async answer(request: JsonObject, exchange = this.likeliestAsker()): Promise<JsonObject> {
    const { id, method } = request;
    if (method === 'ping') return { id, result: {} };
    const { modes = [], held } = exchange?.options.elicitation ?? {};
    if (method !== ELICIT_METHOD || !held) {
      return { id, error: { code: METHOD_NOT_FOUND, message: 'Method not found' } };
    }
    const params = elicitationIn(request, modes);
    if (params) return { id, result: await held.ask(newQuestion(QUESTION_KEY, params)) };
    return { id, error: { code: INVALID_PARAMS, message: 'The caller cannot take this question' } };
  }

  /**
   * Over stdio, and on a session's own stream, a request does not name its call. Tools usually ask
   * as they start, so this takes the tool that was called last, and its oldest call that has not
   * just asked. A wrong guess shows the question to the right caller, but in another of its tasks.
   */
  private likeliestAsker(): Exchange | undefined {
    const calls = [...this.calls];
    const free = calls.filter(({ exchange }) => !exchange.isTimeoutPaused);
    return (free.find(({ name }) => name === free.at(-1)?.name) ?? calls.at(-1))?.exchange;
  }
}
