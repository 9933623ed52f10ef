import { Button, Table } from '@mantine/core';
import { useState } from 'react';
import { api } from '../api/client';
import { useRecorded } from '../api/queries';
import { ExportMenu, listExports, type Export } from '../lists/export-menu';
import {
  ChoiceFilter,
  FilterBar,
  TextFilter,
  useFilters,
  type Filters,
} from '../lists/filters';
import { Page } from '../components/layout';
import { PagedList, RefreshButton } from '../lists/paged-list';
import { PeriodFilter } from '../lists/period-filter';
import { RetentionNotice } from '../lists/retention-notice';
import { FigureCell, figures, LinkRow, type Column } from '../components/table';
import { AccountLink, Aside, Name, Status, TextLink, Time } from '../components/text';
import {
  countOf,
  formatDuration,
  formatLatency,
  formatMoney,
  OUTCOMES,
  PROTOCOLS,
  type CallsQuery,
  type CallView,
} from '../contract';
import { linkTo } from '../links';
import { FAILED, OUTCOME_LOOKS, REFUSED } from '../outcomes';
import { useSession } from '../session/session';

const CALL_COLUMNS: Column[] = [
  { label: 'Time and protocol', width: 218 },
  { label: 'Account' },
  { label: 'Skill, plan and pool' },
  { label: 'Outcome and cost', width: 156 },
  figures('Duration', 88),
  { label: 'Task', width: 140 },
];

function TaskCell({ call }: { call: CallView }) {
  const { now, retention } = useSession().gateway;
  if (call.taskId === null) return <Aside>Not run</Aside>;
  if (call.taskStored) return <TextLink to={linkTo.task(call.taskId)}>Open task</TextLink>;
  if (call.outcome === 'running') return <Aside>Not finished</Aside>;
  const isOld = Date.parse(now) - Date.parse(call.at) > retention.tasksMs;
  return (
    <>
      <TextLink to={linkTo.changes({ task: call.taskId })}>Who read it</TextLink>
      <Aside>{isOld ? 'Expired' : 'Erased or expired'}</Aside>
    </>
  );
}

function Charge({ call: { cost, costEstimated, quantities } }: { call: CallView }) {
  const { unit } = useSession().gateway;
  if (cost === '0' && !costEstimated && !quantities) return 'Billable';
  const figures = Object.entries(quantities ?? {}).map(([path, figure]) => `${path}: ${figure}`);
  if (costEstimated) figures.push('Its reply left out figures, which were estimated');
  return (
    <span title={figures.join('\n')}>
      {formatMoney(cost, unit)}
      {costEstimated && ', estimated'}
    </span>
  );
}

function CallRow({ call }: { call: CallView }) {
  const { account, subject, client, taskId, count } = call;
  const via = client ?? (call.credential?.startsWith('key_') && call.credential);
  const caller = [subject !== account && subject, via && `via ${via}`].filter(Boolean);
  return (
    <LinkRow to={taskId && call.taskStored ? linkTo.task(taskId) : undefined}>
      <Table.Td>
        <Time at={call.at} />
        <Aside>{call.protocol}</Aside>
      </Table.Td>
      <Table.Td>
        <AccountLink id={account} />
        <Aside>
          <Name>{caller.join(' ')}</Name>
        </Aside>
      </Table.Td>
      <Table.Td>
        <Name>{call.skill}</Name>
        <Aside>
          <Name>{`${call.plan ?? 'no plan'} · ${call.pool}`}</Name>
        </Aside>
      </Table.Td>
      <Table.Td>
        <Status {...OUTCOME_LOOKS[call.outcome]} />
        <Aside>
          {call.billable && <Charge call={call} />}
          {count > 1 && countOf(count, 'attempt')}
        </Aside>
      </Table.Td>
      <FigureCell>{formatLatency(call.durationMs)}</FigureCell>
      <Table.Td>
        <TaskCell call={call} />
      </Table.Td>
    </LinkRow>
  );
}

const RARER_FILTERS = ['subject', 'client', 'credential', 'plan', 'pool', 'protocol'] as const;

const OUTCOME_CHOICES = [
  { value: REFUSED, label: 'Any refusal' },
  { value: FAILED, label: 'Any failure' },
  ...OUTCOMES.map((value) => ({ value, label: OUTCOME_LOOKS[value].label })),
];

const BILLING_CHOICES = [
  { value: 'true', label: 'Any billable' },
  { value: 'false', label: 'Not billable' },
];

function CallFilters({ filters }: { filters: Filters }) {
  const { skills, plans, pools } = useSession().gateway;
  const [wantsMore, setWantsMore] = useState(false);
  if (!wantsMore && RARER_FILTERS.some((name) => filters.values[name])) setWantsMore(true);
  const skillIds = skills.map(({ id }) => id);
  return (
    <FilterBar filters={filters}>
      <PeriodFilter filters={filters} />
      <TextFilter filters={filters} name="account" label="Account" />
      <ChoiceFilter filters={filters} name="skill" label="Skill" choices={skillIds} />
      <ChoiceFilter filters={filters} name="outcome" label="Outcome" choices={OUTCOME_CHOICES} />
      <ChoiceFilter filters={filters} name="billable" label="Billing" choices={BILLING_CHOICES} />
      {wantsMore ? (
        <>
          <TextFilter filters={filters} name="subject" label="Subject" />
          <TextFilter filters={filters} name="client" label="Client" />
          <TextFilter filters={filters} name="credential" label="Key id or jti" />
          <ChoiceFilter filters={filters} name="plan" label="Plan" choices={plans} />
          <ChoiceFilter filters={filters} name="pool" label="Pool" choices={pools} />
          <ChoiceFilter filters={filters} name="protocol" label="Protocol" choices={PROTOCOLS} />
        </>
      ) : (
        <Button variant="subtle" px="xs" onClick={() => setWantsMore(true)}>
          More filters
        </Button>
      )}
    </FilterBar>
  );
}

function totalsExport({ values }: Filters): Export {
  return {
    label: 'Totals per account as CSV',
    route: 'getUsage',
    name: 'usage',
    // Without a start the report covers one day, where the list covers all time.
    query: { from: '1970-01-01', ...values, groupBy: 'account', sort: 'billable', format: 'csv' },
  };
}

export function CallsPage() {
  const { retention } = useSession().gateway;
  const filters = useFilters([
    'from',
    'to',
    'account',
    'skill',
    'outcome',
    'billable',
    ...RARER_FILTERS,
  ]);
  const wanted = { ...filters.values, cursor: filters.cursor } as CallsQuery;
  const query = useRecorded(['calls', wanted], (signal) =>
    api.call('listCalls', { query: wanted, signal }),
  );
  const exports = [...listExports('listCalls', 'calls', filters.values), totalsExport(filters)];
  return (
    <Page
      title="Calls"
      about="Every attempt to run a skill, refused or not, newest first. Your reads are recorded."
      actions={
        <>
          <RefreshButton query={query} />
          <ExportMenu exports={exports} />
        </>
      }
    >
      <CallFilters filters={filters} />
      <RetentionNotice period={filters.values} kept="calls" />
      <PagedList
        query={query}
        filters={filters}
        noun="calls"
        whenEmpty={`The ledger keeps each call for ${formatDuration(retention.callsMs)}.`}
        columns={CALL_COLUMNS}
        row={(call) => <CallRow key={call.id} call={call} />}
      />
    </Page>
  );
}
