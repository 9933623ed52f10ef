import { Group, Stack, Table, Text } from '@mantine/core';
import type { ReactNode } from 'react';
import { useSearchParams } from 'react-router';
import { AccountLink, Aside, Became, Name, TextLink, Time } from '../components/text';
import {
  countOf,
  describeWritten,
  fileEntries,
  formatMoney,
  type Action,
  type ChangeView,
} from '../contract';
import { linkTo } from '../links';
import { ListPage } from '../lists/list-page';
import { useSession } from '../session/session';
import { SealsLink } from './seals';

const LABELS: Record<string, string> = {
  inForce: 'In force',
  inForceByPool: 'In force',
  limits: 'Override',
  beneath: 'Beneath it',
  planBeneath: 'Then',
  grant: 'Grants pool',
  until: 'Ends',
  plan: 'Plan',
  planUntil: 'Plan ends',
  suspended: 'Suspended',
  renewsOn: 'Renews on',
  retention: 'Retention',
  erased: 'Tasks erased',
  revoked: 'Credentials revoked',
  renamed: 'Rows renamed',
  credited: 'To credits',
  due: 'Off the bill',
  contextId: 'Context',
  groupBy: 'Grouped by',
  replacedBy: 'Replaced by',
  replacementUntil: 'That ends',
};
const TIMES = ['until', 'planUntil', 'replacementUntil', 'from', 'to'];
const AMOUNTS = ['amount', 'balance', 'voided', 'refunded', 'credited', 'due'];
// These record what was done, and have no state from before.
const DEEDS: Action[] = [
  'tasks.erase',
  'account.forget',
  'config.reload',
  'credits.add',
  'credits.void',
  'call.refund',
  'approval.approve',
  'approval.deny',
];
// The reason and the account have places of their own in the row.
const SHOWN_ELSEWHERE = ['reason', 'account'];

function describeInForce(written: string[]): string {
  return written.length > 0 ? describeWritten(written) : 'no access';
}

function describePools(pools: Record<string, string[]>): string {
  const each = Object.entries(pools).map(
    ([pool, written]) => `${describeInForce(written)} in ${pool}`,
  );
  return each.join('; ') || 'no access';
}

function Money({ amount }: { amount: string }) {
  return formatMoney(amount, useSession().gateway.unit);
}

function show(key: string, state: ChangeView['before']): ReactNode {
  const value = state?.[key];
  if (key === 'limits') return value ? describeWritten(value as string[]) : 'no override';
  if (key === 'beneath') return show('limits', (value ?? null) as ChangeView['before']);
  if (key === 'inForce') return describeInForce(value as string[]);
  if (key === 'inForceByPool') return describePools(value as Record<string, string[]>);
  const hasNoOverride = state === null || ('inForce' in state && !('limits' in state));
  if (value === undefined && hasNoOverride && key !== 'planBeneath') return '–';
  if (TIMES.includes(key)) return value ? <Time at={value as string} style="minute" /> : 'never';
  if (AMOUNTS.includes(key)) return <Money amount={value as string} />;
  if (key === 'grant' || key === 'suspended') return value ? 'yes' : 'no';
  if (value === null || value === undefined) return 'not assigned';
  return <Name whole>{[value].flat().map(String).join(', ')}</Name>;
}

function Line({ name, children }: { name: string; children: ReactNode }) {
  return (
    <Group gap="xs" wrap="nowrap" align="baseline">
      <Text size="xs" c="dimmed" w={76} flex="none">
        {LABELS[name] ?? name.charAt(0).toUpperCase() + name.slice(1)}
      </Text>
      <div className="wrapped">{children}</div>
    </Group>
  );
}

/** For a change, the fields that differ; for a read or one of DEEDS, what was recorded. */
function StateDiff({ change: { kind, action, before, after } }: { change: ChangeView }) {
  const isComparison = kind === 'write' && !DEEDS.includes(action);
  const comparable = (value: unknown) => JSON.stringify(value || null);
  const recorded = { ...before, ...after };
  // The limits in force come first. A change to a whole account records them for each pool.
  const inForce = ['inForceByPool', 'inForce'].filter((key) => key in recorded).slice(0, 1);
  const others = Object.keys(recorded).filter((key) => !key.startsWith('inForce'));
  const keys = [...inForce, ...others].filter((key) => {
    if (SHOWN_ELSEWHERE.includes(key) || (key === 'format' && after?.format === 'json'))
      return false;
    return !isComparison || comparable(before?.[key]) !== comparable(after?.[key]);
  });
  // A new override needs no "before" value, as the line of the limits in force shows what it
  // replaced.
  const isAdded = (key: string) => inForce.length > 0 && before?.[key] === undefined;
  if (keys.length === 0 && isComparison && after) return <Aside>Saved with the same values</Aside>;
  return (
    <Stack gap={2}>
      {keys.map((key) => (
        <Line key={key} name={key}>
          {isComparison && !isAdded(key) ? (
            <Became
              from={
                <Text span inherit c="dimmed">
                  {show(key, before)}
                </Text>
              }
              to={show(key, after)}
            />
          ) : (
            show(key, after)
          )}
        </Line>
      ))}
    </Stack>
  );
}

function FileDiff({ change }: { change: ChangeView }) {
  const more = Number(change.after?.more ?? 0);
  return (
    <Stack gap={2}>
      {fileEntries(change).map(({ name, from, to }) => (
        <div key={name} className="wrapped">
          <Text span size="xs" c="dimmed" mr="xs">
            <Name whole>{name}</Name>
          </Text>
          <Became
            from={
              <Text span inherit c="dimmed">
                {from}
              </Text>
            }
            to={to}
          />
        </div>
      ))}
      {more > 0 && <Aside>And {more} more</Aside>}
    </Stack>
  );
}

const ACTION_WORDS: Record<Action, string> = {
  'plan.override.set': "Set a plan's override",
  'plan.override.delete': "Removed a plan's override",
  'account.update': 'Changed an account',
  'account.override.set': "Set an account's override",
  'account.override.delete': "Removed an account's override",
  'tasks.erase': 'Erased tasks',
  'member.update': "Changed a member's suspension",
  'account.forget': 'Forgot an account or a member',
  'config.reload': 'Reloaded the configuration',
  'config.plan': 'Changed a plan in the file',
  'config.prices': 'Changed prices in the file',
  'config.rules': 'Changed rules in the file',
  'key.create': 'Made a key',
  'key.rotate': 'Rotated a key',
  'key.revoke': 'Revoked a key',
  'grant.revoke': 'Revoked a grant',
  'token.revoke': 'Revoked a token',
  'hold.place': 'Placed a legal hold',
  'hold.release': 'Released a legal hold',
  'seals.accept': 'Accepted the seals',
  'webhook.test': 'Sent a test event',
  'credits.add': 'Added credits',
  'credits.void': 'Voided credits',
  'call.refund': 'Refunded a call',
  'calls.read': 'Read a call',
  'approval.approve': 'Approved a request',
  'approval.deny': 'Denied a request',
  'approvals.read': 'Read a request for approval',
  'approvals.list': 'Listed requests for approval',
  'approvals.export': 'Exported requests for approval',
  'tasks.read': 'Read a task',
  'tasks.list': 'Listed tasks',
  'tasks.search': 'Searched tasks',
  'tasks.export': 'Exported tasks',
  'rules.try': 'Tried rules on tasks',
  'calls.list': 'Listed calls',
  'calls.export': 'Exported calls',
  'calls.follow': 'Began to follow calls',
  'usage.export': 'Exported usage',
  'accounts.export': 'Exported accounts',
  'changes.export': 'Exported changes',
  'grants.export': 'Exported the list of grants',
  'keys.export': 'Exported the list of keys',
  'session.start': 'Signed in',
  'session.end': 'Signed out',
  'changes.follow': 'Began to follow changes',
};
const ACTIONS = Object.entries(ACTION_WORDS).map(([value, label]) => ({ value, label }));

const KINDS = [
  { value: 'write', label: 'Changes only' },
  { value: 'read', label: 'Reads only' },
];

const COLUMNS = [
  { label: 'When and who', width: 218 },
  { label: 'What', width: '27%' },
  { label: 'Before and after, or what was asked for' },
];

function describeTarget(action: Action, target: string): string {
  if (/^(tasks\.erase|member\.|account\.forget)/.test(action)) return `Subject ${target}`;
  if (action === 'config.plan') return `Plan ${target}`;
  if (/^(key|grant|token)\./.test(action)) return target;
  if (action.startsWith('credits.')) return `Credits ${target}`;
  if (action === 'webhook.test') return `Webhook ${target}`;
  return action.startsWith('plan.') ? `Plan and pool ${target}` : `Pool ${target}`;
}

function Target({ action, target }: { action: Action; target: string }) {
  if (action.startsWith('approval')) {
    const ids = target.split(' ');
    if (ids.length > 1) return countOf(ids.length, 'request');
    return <TextLink to={linkTo.approval(target)}>Request {target}</TextLink>;
  }
  const isCall = action === 'call.refund' || action === 'calls.read';
  if (!isCall) return <Name>{describeTarget(action, target)}</Name>;
  return (
    <TextLink to={linkTo.call(target)}>
      <Name>{`Call ${target}`}</Name>
    </TextLink>
  );
}

function shortCredential(id: string): string {
  return id.startsWith('key_') ? id : `token ${id.slice(0, 6)}`;
}

function ShownTasks({ ids }: { ids: string[] }) {
  if (ids.length === 0) return null;
  return (
    <Line name="shown">
      {ids.length === 1 ? (
        <TextLink to={linkTo.task(ids[0]!)}>{ids[0]}</TextLink>
      ) : (
        countOf(ids.length, 'task')
      )}
    </Line>
  );
}

function ChangeRow({ change }: { change: ChangeView }) {
  const { kind, action, account, target, reason } = change;
  return (
    <Table.Tr style={{ verticalAlign: 'top' }}>
      <Table.Td>
        <Time at={change.at} />
        <Aside>
          <Name whole>{change.operator}</Name> ({change.role}) ·{' '}
          {change.role === 'gateway' ? (
            `version ${change.tokenId}`
          ) : (
            <span title={`Token ${change.tokenId}`}>{shortCredential(change.tokenId)}</span>
          )}
        </Aside>
      </Table.Td>
      <Table.Td>
        <Text size="sm" fw={kind === 'write' ? 600 : undefined}>
          {ACTION_WORDS[action]}
        </Text>
        <Aside>
          {account !== null && <AccountLink id={account} />}
          {target !== null && <Target action={action} target={target} />}
        </Aside>
      </Table.Td>
      <Table.Td>
        {change.after?.inFile ? <FileDiff change={change} /> : <StateDiff change={change} />}
        <ShownTasks ids={change.taskIds} />
        {reason && (
          <Line name="reason">
            <bdi>{reason}</bdi>
          </Line>
        )}
      </Table.Td>
    </Table.Tr>
  );
}

export function ChangesPage() {
  const [search] = useSearchParams();
  return (
    <ListPage
      route="listChanges"
      title="Changes"
      about="Who changed, read, searched or exported what, newest first."
      noun="records"
      actions={<SealsLink />}
      whenEmpty="Every change, and every read of calls or tasks, is recorded here."
      refreshMs={15_000}
      filters={[
        'period',
        { name: 'kind', label: 'Kind', choices: KINDS },
        { name: 'action', label: 'Action', choices: ACTIONS },
        { name: 'operatorContains', label: 'Operator', placeholder: 'Part of the name' },
        { name: 'operator', label: 'Exact operator', hidden: true },
        { name: 'account', label: 'Account' },
        { name: 'plan', label: 'Plan', width: 120 },
        { name: 'task', label: 'Task', width: search.get('task') ? 330 : 160 },
      ]}
      columns={COLUMNS}
      row={(change) => <ChangeRow change={change} />}
    />
  );
}
