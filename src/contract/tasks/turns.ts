// A stored task as the command line and the console show it.

import type { PartView, TaskDetail } from '../schemas/index.js';
import { withFormAsText } from './forms.js';

/** Joins neighbouring text parts, since a stream may split its text even inside a word. */
export function joinPieces(parts: PartView[]): PartView[] {
  const joined: PartView[] = [];
  for (const part of parts) {
    const last = joined.at(-1);
    if (last?.kind === 'text' && part.kind === 'text') last.text += part.text;
    else joined.push({ ...part });
  }
  return joined;
}

export const UNDELIVERED = 'The last answer was not delivered to the skill';

/** Why the task failed, or why its last answer was not delivered, as the caller was told. */
export function reasonOf({ undelivered, task: { status } }: TaskDetail): PartView[] {
  const parts = status.message?.parts ?? [];
  // After an undelivered answer, the status gives the reason and then repeats the question.
  if (undelivered) return parts.slice(0, 1);
  return status.state === 'failed' ? parts : [];
}

/** A task's turns, each with its message, artifacts and question, ready to show. */
export function turnsOf({ turns, task: { history = [], artifacts = [] } }: TaskDetail) {
  const sent = history.filter(({ role }) => role === 'user');
  const said = history.filter(({ role }) => role === 'agent');
  let shown = 0;
  return turns.map(({ at, artifactIds, piecedIds, questionId }, index) => ({
    at,
    message: sent[index]?.parts ?? [],
    metadata: sent[index]?.metadata,
    artifacts: artifacts.slice(shown, (shown += artifactIds.length)).map((artifact) => {
      const isPieced = piecedIds.includes(artifact.artifactId);
      return isPieced ? { ...artifact, parts: joinPieces(artifact.parts) } : artifact;
    }),
    question: said.find(({ messageId }) => messageId === questionId)?.parts.map(withFormAsText),
  }));
}
