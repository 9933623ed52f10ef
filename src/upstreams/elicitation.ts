// An MCP server's questions to its caller. A server of the stateless revision ends its round with
// one, and an earlier server holds its call open until it has the answer.

import { randomBytes } from 'node:crypto';
import type { Question } from '../tasks/task.js';
import {
  partsOfQuestion,
  type ElicitParams,
  type ElicitResponse,
} from '../wire/mcp/elicitation.js';
import { asFailure, SkillFailure } from './failure.js';
import type { Slots } from './transport/capacity.js';

/** Later rounds are not counted as calls, so this bounds the work that one call pays for. */
export const MAX_QUESTIONS = 16;
// A waiting question holds no slot, so each account's are capped at each service on a replica.
const MAX_WAITING_PER_ACCOUNT = 100;
// A server gets this long to act on a decline, before its call is canceled.
const DECLINE_GRACE_MS = 2000;

/** Ends a round with a question. It is thrown, so that it passes through any operation. */
export class QuestionAsked extends Error {
  constructor(readonly question: Question) {
    super('the server asked a question');
  }
}

export function newQuestion(key: string, params: ElicitParams): Question {
  const elicitation = { id: randomBytes(16).toString('hex'), key, params };
  return { parts: partsOfQuestion(params), elicitation };
}

export function tooManyQuestions(): SkillFailure {
  const detail = `the server asked over ${MAX_QUESTIONS} questions in one call`;
  return new SkillFailure(detail, 'The skill asked too many questions.');
}

/** The part of an Exchange that its questions control. */
interface HeldExchange {
  readonly ending?: SkillFailure;
  lingerMs: number;
  end(why: SkillFailure): void;
  pauseTimeout(): void;
  resumeTimeout(): void;
}

interface Capacity {
  slots: Slots;
  waiting: Set<HeldQuestions>;
}

/**
 * The questions of one call that its server holds open. They are asked one at a time. While one
 * waits, the call's timeout is paused, and its slot is free for other calls.
 */
export class HeldQuestions {
  exchange!: HeldExchange;
  hasAsked = false;
  private readonly unasked: [Question, (response: ElicitResponse) => void][] = [];
  private readonly endListeners: (() => void)[] = [];

  constructor(
    private readonly upstream: Capacity,
    readonly account: string,
    private readonly askCaller: (question: Question) => Promise<ElicitResponse>,
    private asked = 0,
  ) {}

  /** Never rejects. A question that outlives its call is answered for the caller. */
  ask(question: Question): Promise<ElicitResponse> {
    if (++this.asked > MAX_QUESTIONS) this.exchange.end(tooManyQuestions());
    if (this.exchange.ending) return Promise.resolve({ action: 'cancel' });
    return new Promise((respond) => {
      if (this.unasked.push([question, respond]) === 1) this.askFirst();
    });
  }

  onEnd(listener: () => void): void {
    this.endListeners.push(listener);
  }

  /** Call this as the exchange ends, before the call's slot is freed. */
  end(action: 'decline' | 'cancel'): void {
    this.stopWaiting();
    if (this.unasked.length > 0) this.exchange.lingerMs = DECLINE_GRACE_MS;
    for (const [, respond] of this.unasked.splice(0)) respond({ action });
    for (const listener of this.endListeners) listener();
  }

  private askFirst(): void {
    const { exchange, account, upstream } = this;
    const [question, respond] = this.unasked[0]!;
    const others = [...upstream.waiting].filter((other) => other.account === account);
    if (others.length >= MAX_WAITING_PER_ACCOUNT) {
      const reason = 'Too many questions are waiting for answers. Answer or cancel some.';
      return exchange.end(new SkillFailure('the account has too many waiting questions', reason));
    }
    this.hasAsked = true;
    upstream.waiting.add(this);
    upstream.slots.free(account);
    exchange.pauseTimeout();
    const onAnswer = (response: ElicitResponse): void => {
      if (exchange.ending) return;
      this.stopWaiting();
      this.unasked.shift();
      respond(response);
      if (this.unasked.length > 0) this.askFirst();
    };
    this.askCaller(question).then(onAnswer, (error) => exchange.end(asFailure(error)));
  }

  /** The call takes a slot back even if none is free, because the server has it open already. */
  private stopWaiting(): void {
    if (!this.upstream.waiting.delete(this)) return;
    this.upstream.slots.take(this.account);
    this.exchange.resumeTimeout();
  }
}
