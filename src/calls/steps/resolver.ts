import { Injectable } from '@nestjs/common';
import { coversSkill } from '../../identity/identity.js';
import { Ceiling } from '../../metering/limits/ceiling.js';
import { GatewayError } from '../../platform/errors.js';
import { TaskStore } from '../../tasks/task-store.js';
import type { Task } from '../../tasks/task.js';
import { capabilitiesOf } from '../../upstreams/protocols.js';
import { Upstreams } from '../../upstreams/upstreams.js';
import type { Caller, RunCommand, Target } from '../call.js';
import { notCovered } from '../refusals.js';
import { normalName } from '../retry-key.js';
import { checkAddress, mayHaveAnswer, notWaiting } from './turns.js';

/** Why a message can start no call. It may still be the retry of an earlier one. */
export interface Unresolved {
  error: GatewayError;
  task?: Task;
}

export type Resolved = (Target | Unresolved) & {
  /**
   * An ended task that the message names, and whose content is not kept. Without its turns, only
   * the ledger can tell whether the message is a retry.
   */
  blankTask?: Task;
};

/** Finds the skill that a message is for, and the task that it answers. */
@Injectable()
export class Resolver {
  constructor(
    private readonly upstreams: Upstreams,
    private readonly tasks: TaskStore,
    private readonly ceiling: Ceiling,
  ) {}

  skillNamed(
    { snapshot }: Caller,
    command: Pick<RunCommand, 'reachesMcpOnly' | 'skillId'>,
  ): Target | Unresolved {
    const { reachesMcpOnly, skillId = snapshot.defaultSkill } = command;
    if (skillId === undefined) {
      const detail = 'message.metadata.skillId is required, as there is no default skill';
      return { error: new GatewayError('invalidParams', detail) };
    }
    const skills = this.upstreams.skillsOf(snapshot);
    const skill = skills.get(skillId) ?? skills.get(normalName(skillId));
    if (skill && (reachesMcpOnly || !capabilitiesOf(skill.config).isMcpOnly)) return { skill };
    return { error: new GatewayError('skillNotFound', JSON.stringify(skillId.slice(0, 128))) };
  }

  /**
   * No quota limits a message that starts no call. So a message counts against the ceiling on
   * unmetered requests if a large task must be read for it, or if it cannot answer its task.
   */
  async taskNamed(caller: Caller, command: RunCommand, taskId: string): Promise<Resolved> {
    const { identity, snapshot } = caller;
    let counted: Promise<void> | undefined;
    const count = () =>
      (counted ??= this.ceiling.count(identity.account, snapshot.limits.unmeteredPerSecond));

    const task = await this.tasks.findConversation(caller, taskId, count);
    if (task && (task.state === 'input-required' || mayHaveAnswer(caller, task, command))) {
      checkAddress(task, command);
      return { ...this.skillNamed(caller, { ...command, skillId: task.skillId }), task };
    }
    if (command.ignoresStaleTaskId && task?.state !== 'working') {
      caller.memory.dropContent();
      const blankTask = task?.isBlank || task?.isAwaited ? task : undefined;
      return { ...this.skillNamed(caller, command), blankTask };
    }

    await count();
    if (task) return { error: notWaiting(task), task };
    const other = await this.tasks.findState(caller, taskId);
    if (!other) throw new GatewayError('taskNotFound');
    throw coversSkill(identity, other.skillId)
      ? notWaiting(other)
      : notCovered(caller, other.skillId);
  }
}
