import { Table, Text } from '@mantine/core';
import { useSearchParams } from 'react-router';
import { AccountLink, Aside, Name, TextLink, Time } from '../../components/text';
import { countOf, type Action, type ChangeView } from '../../contract';
import { linkTo } from '../../links';
import { ListPage } from '../../lists/list-page';
import { FileDiff, Line, StateDiff } from './diffs';
import { SealsLink } from './seals';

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
