import { z } from 'zod';
import type { SkillConfig } from '../../catalog/file/skill-schema.js';
import { isJsonObject } from '../../platform/json/json.js';
import type { Question } from '../../tasks/task.js';
import { listOf, optional, partList } from '../../wire/parts.js';
import { eventWatcher, type Operation } from '../adapter.js';
import { checkEndOfStream } from '../stream-errors.js';
import { pathOf } from '../transport/exchange.js';
import { bodyAsPart, parseReplyJson, readShape, refusal, type Reply } from '../transport/reply.js';
import type { Answer } from '../skill.js';

const withParts = z.object({ parts: partList });
const withArtifacts = z.object({
  artifacts: listOf(withParts.extend({ name: optional(z.string()) })),
});

const asks = (body: unknown): boolean =>
  isJsonObject(body) && body.state === 'input-required' && body.parts != null;

function answerOf(reply: Reply): Answer {
  const part = bodyAsPart(reply);
  checkEndOfStream(reply, part);
  const body = part.kind === 'data' ? part.data : {};
  if (asks(body)) {
    const artifacts = body.artifacts == null ? [] : readShape(withArtifacts, body).artifacts;
    return { artifacts, question: readShape(withParts, body) };
  }
  if (body.parts != null) return { artifacts: [readShape(withParts, body)] };
  return body.artifacts == null
    ? { artifacts: [{ parts: [part] }] }
    : readShape(withArtifacts, body);
}

/** A service written for the gateway: it takes the envelope, and answers with parts. */
export function httpOperation({ id: skillId, background }: SkillConfig): Operation {
  const streams = background ? 'text/event-stream, ' : '';
  const headers = { accept: `application/json, ${streams}*/*;q=0.5` };
  return {
    answersInBody: true,
    resendsHistory: true,
    async call(exchange, request, onPiece) {
      const { taskId, contextId, account, subject, client, history } = request;
      const { messageId, parts, metadata = {} } = request.message;
      const message = { messageId, parts, metadata };
      const { usage } = exchange.options;
      let question: Question | undefined;
      const onEvent = (data: string): void => {
        const event = parseReplyJson(data);
        const hasNoAnswer = isJsonObject(event) && event.parts == null && event.error == null;
        if (hasNoAnswer && usage?.reportsIn(event).length) return;
        const piece = readShape(withParts, event);
        if (asks(event)) question = piece;
        else onPiece?.(piece.parts);
      };
      const reply = await exchange.deliver({
        method: 'POST',
        path: pathOf(exchange.destination.url),
        headers,
        json: { taskId, contextId, skillId, account, subject, client, message, history },
        onEvent: onPiece && onEvent,
        watchEvent: eventWatcher(exchange, !onPiece),
      });
      usage?.readBody(reply);
      if (!reply.isOk) throw refusal(reply);
      return onPiece && reply.isEventStream ? { artifacts: [], question } : answerOf(reply);
    },
  };
}
