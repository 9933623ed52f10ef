import { hash } from 'node:crypto';
import { stringifyJson } from '../../platform/json/json.js';
import type { Question } from '../../tasks/task.js';
import type { AgentArtifact, AgentUpdate } from '../../wire/a2a/shapes.js';
import type { Artifact, Part } from '../../wire/parts.js';
import { progressOf, textOf } from '../adapter.js';
import { needsMoreInput, SkillFailure, SkillRejection } from '../failure.js';
import { boundedId } from '../transport/reply.js';
import type { Answer, PieceListener, ProgressListener } from '../skill.js';

/** A part as comparable text. A file is given by its hash, so its bytes are not held twice. */
function spelling(part: Part): string {
  if (part.kind === 'file') return `[file ${hash('sha256', stringifyJson(part.file))}]`;
  return part.kind === 'text' ? part.text : stringifyJson(part.data);
}

const spell = (parts: Part[]): string => parts.map(spelling).join('');

const digestOf = (artifactId: string | undefined, spelled: string): string =>
  hash('sha256', `${artifactId}\n${spelled}`, 'base64url').slice(0, 22);

function withoutFirst(length: number, parts: Part[]): Part[] {
  return parts.flatMap((part) => {
    const skipped = Math.min(length, spelling(part).length);
    length -= skipped;
    if (skipped === 0) return [part];
    const isSplit = part.kind === 'text' && skipped < part.text.length;
    return isSplit ? [{ ...part, text: part.text.slice(skipped) }] : [];
  });
}

/**
 * An agent's artifacts as they stream in. An agent may send one again whole, but a piece that was
 * passed on cannot be taken back: only what is new goes on, and a rewritten artifact is kept apart.
 */
class StreamedAnswer {
  private readonly passedOn = new Map<string | undefined, string>();
  private readonly keptApart = new Map<string | undefined, Artifact>();

  constructor(private readonly onPiece: PieceListener) {}

  get isEmpty(): boolean {
    return this.passedOn.size === 0 && this.keptApart.size === 0;
  }

  get artifacts(): Artifact[] {
    return [...this.keptApart.values()];
  }

  get digests(): string[] {
    const apart = [...this.keptApart].map(([id, { parts }]) => [id, spell(parts)] as const);
    return [...this.passedOn, ...apart].map(([id, spelled]) => digestOf(id, spelled));
  }

  append({ artifactId, parts }: AgentArtifact): void {
    const apart = this.keptApart.get(artifactId);
    if (apart) {
      for (const part of parts) apart.parts.push(part);
      apart.isStreamedInPieces = true;
    } else {
      this.passedOn.set(artifactId, (this.passedOn.get(artifactId) ?? '') + spell(parts));
      this.onPiece(parts);
    }
  }

  replace({ artifactId, name, parts }: AgentArtifact): void {
    const before = this.passedOn.get(artifactId) ?? '';
    if (this.keptApart.has(artifactId) || !spell(parts).startsWith(before)) {
      this.keptApart.set(artifactId, { name, parts });
    } else {
      this.append({ artifactId, parts: withoutFirst(before.length, parts) });
    }
  }
}

/** The `state` of an agent's question: the task that waits at the agent. */
export type AgentHandle = {
  taskId: string;
  contextId?: string;
  /** Digests of the artifacts that earlier turns hold, which the agent will send again. */
  known: string[];
  /** The last figures of earlier turns, by quantity, which the agent's stored task may repeat. */
  figures?: Record<'inTask' | 'inUpdates', Record<string, number>>;
};

export const handleOf = (question?: Question) => question?.state as AgentHandle | undefined;

const FINAL_STATES = ['completed', 'rejected', 'failed', 'canceled'];
const WAITING_STATES = ['input-required', 'auth-required'];

/** What is known of the task that an agent runs, in one of its turns. */
export class AgentTask {
  id?: string;
  contextId?: string;
  private state = 'unheard';
  /** Its last message, which need not have come with its last state. */
  private said: Part[] = [];
  private latest: AgentArtifact[] = [];
  private latestById = new Map<string | undefined, AgentArtifact>();
  private readonly known: Set<string>;
  private readonly streamed?: StreamedAnswer;

  constructor(
    /** The question that this turn answers. */
    private readonly answered: Question | undefined,
    onPiece?: PieceListener,
    private readonly onProgress?: ProgressListener,
    private readonly onPreview?: PieceListener,
  ) {
    const handle = handleOf(answered);
    this.id = handle?.taskId;
    this.contextId = handle?.contextId;
    this.known = new Set(handle?.known);
    this.streamed = onPiece && new StreamedAnswer(onPiece);
  }

  get isFinal(): boolean {
    return FINAL_STATES.includes(this.state);
  }

  get isRunning(): boolean {
    return !this.isFinal && !WAITING_STATES.includes(this.state);
  }

  /** Whether the agent has said that it is working on this turn, so that a poll would show it. */
  get isUnderWay(): boolean {
    return this.isRunning && this.state !== 'unheard';
  }

  /** The message that came with the answer or a new question. Earlier ones are only progress. */
  get closingWords(): Part[] {
    const isOldQuestion = this.answered && spell(this.said) === spell(this.answered.parts);
    return this.isRunning || isOldQuestion ? [] : this.said;
  }

  /** Whether no earlier turn has this artifact. */
  isNew({ artifactId, parts }: AgentArtifact): boolean {
    return this.known.size === 0 || !this.known.has(digestOf(artifactId, spell(parts)));
  }

  apply(update: AgentUpdate): void {
    const { taskId, contextId, state, said, artifacts = [], append, isWhole } = update;
    this.id ??= boundedId("agent's task id", taskId);
    this.contextId ??= boundedId("agent's context id", contextId || undefined);
    for (const { artifactId } of artifacts) boundedId('artifact id', artifactId);
    this.state = state ?? this.state;
    if (said?.length) this.hear(said, isWhole);
    const filled = artifacts.filter((one) => one.parts.length > 0 && (append || this.isNew(one)));
    if (this.streamed) {
      for (const artifact of filled) this.streamed[append ? 'append' : 'replace'](artifact);
    } else if (isWhole) {
      this.latest = filled;
      this.latestById = new Map(filled.map((artifact) => [artifact.artifactId, artifact]));
    } else {
      for (const artifact of filled) this.gather(artifact, append);
    }
  }

  /** The artifacts, or else the last message. Throws unless the task completed or asks. */
  answer(): Answer {
    const latest = this.latest.map(({ name, parts }) => ({ name, parts }));
    const artifacts = this.streamed?.artifacts ?? latest;
    if (this.state === 'input-required' && this.id !== undefined) {
      const digests = this.latest.map(({ artifactId, parts }) =>
        digestOf(artifactId, spell(parts)),
      );
      const known = [...this.known, ...(this.streamed?.digests ?? digests)];
      const state: AgentHandle = { taskId: this.id, contextId: this.contextId, known };
      return { artifacts, question: { parts: this.said, state } };
    }
    // A whole task may still show the question, which is no answer.
    const said = this.closingWords;
    if (this.state === 'completed') {
      const hasNone = this.streamed?.isEmpty ?? latest.length === 0;
      return { artifacts: hasNone ? [{ parts: said }] : artifacts };
    }
    if (this.isRunning) throw new SkillFailure("the stream ended before the agent's task did");
    const detail = `the agent's task is ${this.state}`;
    if (this.state === 'rejected') throw new SkillRejection(detail, textOf(said));
    const failure = this.isFinal ? new SkillFailure(detail) : needsMoreInput(detail);
    throw failure.withCause(said.map(spelling).join('\n'));
  }

  private hear(said: Part[], isInWholeTask = false): void {
    if (this.onProgress && this.isRunning) {
      // A whole task repeats what was last said, even in the turn before.
      const before = isInWholeTask ? [this.said, this.answered?.parts ?? []] : [];
      if (before.every((parts) => spell(parts) !== spell(said))) this.onProgress(progressOf(said));
    }
    this.said = said;
  }

  /** Builds the artifacts that a poll would show, from a stream that is read only for its progress. */
  private gather(piece: AgentArtifact, append = false): void {
    this.onPreview?.(piece.parts);
    const known = this.latestById.get(piece.artifactId);
    this.latestById.set(piece.artifactId, known ?? piece);
    if (!known) this.latest.push(piece);
    else if (!append) Object.assign(known, piece);
    else for (const part of piece.parts) known.parts.push(part);
  }
}
