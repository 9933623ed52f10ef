import type { SkillConfig } from '../catalog/file/skill-schema.js';
import type { Bill } from '../contract/costs.js';
import type { FinalOutcome } from '../contract/outcomes.js';
import type { Artifact, Part } from '../wire/parts.js';
import { progressOf, type Operation } from './adapter.js';
import { billFor } from './billing/bill.js';
import type { Place } from './billing/quantities.js';
import { tokensInParts } from './billing/token-estimate.js';
import { UsageMeter } from './billing/usage-meter.js';
import {
  asFailure,
  HiddenRejection,
  ReplyTooLarge,
  ServiceBusy,
  shortened,
  SkillFailure,
  SkillRejection,
  TimedOut,
} from './failure.js';
import { HeldQuestions, MAX_QUESTIONS, QuestionAsked, tooManyQuestions } from './elicitation.js';
import { withReplyHeaders } from './reply-headers.js';
import type { Answer, PieceListener, SkillRequest, SkillResult, SkillRun } from './skill.js';
import type { Destination } from './transport/destination.js';
import { Exchange } from './transport/exchange.js';
import type { Upstream } from './upstream.js';

export const UNREACHABLE = 'The skill is unavailable. Try again shortly.';
// A service chooses its artifacts' names, and longer ones are cut short.
const MAX_NAME_LENGTH = 1000;
const UNWORDED_QUESTION = 'The skill needs more input.';
const STOPPED = new SkillFailure('stopped by the gateway', 'The call was stopped.');

/** What all the runs of one skill share. */
interface RunnableSkill {
  config: SkillConfig;
  upstream: Upstream;
  operation: Operation;
  /** Where a reply reports the quantities, such as tokens, that the skill's price depends on. */
  places: Place[];
  replyBytes: number;
}

/** A2A allows no artifact or message without parts, so an empty answer is one empty text. */
function wellFormed(given: Artifact[] | Answer, hasStreamed: boolean): Answer {
  const answer: Answer = Array.isArray(given) ? { artifacts: given } : given;
  const { question } = answer;
  const artifacts = answer.artifacts.filter(({ parts }) => parts.length > 0);
  for (const artifact of artifacts) artifact.name &&= shortened(artifact.name, MAX_NAME_LENGTH);
  if (question) {
    if (question.parts.length === 0) question.parts = [{ kind: 'text', text: UNWORDED_QUESTION }];
    return { artifacts, question };
  }
  if (artifacts.length === 0 && !hasStreamed) {
    artifacts.push({ parts: [{ kind: 'text', text: '' }] });
  }
  return { artifacts };
}

export const hasContent = (part: Part): boolean => part.kind !== 'text' || part.text !== '';

/** One call to a service. It starts at once, and holds one of the service's slots until it ends. */
export class UpstreamRun implements SkillRun {
  readonly result: Promise<SkillResult>;
  private settle!: (result: SkillResult) => void;
  private readonly exchange: Exchange;
  private readonly usage?: UsageMeter;
  private readonly held?: HeldQuestions;
  private readonly call: Promise<unknown>;
  private readonly startedAt = performance.now();
  private answer?: Answer;
  private hasStreamed = false;
  /** When the caller was last given some of the output. */
  private lastShownAt?: number;
  /** How the call is billed, once it has ended by itself and not by `stop`. */
  private billedAs?: FinalOutcome;

  constructor(
    private readonly skill: RunnableSkill,
    destination: Destination,
    private readonly request: SkillRequest,
    private readonly onPiece?: PieceListener,
  ) {
    const { config, upstream, operation, places, replyBytes } = skill;
    const { account, traceparent, memory, onProgress } = request;
    this.result = new Promise((resolve) => (this.settle = resolve));
    if (places.length > 0) this.usage = new UsageMeter(places);

    const elicitation = upstream.adapter.elicits ? request.elicitation : undefined;
    if (elicitation?.ask && elicitation.modes.length > 0) {
      this.held = new HeldQuestions(upstream, account.id, elicitation.ask, elicitation.asked);
    }

    upstream.slots.take(account.id);
    this.exchange = new Exchange(upstream.connections, {
      destination,
      timeoutMs: config.timeout,
      replyBytes,
      traceparent,
      memory,
      usage: this.usage,
      elicitation: elicitation && { ...elicitation, held: this.held },
      onProgress,
      onPreview: onProgress && ((parts) => this.preview(parts)),
      onEnd: (why) => this.finish(why),
    });
    if (this.held) this.held.exchange = this.exchange;
    const passOn = onPiece && ((parts: Part[]) => this.passOn(parts));
    this.call = operation.call(this.exchange, request, passOn).then(
      (given) => this.complete(given),
      (error) => this.onThrown(error),
    );
  }

  stop(): void {
    this.exchange.end(STOPPED);
  }

  bill(outcome: FinalOutcome): Bill {
    const { exchange, usage } = this;
    const reply = exchange.deliveryReply;
    if (this.skill.operation.answersInBody && reply?.isOk) usage?.readUnfinishedBody(reply);
    return billFor(this.skill.config, {
      // If the service had already finished, a cancel is billed as that outcome.
      outcome: outcome === 'canceled' ? (this.billedAs ?? outcome) : outcome,
      hasReachedService: exchange.wasDelivered,
      isHiddenRejection: exchange.ending instanceof HiddenRejection,
      isLaterRound: this.request.elicitation?.answer !== undefined,
      hasAsked: this.held?.hasAsked,
      usage,
      countPromptTokens: () => this.countPromptTokens(),
    });
  }

  private passOn(parts: Part[]): void {
    if (this.exchange.ending || parts.length === 0) return;
    this.onPiece?.(this.withHeaders(parts));
    this.hasStreamed = true;
    if (parts.some(hasContent)) this.lastShownAt = performance.now();
  }

  private preview(parts: Part[]): void {
    const progress = progressOf(parts);
    this.request.onProgress?.({ ...progress, isPiece: true });
    if (progress.message) this.lastShownAt = performance.now();
  }

  private onThrown(error: unknown): void {
    if (!(error instanceof QuestionAsked)) return this.exchange.end(asFailure(error));
    const asked = this.request.elicitation?.asked ?? 0;
    if (asked >= MAX_QUESTIONS) return this.exchange.end(tooManyQuestions());
    this.complete({ artifacts: [], question: error.question });
  }

  private complete(given: Artifact[] | Answer): void {
    if (this.exchange.ending) return;
    this.answer = wellFormed(given, this.hasStreamed);
    const first = this.answer.artifacts[0] ?? this.answer.question;
    if (first) first.parts = this.withHeaders(first.parts);
    this.exchange.end();
  }

  /** Runs once, when the exchange ends. The call succeeded if `answer` is set, whatever `why` is. */
  private finish(why: SkillFailure): void {
    const { slots, connections } = this.skill.upstream;
    this.held?.end(why === STOPPED ? 'decline' : 'cancel');
    slots.free(this.request.account.id);
    // The adapter may still be sending a cancel to the service.
    if (!this.answer) connections.closeAfter(this.call);
    const result: SkillResult = this.answer
      ? { outcome: 'completed', ...this.answer }
      : this.unanswered(why);
    if (why !== STOPPED) this.billedAs = result.outcome;
    this.settle(result);
  }

  private unanswered(failure: SkillFailure): SkillResult {
    const { exchange } = this;
    const detail = failure.message;
    const cause = failure.cause && exchange.withoutCredentials(failure.cause);
    if (!exchange.wasDelivered) {
      const reason = failure instanceof ServiceBusy ? failure.reason : UNREACHABLE;
      return { outcome: 'unavailable', reason, detail, cause };
    }
    const reason = exchange.withoutCredentials(failure.reason);
    if (failure instanceof SkillRejection) {
      return { outcome: 'rejected', reason, detail, cause, errorMeta: failure.errorMeta };
    }
    return { outcome: this.wasCutShortBy(failure) ? 'cut_short' : 'failed', reason, detail, cause };
  }

  /** Whether the size limit or the timeout stopped a reply that the caller was already receiving. */
  private wasCutShortBy(failure: SkillFailure): boolean {
    if (this.lastShownAt === undefined) return false;
    if (failure instanceof ReplyTooLarge) return true;
    // A service that fell silent long before the timeout has stalled, which is not the caller's doing.
    const wasStillSending = this.lastShownAt - this.startedAt >= this.skill.config.timeout / 2;
    return failure instanceof TimedOut && wasStillSending;
  }

  private withHeaders(parts: Part[]): Part[] {
    if (this.hasStreamed) return parts;
    return withReplyHeaders(parts, this.exchange.deliveryReply, this.skill.config.replyHeaders);
  }

  private countPromptTokens(): number {
    const { message, history = [] } = this.request;
    const sent = this.skill.operation.resendsHistory ? [...history, message] : [message];
    return tokensInParts(sent.flatMap(({ parts }) => parts));
  }
}
