// Masks all that a service sends back in one call, in the order in which it came.

import type { SkillConfig } from '../../catalog/file/skill-schema.js';
import type { Question } from '../../tasks/task.js';
import { asFailure } from '../../upstreams/failure.js';
import { capabilitiesOf } from '../../upstreams/protocols.js';
import type { PieceListener, ProgressListener, SkillResult } from '../../upstreams/skill.js';
import { hasContent } from '../../upstreams/upstream-run.js';
import { partsOfQuestion, type ElicitParams } from '../../wire/mcp/elicitation.js';
import type { Artifact, Part } from '../../wire/parts.js';
import type { Progress } from '../../wire/progress.js';
import type { Masks } from './masks.js';
import { maskPart, MCP_SHAPE } from './parts.js';
import { PieceStream } from './pieces.js';
import { REACH } from './text-stream.js';
import { maskEach, maskObject, maskText } from './values.js';
import { MaskTooSlow, Pacer, type Work } from './work.js';

const TOO_SLOW = {
  reason: "The skill's reply took too long to mask.",
  detail: "a rule's mask took too long on the reply",
};

/** Pieces that were held back come out together, and nothing may be put between them. */
export const joinedText = (parts: Part[]): string =>
  parts.map((part) => (part.kind === 'text' ? part.text : '')).join('');

function* maskQuestion(masks: Masks, question: Question): Work<Question> {
  const { elicitation, schema } = question;
  if (elicitation) {
    const params = (yield* maskObject(masks, elicitation.params, MCP_SHAPE)) as ElicitParams;
    if (params === elicitation.params) return question;
    return { ...question, parts: partsOfQuestion(params), elicitation: { ...elicitation, params } };
  }
  const parts = yield* maskEach(question.parts, (part) => maskPart(masks, part));
  return { ...question, parts, schema: schema && (yield* maskObject(masks, schema, MCP_SHAPE)) };
}

function* maskArtifact(masks: Masks, artifact: Artifact, mayBePieces: boolean): Work<Artifact> {
  let { parts } = artifact;
  if ((mayBePieces || artifact.isStreamedInPieces) && parts.length > 1) {
    parts = yield* new PieceStream(masks, REACH.whole).push(parts, true);
  }
  parts = yield* maskEach(parts, (part) => maskPart(masks, part));
  const name = artifact.name && (yield* maskText(masks, artifact.name));
  if (name === artifact.name && parts === artifact.parts) return artifact;
  return { ...artifact, name, parts };
}

export function* maskResult(
  masks: Masks,
  result: SkillResult,
  skill: SkillConfig,
): Work<SkillResult> {
  const mayBePieces = capabilitiesOf(skill).keepsPieces === true;
  if (result.outcome === 'completed') {
    const { artifacts, question } = result;
    return {
      outcome: 'completed',
      artifacts: yield* maskEach(artifacts, (each) => maskArtifact(masks, each, mayBePieces)),
      question: question && (yield* maskQuestion(masks, question)),
    };
  }
  const { reason, cause, errorMeta } = result;
  return {
    ...result,
    reason: yield* maskText(masks, reason),
    cause: cause && (yield* maskText(masks, cause)),
    errorMeta: errorMeta && (yield* maskObject(masks, errorMeta)),
  };
}

export interface ReplyListeners {
  onPiece: PieceListener;
  onProgress: ProgressListener;
  /** Nothing more is passed on, so the call should be stopped. */
  onFailure(): void;
}

export class ReplyMask {
  private readonly pacer: Pacer;
  private pieces?: PieceStream;
  private previews?: PieceStream;
  /** The last work in line, while any has had to pause. */
  private backlog?: Promise<unknown>;
  private hasShownOutput = false;
  /** The call's result, once masking has failed. */
  failure?: SkillResult;

  constructor(
    private readonly masks: Masks,
    account: string,
    private readonly listeners: ReplyListeners,
  ) {
    this.pacer = new Pacer(account);
  }

  readonly onPiece: PieceListener = (parts) => {
    this.pieces ??= new PieceStream(this.masks, REACH.live);
    void this.inOrder(this.passOn(this.pieces.push(parts)));
  };

  readonly onProgress: ProgressListener = (progress) => void this.inOrder(this.report(progress));

  /** Undefined if masking has failed. */
  async question(question: Question): Promise<Question | undefined> {
    return this.inOrder(maskQuestion(this.masks, question));
  }

  /** Passes on what was held back, and masks the result. Gives `failure` if masking failed. */
  async finish(result: SkillResult, skill: SkillConfig): Promise<SkillResult> {
    return (await this.inOrder(this.maskEnd(result, skill))) ?? this.failure!;
  }

  private *maskEnd(result: SkillResult, skill: SkillConfig): Work<SkillResult> {
    const restOf = (stream: PieceStream) =>
      result.outcome === 'completed' ? stream.push([], true) : stream.breakOff();
    if (this.pieces) yield* this.passOn(restOf(this.pieces));
    if (this.previews) yield* this.preview(restOf(this.previews));
    return yield* maskResult(this.masks, result, skill);
  }

  private *passOn(work: Work<Part[]>): Work<void> {
    const parts = yield* work;
    this.hasShownOutput ||= parts.some(hasContent);
    if (parts.length > 0) this.listeners.onPiece(parts);
  }

  private *preview(work: Work<Part[]>): Work<void> {
    const message = joinedText(yield* work);
    this.hasShownOutput ||= message !== '';
    if (message) this.listeners.onProgress({ message });
  }

  private *report(progress: Progress): Work<void> {
    const { message, isPiece } = progress;
    if (!message) return this.listeners.onProgress(progress);
    if (isPiece) {
      this.previews ??= new PieceStream(this.masks, REACH.live);
      return yield* this.preview(this.previews.push([{ kind: 'text', text: message }]));
    }
    this.listeners.onProgress({ ...progress, message: yield* maskText(this.masks, message) });
  }

  /** Runs the work after all earlier work, and at once if it can. Undefined once any has failed. */
  private inOrder<Result>(work: Work<Result>): Result | undefined | Promise<Result | undefined> {
    const result = this.backlog ? this.backlog.then(() => this.run(work)) : this.run(work);
    if (!(result instanceof Promise)) return result;
    this.backlog = result;
    void result.then(() => {
      if (this.backlog === result) this.backlog = undefined;
    });
    return result;
  }

  private run<Result>(work: Work<Result>): Result | undefined | Promise<Result | undefined> {
    if (this.failure) return undefined;
    try {
      const result = this.pacer.run(work);
      return result instanceof Promise ? result.catch((error) => this.fail(error)) : result;
    } catch (error) {
      return this.fail(error);
    }
  }

  private fail(error: unknown): undefined {
    const { message: detail, reason } = asFailure(error);
    // Like a limit on a reply's size, it would otherwise be a way to read output without paying.
    const tooSlow = { ...TOO_SLOW, outcome: this.hasShownOutput ? 'cut_short' : 'failed' } as const;
    this.failure = error instanceof MaskTooSlow ? tooSlow : { outcome: 'failed', reason, detail };
    this.listeners.onFailure();
    return undefined;
  }
}
