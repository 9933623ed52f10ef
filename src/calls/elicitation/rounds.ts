// The rounds of an elicitation are turns of one task, which is counted and charged as one call.
// Each round sends the server the task's first message again, so an answer cannot change the request.

import { GatewayError } from '../../platform/errors.js';
import { holdsMask } from '../../rules/masks/parts.js';
import { questionOf, type Task } from '../../tasks/task.js';
import type { Elicitation, OnBehalf, SkillRequest } from '../../upstreams/skill.js';
import { formProblem, responseOf } from '../../wire/mcp/elicitation.js';
import type { Part } from '../../wire/parts.js';
import type { Caller, RunCommand, Target } from '../call.js';
import { retryKey } from '../retry-key.js';

export const isElicitation = (task?: Task): boolean =>
  task !== undefined && questionOf(task)?.elicitation !== undefined;

/** The most that a call may cost. A later round may cost what its task has left of `max`. */
export function holdFor({ skill, task }: Target): number | undefined {
  const { cost } = skill.config;
  if (!cost || !isElicitation(task)) return cost?.max;
  const hasQuantities = [...cost.per].length > 0;
  return hasQuantities ? Math.max(0, cost.max - Number(task?.cost ?? 0)) : 0;
}

/** How the running turn of a task may ask its caller, and the answer that it brings, if any. */
export function elicitationOf(
  working: Task,
  { elicitation }: Caller,
  ask: Elicitation['ask'],
): Elicitation {
  const { turns } = working;
  const question = questionOf(working);
  const response = question?.elicitation && responseOf(turns.at(-1)!.message);
  const answer = response && { state: question.state ?? {}, response };
  return { modes: [], ...elicitation, answer, asked: turns.length - 1, ask };
}

/** The last round of a canceled task, which declines its question. */
export function declineOf(caller: OnBehalf, task: Task): SkillRequest {
  const { state = {}, elicitation } = questionOf(task)!;
  const answer = { state, response: { action: 'decline' as const }, isFinal: true };
  return {
    ...caller,
    contextId: task.contextId,
    message: task.turns[0]!.message,
    elicitation: { modes: [elicitation?.params.mode ?? 'form'], answer },
  };
}

/** Why a message cannot answer its task's elicitation, if it cannot. */
export function answerProblem({ identity }: Caller, task: Task, command: RunCommand) {
  const invalid = (detail: string) => new GatewayError('invalidParams', detail);
  const { elicitation } = questionOf(task) ?? {};
  const { answers } = command;
  if (answers) {
    const keyOf = (parts: Part[]) => retryKey(identity, '', { message: { messageId: '', parts } });
    if (answers.questionId !== elicitation?.id) return invalid('that question is not waiting');
    const { parts } = task.turns[0]!.message;
    // A request that was masked cannot be compared. The server gets the stored one in any case.
    const isSame = !answers.request || keyOf(answers.request) === keyOf(parts) || holdsMask(parts);
    return isSame ? undefined : invalid('the request is not the one that was asked about');
  }
  const response = responseOf(command.message);
  if (!response) return invalid('message.parts: expected one data part, with the filled form');
  if (response.action !== 'accept' || elicitation?.params.mode === 'url') return undefined;
  const problem = formProblem(elicitation?.params.requestedSchema ?? {}, response.content ?? {});
  return problem === undefined ? undefined : invalid(problem);
}
