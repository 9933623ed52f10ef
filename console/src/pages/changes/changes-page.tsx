import { Table, Text } from '@mantine/core';
import { linkTo } from '../../api/links';
import { useLive } from '../../api/queries';
import type { Action, ChangeView } from '../../api/shared';
import { ExportMenu, listExports } from '../../components/export-menu';
import { Page } from '../../components/layout';
import { PagedList } from '../../components/paged-list';
import { AccountLink, Aside, Name, TextLink, Time } from '../../components/text';
import { ChoiceFilter, FilterBar, TextFilter } from '../../filters/fields';
import { PeriodFilter } from '../../filters/period-filter';
import { useFilters } from '../../filters/use-filters';
import { countOf } from '../../format/numbers';
import { Line, StateDiff } from './state-diff';

const ACTION_WORDS: Record<Action, string> = {
  'plan.override.set': "Set a plan's override",
  'plan.override.delete': "Removed a plan's override",
  'account.update': 'Changed an account',
  'account.override.set': "Set an account's override",
  'account.override.delete': "Removed an account's override",
  'tasks.erase': 'Erased tasks',
  'tasks.read': 'Read a task',
  'tasks.list': 'Listed tasks',
  'tasks.search': 'Searched tasks',
  'tasks.export': 'Exported tasks',
  'calls.list': 'Listed calls',
  'calls.export': 'Exported calls',
  'usage.export': 'Exported usage',
  'accounts.export': 'Exported accounts',
  'changes.export': 'Exported changes',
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
  if (action === 'tasks.erase') return `Subject ${target}`;
  return action.startsWith('plan.') ? `Plan and pool ${target}` : `Pool ${target}`;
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
          <span title={`Token ${change.tokenId}`}>token {change.tokenId.slice(0, 6)}</span>
        </Aside>
      </Table.Td>
      <Table.Td>
        <Text size="sm" fw={kind === 'write' ? 600 : undefined}>
          {ACTION_WORDS[action]}
        </Text>
        <Aside>
          {account !== null && <AccountLink id={account} />}
          {target !== null && <Name>{describeTarget(action, target)}</Name>}
        </Aside>
      </Table.Td>
      <Table.Td>
        <StateDiff change={change} />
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
  const filters = useFilters(['kind', 'action', 'operator', 'account', 'task', 'from', 'to']);
  const { values, cursor } = filters;
  const query = useLive('listChanges', { query: { ...values, cursor } }, 15_000);
  return (
    <Page
      title="Changes"
      about="Who changed, read, searched or exported what, newest first."
      actions={<ExportMenu exports={listExports('listChanges', 'changes', values)} />}
    >
      <FilterBar filters={filters}>
        <PeriodFilter filters={filters} />
        <ChoiceFilter filters={filters} name="kind" label="Kind" choices={KINDS} />
        <ChoiceFilter filters={filters} name="action" label="Action" choices={ACTIONS} />
        <TextFilter filters={filters} name="operator" label="Operator" placeholder="Exact name" />
        <TextFilter filters={filters} name="account" label="Account" />
        {values.task && <TextFilter filters={filters} name="task" label="Task" w={330} />}
      </FilterBar>
      <PagedList
        query={query}
        filters={filters}
        noun="records"
        whenEmpty="Every change, and every read of calls or tasks, is recorded here."
        columns={COLUMNS}
        row={(change) => <ChangeRow key={change.id} change={change} />}
      />
    </Page>
  );
}
