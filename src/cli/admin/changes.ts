import { refundParts } from '../../contract/phrases/credits.js';
import type { Action, ChangeView } from '../../contract/schemas/index.js';
import { fold } from '../../contract/tasks/phrase.js';
import { countOf, formatMoney } from '../../contract/wording.js';
import { table } from '../table.js';
import { print } from '../terminal.js';
import { standalone } from './toolkit/command.js';
import { followableList, passesFilter } from './toolkit/follow.js';
import { endPhrase, timeColumn, zonedTime } from './toolkit/times.js';
import { concernsPlan, fileEntries } from '../../contract/phrases/leaving.js';

const heldIn = ({ account, target }: ChangeView): string =>
  target ? `${account}, subject ${target}` : `${account}`;

type State = ChangeView['before'];

const until = (end: unknown): string => (typeof end === 'string' ? ` until ${endPhrase(end)}` : '');

function overrideOf(state: State): string {
  const inForce = state?.inForce as string[] | undefined;
  const own = state?.limits as string[] | undefined;
  // Records from 0.1.0 have only the override.
  const limits = (inForce ?? own)?.join(', ') ?? 'no override';
  return (limits || 'no access') + (state?.grant ? ' (granted)' : '') + until(state?.until);
}

function limitsByPool(state: State): string {
  const pools = Object.entries((state?.inForceByPool ?? {}) as Record<string, string[]>);
  return pools.map(([pool, limits]) => `${pool} ${limits.join(' ')}`).join(', ') || 'no access';
}

function overrideChange({ account, target, before, after }: ChangeView): string {
  const place = account === null ? `plan ${target}` : `${account}, pool ${target}`;
  return `${place}: ${overrideOf(before)} → ${overrideOf(after)}`;
}

const beneath = (state: State): string =>
  typeof state?.planBeneath === 'string' ? `, then ${state.planBeneath}` : '';

function accountChange({ account, before, after }: ChangeView): string {
  const aspects = (state: State): string[] => [
    typeof state?.plan === 'string'
      ? state.plan + until(state.planUntil) + beneath(state)
      : 'no assigned plan',
    limitsByPool(state),
    state?.suspended ? 'suspended' : 'not suspended',
    `month from day ${Number(state?.renewsOn ?? 1)}`,
    `retention ${typeof state?.retention === 'string' ? state.retention : 'by the file'}`,
  ];
  const [was, now] = [aspects(before), aspects(after)];
  const changed = was.flatMap((text, index) =>
    text === now[index] ? [] : `${text} → ${now[index]}`,
  );
  return `${account}: ${changed.join('; ') || 'no change'}`;
}

function erasure({ account, target, after }: ChangeView): string {
  const whose = target === null ? account : `${account}, subject ${target}`;
  const erased = after?.erased;
  return `${whose}: ${typeof erased === 'number' ? `erased ${countOf(erased, 'task')}` : 'unfinished'}`;
}

function reloading({ after }: ChangeView): string {
  if (after === null) return 'unfinished';
  const outcomes = ['reloaded', 'refused', 'silent'].filter((outcome) => after[outcome]);
  const counts = outcomes.map((outcome) => `${Number(after[outcome])} ${outcome}`);
  return `${counts.join(', ')}; in force: ${(after.versions as string[]).join(', ')}`;
}

function signingIn({ after, tokenId }: ChangeView): string {
  return `${tokenId}: ${String(after?.subject)} at ${String(after?.issuer)}${until(after?.until)}`;
}

function readDetails({ action, after, taskIds }: ChangeView): string {
  const filters = Object.entries(after ?? {})
    .filter(([name]) => name !== 'format' && name !== 'sort')
    .map(([name, value]) => {
      const isTime = name === 'from' || name === 'to';
      return `${name} ${isTime ? zonedTime(String(value)) : String(value)}`;
    });
  const shown = taskIds.length === 1 ? `task ${taskIds[0]}` : countOf(taskIds.length, 'task');
  const parts = action.startsWith('tasks.') ? [`saw ${shown}`, ...filters] : filters;
  return parts.join(', ') || 'no filter';
}

function keyCreation({ account, target, after }: ChangeView): string {
  const terms = ['name', 'plan', 'role', 'skills'].flatMap((term) =>
    after?.[term] ? `${term} ${[after[term]].flat().map(String).join(',')}` : [],
  );
  return `${account}: ${[target, ...terms].join(', ')}${until(after?.until)}`;
}

function keyRotation({ account, target, after }: ChangeView): string {
  return `${account}: ${target} → ${String(after?.replacedBy)}; both work${until(after?.until)}`;
}

const money = (amount: unknown): string => formatMoney(String(amount));

function creditChange({ action, account, target, after }: ChangeView): string {
  const done =
    action === 'credits.add'
      ? `added ${money(after?.amount)}${until(after?.until)}`
      : `voided ${money(after?.voided)}`;
  return `${account}: ${done} (${target}); balance ${money(after?.balance)}`;
}

function refunding({ account, target, after }: ChangeView): string {
  const parts = refundParts({ credited: String(after?.credited), due: String(after?.due) });
  return `${account}, call ${target}: ${parts.join('; ')}`;
}

function decision({ account, target, after }: ChangeView): string {
  return `${account}: request ${target} for ${String(after?.skill)}`;
}

function fileChange(change: ChangeView): string {
  const { target, after } = change;
  const entries = fileEntries(change).map(({ name, from, to }) => {
    return `${target === null ? name : `plan ${target}/${name}`}: ${from} → ${to}`;
  });
  return [...entries, ...(after?.more ? [`and ${Number(after.more)} more`] : [])].join('; ');
}

function memberChange({ account, target, before, after }: ChangeView): string {
  const state = (of: State) => (of?.suspended ? 'suspended' : 'not suspended');
  return `${account}, subject ${target}: ${state(before)} → ${state(after)}`;
}

const DESCRIBE: Partial<Record<Action, (change: ChangeView) => string>> = {
  'plan.override.set': overrideChange,
  'plan.override.delete': overrideChange,
  'account.override.set': overrideChange,
  'account.override.delete': overrideChange,
  'account.update': accountChange,
  'credits.add': creditChange,
  'credits.void': creditChange,
  'call.refund': refunding,
  'calls.read': ({ account, target }) => `${account}, call ${target}`,
  'tasks.erase': erasure,
  'account.forget': erasure,
  'member.update': memberChange,
  'config.reload': reloading,
  'config.plan': fileChange,
  'config.prices': fileChange,
  'config.rules': fileChange,
  'key.create': keyCreation,
  'key.rotate': keyRotation,
  'key.revoke': ({ account, target }) => `${account}: ${target}`,
  'grant.revoke': ({ account, target }) => `${account}: ${target}`,
  'token.revoke': ({ target }) => `jti ${target}`,
  'session.start': signingIn,
  'session.end': ({ tokenId }) => tokenId,
  'approvals.read': ({ account, target }) => `${account}: request ${target}`,
  'approval.approve': decision,
  'approval.deny': decision,
  'hold.place': heldIn,
  'hold.release': heldIn,
  'seals.accept': ({ after }) => `up to seal ${Number(after?.seal)}`,
  'webhook.test': ({ target }) => `webhook ${target}`,
};

function details(change: ChangeView): string {
  const description = (DESCRIBE[change.action] ?? readDetails)(change);
  return change.reason ? `${description}. Reason: ${change.reason}` : description;
}

function changesTable(changes: ChangeView[]): string[] {
  return table(changes, [
    timeColumn(),
    { title: 'OPERATOR', cell: ({ operator }) => operator },
    { title: 'ACTION', cell: ({ action }) => action },
    { title: 'DETAILS', cell: details },
  ]);
}

const changes = followableList({
  usage: 'changes',
  summary: 'Show who changed, read or exported what.',
  examples: [
    'ostiary changes --kind write --account acme',
    'ostiary changes --task 01a2b3c4-d5e6-7f80-9a1b-2c3d4e5f6a7b',
    'ostiary changes --operator on-call --during last-week --format csv > changes.csv',
    'ostiary changes --follow --from now --json',
  ],
  route: 'listChanges',
  flags: {
    kind: ['--kind <kind>', 'only changes, or only reads'],
    operator: ['--operator <name>', 'only by this operator'],
    operatorContains: ['--operator-contains <text>', 'only by operators whose name has this in it'],
    account: ['--account <id>', 'only those that name this account'],
    plan: ['--plan <name>', 'only changes to this plan, and assignments of it'],
    task: ['--task <id>', 'only the reads, searches and exports that showed this task'],
    action: ['--action <actions>', 'what was done'],
  },
  noun: 'records',
  show: ({ items }) => print(changesTable(items)),
  feed: {
    route: 'feedChanges',
    tableOf: changesTable,
    isWanted: (change, { task, plan, operatorContains = '', ...filter }) =>
      passesFilter(change, filter) &&
      (plan === undefined || concernsPlan(change, String(plan))) &&
      fold(change.operator).includes(fold(String(operatorContains))) &&
      (task === undefined || change.taskIds.includes(String(task).toLowerCase())),
  },
});

export const addChangesCommand = standalone(changes);
