// Runs rules over the stored tasks, to show what they would have caught. Each rule is tried by itself.

import { Injectable } from '@nestjs/common';
import { Catalog } from '../../catalog/catalog.js';
import type { SkillConfig } from '../../catalog/file/skill-schema.js';
import type { Rule } from '../../catalog/rules/rule-schema.js';
import { checkedRules, plainRules } from '../../catalog/rules/rules-text.js';
import { invalidField } from '../../contract/problem.js';
import type {
  Parsed,
  RulesTrial,
  TaskSummary,
  TrialProgress,
  TriedRule,
} from '../../contract/schemas/index.js';
import { UserError } from '../../platform/errors.js';
import { inTurns, NO_ACCOUNT } from '../../platform/memory/thread-turns.js';
import { masksOf } from '../../rules/masks/masks.js';
import { maskSent } from '../../rules/masks/parts.js';
import { maskResult } from '../../rules/masks/reply.js';
import { MaskTooSlow, Pacer, type Work } from '../../rules/masks/work.js';
import { rulesTaking } from '../../rules/matching.js';
import { parseTurns, type Turn } from '../../tasks/task.js';
import { TaskReader, type StoredTask } from '../tasks/task-reader.js';
import { summarize } from '../tasks/task-view.js';

const SOURCE = 'The text';
const MAX_ACCOUNTS = 100;
const MAX_EXAMPLES = 10;
const PROGRESS_EVERY_MS = 200;

type Listed = Pick<StoredTask, 'id' | 'account'>;
/** Records the names of the rules that were tried, and the tasks that the result names. */
type Recorder = (names: string[], tasks: Listed[]) => Promise<unknown>;

interface Tally {
  matches: number;
  listed: Listed[];
  byAccount: Map<string, number>;
}

const isTriable = ({ when }: Rule): boolean => !when?.reads('caller', 'claims');

/** The rules in an operator's text, or else its mistakes. */
export function readRules(yaml: string): { rules: Rule[]; problems: string[] } {
  try {
    return { rules: checkedRules(plainRules(yaml, SOURCE), SOURCE), problems: [] };
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    const [first = '', ...listed] = error.message.split('\n');
    return { rules: [], problems: listed.length > 0 ? listed.map((line) => line.trim()) : [first] };
  }
}

/** Whether a rule's masks match anything in a turn. `reason` is why the turn failed, if it did. */
function* wouldMask(rule: Rule, turn: Turn, reason: string, skill: SkillConfig): Work<boolean> {
  const masks = masksOf(rule.mask ?? [])!;
  if (rule.in !== 'reply') yield* maskSent(masks, turn.message);
  if (rule.in === 'request' || masks.matched.size > 0) return masks.matched.size > 0;
  yield* maskResult(masks, { outcome: 'completed', ...turn }, skill);
  if (reason) yield* maskResult(masks, { outcome: 'failed', reason, ...turn }, skill);
  return masks.matched.size > 0;
}

/** The rules that would have caught any turn of a task. */
async function rulesCatching(rules: Rule[], task: StoredTask, skill: SkillConfig) {
  const catching = new Set<Rule>();
  const turns = task.body === null ? [] : parseTurns(task.body);
  // Where no rule reads content, none has been loaded.
  if (turns.length === 0)
    return rulesTaking(rules, { caller: task, skill, message: { parts: [] } });
  for (const [at, turn] of turns.entries()) {
    const request = turns[at - 1]?.question?.elicitation && turns[0]!.message;
    const reason = (at === turns.length - 1 && task.reason) || '';
    const input = { caller: task, skill, message: turn.message, request };
    for (const rule of await rulesTaking(rules, input)) {
      try {
        const catches =
          !rule.mask || new Pacer(NO_ACCOUNT).run(wouldMask(rule, turn, reason, skill));
        if (typeof catches === 'boolean' ? catches : await catches) catching.add(rule);
      } catch (error) {
        if (!(error instanceof MaskTooSlow)) throw error;
        // A mask that is too slow would have failed the call, so it counts as a match.
        catching.add(rule);
      }
    }
  }
  return catching;
}

@Injectable()
export class RuleTrial {
  constructor(
    private readonly catalog: Catalog,
    private readonly reader: TaskReader,
  ) {}

  /** Checks the rules, and returns the work: it yields its progress and returns the result. */
  start(request: Parsed<'tryRules', 'body'>, signal: AbortSignal, record: Recorder) {
    const { rules, problems } = readRules(request.yaml);
    if (problems.length > 0) throw invalidField('yaml', problems.join('; '));
    return this.run(rules, request, signal, record);
  }

  private async *run(
    all: Rule[],
    request: Parsed<'tryRules', 'body'>,
    signal: AbortSignal,
    record: Recorder,
  ): AsyncGenerator<TrialProgress, RulesTrial> {
    const { skills } = this.catalog.current;
    const rules = all.filter(isTriable);
    const tallies = new Map<Rule, Tally>(
      rules.map((rule) => [rule, { matches: 0, listed: [], byAccount: new Map() }]),
    );
    const needs = {
      content: rules.some(({ when, mask }) => mask ?? when?.readsContent),
      ledger: rules.some(
        ({ when }) => when?.reads('caller', 'plan') || when?.reads('caller', 'client'),
      ),
    };
    let [tasks, skipped, toldAt] = [0, 0, -Infinity];
    for await (const batch of this.reader.everyTask(request, needs, signal)) {
      for await (const task of inTurns(NO_ACCOUNT, batch)) {
        signal.throwIfAborted();
        const skill = skills.get(task.skill);
        if (skill) tasks++;
        else skipped++;
        for (const rule of skill ? await rulesCatching(rules, task, skill) : []) {
          const tally = tallies.get(rule)!;
          const { id, account } = task;
          if (++tally.matches <= request.limit) tally.listed.push({ id, account });
          tally.byAccount.set(account, (tally.byAccount.get(account) ?? 0) + 1);
        }
      }
      const reached = batch.at(-1)?.id;
      if (reached === undefined || performance.now() - toldAt < PROGRESS_EVERY_MS) continue;
      yield { tasks, fraction: (await this.reader.progress(request, reached)).fraction };
      toldAt = performance.now();
    }
    const listed = [...tallies.values()].flatMap((tally) => tally.listed);
    const distinct = new Map(listed.map((task) => [task.id, task]));
    await record(
      all.map(({ name }) => name),
      [...distinct.values()],
    );
    const tried: TriedRule[] = [];
    for (const rule of all) tried.push(await this.resultOf(rule, tallies.get(rule)));
    return { tasks, skipped, rules: tried };
  }

  private async resultOf({ name, then }: Rule, tally?: Tally): Promise<TriedRule> {
    const { listed = [], byAccount = [] } = tally ?? {};
    const taskIds = listed.map(({ id }) => id);
    const accounts = [...byAccount].map(([account, matches]) => ({ account, matches }));
    const examples: TaskSummary[] = [];
    // One at a time, because a task may be large.
    for (const id of taskIds.slice(0, MAX_EXAMPLES)) {
      const task = await this.reader.one(id);
      if (task) examples.push(summarize(task));
    }
    return {
      name,
      action: then ?? 'mask',
      triable: tally !== undefined,
      matches: tally?.matches ?? null,
      taskIds,
      accountCount: accounts.length,
      accounts: accounts.sort((one, other) => other.matches - one.matches).slice(0, MAX_ACCOUNTS),
      examples,
    };
  }
}
