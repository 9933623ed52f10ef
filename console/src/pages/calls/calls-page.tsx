import { Button } from '@mantine/core';
import { useState } from 'react';
import { api } from '../../api/client';
import type { Export } from '../../api/download';
import { useRecorded } from '../../api/queries';
import { OUTCOMES, PROTOCOLS } from '../../api/shared';
import { ExportMenu, listExports } from '../../components/export-menu';
import { Page } from '../../components/layout';
import { PagedList, RefreshButton } from '../../components/paged-list';
import { ChoiceFilter, FilterBar, TextFilter } from '../../filters/fields';
import { PeriodFilter } from '../../filters/period-filter';
import { useFilters, type Filters } from '../../filters/use-filters';
import { BILLABLE, FAILED, OUTCOME_LOOKS, REFUSED } from '../../format/outcomes';
import { formatSpan } from '../../format/time';
import { useSession } from '../../session/session';
import { CALL_COLUMNS, CallRow } from './call-row';

const RARER_FILTERS = ['subject', 'client', 'plan', 'pool', 'protocol'] as const;

const OUTCOME_CHOICES = [
  { value: BILLABLE, label: 'Any billable' },
  { value: REFUSED, label: 'Any refusal' },
  { value: FAILED, label: 'Any failure' },
  ...OUTCOMES.map((value) => ({ value, label: OUTCOME_LOOKS[value].label })),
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
      {wantsMore ? (
        <>
          <TextFilter filters={filters} name="subject" label="Subject" />
          <TextFilter filters={filters} name="client" label="Client" />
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
    fileName: 'usage.csv',
    // Without a start the report covers one day, where the list covers all time.
    query: { from: '1970-01-01', ...values, groupBy: 'account', sort: 'billable', format: 'csv' },
  };
}

export function CallsPage() {
  const { retention } = useSession().gateway;
  const filters = useFilters(['from', 'to', 'account', 'skill', 'outcome', ...RARER_FILTERS]);
  const wanted = { ...filters.values, cursor: filters.cursor };
  const query = useRecorded(['calls', wanted], (signal) =>
    api('listCalls', { query: wanted, signal }),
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
      <PagedList
        query={query}
        filters={filters}
        noun="calls"
        whenEmpty={`The ledger keeps each call for ${formatSpan(retention.callsMs)}.`}
        columns={CALL_COLUMNS}
        row={(call) => <CallRow key={call.id} call={call} />}
      />
    </Page>
  );
}
