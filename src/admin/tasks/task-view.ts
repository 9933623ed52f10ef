import { partsAsText } from '../../contract/tasks/files.js';
import type { Phrase } from '../../contract/tasks/phrase.js';
import type { A2aTask, TaskDetail, TaskSummary } from '../../contract/schemas/index.js';
import { fromStored } from '../../platform/database/stored-text.js';
import { stringifyJson } from '../../platform/json/json.js';
import { a2aTask, artifactIdOf, messagesOf, questionIdOf } from '../../tasks/a2a-view.js';
import { deliveredTurns, taskFromRow, type Task, type TaskRow } from '../../tasks/task.js';
import type { Part } from '../../wire/parts.js';
import { excerpt, firstMatch, repliesIn } from './task-text.js';

const PREVIEW_CHARACTERS = 200;

const asText = (parts: Part[]): string => partsAsText(parts, stringifyJson);

function replyOf({ turns, reason }: Task): string {
  const texts = turns.flatMap(repliesIn).map(asText);
  return (reason === undefined ? texts : [...texts, reason]).join('\n');
}

function turnsIn(task: Task): TaskDetail['turns'] {
  let made = 0;
  return task.turns.map(({ at = task.createdAt, artifacts, question }, index) => {
    const artifactIds = artifacts.map(() => artifactIdOf(task, made++));
    return {
      at: new Date(at).toISOString(),
      artifactIds,
      piecedIds: artifactIds.filter((_, place) => artifacts[place]!.isStreamedInPieces),
      questionId: question ? questionIdOf(task, index) : null,
    };
  });
}

/** The whole task, or null if it does not hold the phrase. */
export function taskDetail(row: TaskRow, phrase?: Phrase): TaskDetail | null {
  const task = taskFromRow(row);
  const match = phrase ? firstMatch(task, phrase) : null;
  if (phrase && match === null) return null;
  const undelivered = deliveredTurns(task).length < task.turns.length;
  const view = a2aTask(task);
  // The caller's view leaves an undelivered answer out. An operator must see all that is stored.
  if (undelivered) view.history = messagesOf(task, task.turns);
  return {
    id: task.id,
    createdAt: row.createdAt.toISOString(),
    updatedAt: row.updatedAt.toISOString(),
    account: fromStored(row.account),
    subject: fromStored(row.subject),
    skill: task.skillId,
    state: task.state,
    contextId: task.contextId,
    request: task.turns.map(({ message }) => asText(message.parts)).join('\n'),
    reply: replyOf(task),
    match,
    cause: task.turns.at(-1)?.cause ?? null,
    undelivered,
    turns: turnsIn(task),
    task: view as A2aTask,
  };
}

export function summarize(detail: TaskDetail): TaskSummary {
  const { task, turns, request, reply, cause, ...rest } = detail;
  const preview = (text: string): string => excerpt(text, 0, PREVIEW_CHARACTERS);
  return {
    ...rest,
    request: preview(request),
    reply: preview(reply),
    cause: cause && preview(cause),
  };
}
