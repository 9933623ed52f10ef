// The rounds of one request that carries a caller's message: a tool call, a read or a prompt.
// In the stateless revision a question is a result, and the request is sent again with its answer.

import { z } from 'zod';
import type { JsonObject } from '../../platform/json/json.js';
import { asList, asObject } from '../../platform/json/loose-json.js';
import {
  ELICIT_METHOD,
  elicitationIn,
  roundResult,
  URL_REQUIRED,
} from '../../wire/mcp/elicitation.js';
import { jsonObject } from '../../wire/parts.js';
import { QuestionAsked, newQuestion } from '../elicitation.js';
import { needsMoreInput, SkillFailure, SkillRejection } from '../failure.js';
import type { Exchange } from '../transport/exchange.js';
import { readShape, RpcError } from '../transport/reply.js';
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
 * What a task stores between rounds. A server may ask several questions in one result. The caller
 * gets them one at a time, and the server gets their answers together.
 */
const roundState = z.object({
  requestState: z.string().optional(),
  /** The server's key of the question that is being asked. */
  key: z.string(),
  unasked: z.array(z.tuple([z.string(), z.unknown()])),
  responses: jsonObject,
});

type RoundState = Omit<z.output<typeof roundState>, 'key'>;

/** Throws the next question, or a failure if the caller cannot take all that are left. */
function askNext({ options }: Exchange, { unasked, ...state }: RoundState): never {
  const modes = options.elicitation?.modes ?? [];
  const questions = unasked.map(([, request]) => elicitationIn(request, modes));
  if (questions.includes(undefined)) throw needsMoreInput('the server asks what was not offered');
  const [key] = unasked[0]!;
  const question = newQuestion(key, questions[0]!);
  throw new QuestionAsked({ ...question, state: { ...state, key, unasked: unasked.slice(1) } });
}

function urlsRequiredBy(error: unknown): RoundState['unasked'] {
  if (!(error instanceof RpcError) || error.code !== URL_REQUIRED) return [];
  const urls = asList(asObject(error.data).elicitations);
  return urls.map((params, at) => [`url${at + 1}`, { method: ELICIT_METHOD, params }]);
}

/** The request's params, with the answers to the server's questions if this round has any. */
function withAnswers(exchange: Exchange, session: Session, params: JsonObject): JsonObject {
  const answer = exchange.options.elicitation?.answer;
  if (!answer) return params;
  const { requestState, key, unasked, responses: earlier } = readShape(roundState, answer.state);
  const responses = { ...earlier, [key]: answer.response };
  if (unasked.length > 0 && !answer.isFinal)
    askNext(exchange, { requestState, unasked, responses });
  if (!session.isStateless) {
    // An earlier server takes no answers. It refused the request until its URLs had been opened.
    const isAccepted = Object.values(responses).every((each) => asObject(each).action === 'accept');
    if (isAccepted) return params;
    throw new SkillRejection('the caller declined a URL', 'The skill needs its link to be opened.');
  }
  const alike = Object.fromEntries(unasked.map(([other]) => [other, answer.response]));
  return { ...params, requestState, inputResponses: { ...alike, ...responses } };
}

/**
 * Sends a request and meters its results, and resolves to the complete one. Throws QuestionAsked if
 * the caller must answer first. A server that sends only a `requestState` asks to get that back.
 */
export async function completeRequest(
  exchange: Exchange,
  session: Session,
  request: CallerRequest,
): Promise<JsonObject> {
  let params = withAnswers(exchange, session, request.params);
  session.serverRequests.expectFrom(exchange, request.params.name);
  for (let round = 0; ; round++) {
    let result: JsonObject;
    try {
      result = await session.request(exchange, request.method, params, request.mirrored);
    } catch (error) {
      const unasked = urlsRequiredBy(error);
      if (unasked.length > 0) askNext(exchange, { unasked, responses: {} });
      throw error;
    }
    request.onResult?.();
    exchange.options.usage?.read(result);
    if ((result.resultType ?? 'complete') === 'complete') return result;
    const { resultType, requestState, inputRequests = {} } = readShape(roundResult, result);
    const unasked = Object.entries(inputRequests);
    if (resultType !== 'input_required' || (unasked.length === 0 && requestState === undefined)) {
      throw needsMoreInput('the result of the tool is not complete');
    }
    if (unasked.length > 0) askNext(exchange, { requestState, unasked, responses: {} });
    if (round === MAX_CONTINUATIONS) {
      throw new SkillFailure(`the tool is not done after ${round} continuations`);
    }
    params = { ...request.params, requestState };
    await exchange.pause(CONTINUE_AFTER_MS);
  }
}
