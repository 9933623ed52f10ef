import { Box, Paper, SegmentedControl, SimpleGrid } from '@mantine/core';
import { OutcomeChart } from '../../components/charts';
import { useFilters } from '../../lists/filters';
import { Card, Figure, Page } from '../../components/layout';
import { Notice } from '../../components/notice';
import { RetentionNotice } from '../../lists/retention-notice';
import { Loaded } from '../../components/states';
import { TextLink } from '../../components/text';
import {
  andMore,
  countOf,
  formatCount,
  formatLatency,
  formatMoney,
  formatShare,
  healthOf,
} from '../../contract';
import { linkTo } from '../../links';
import { FAILED, REFUSED } from '../../outcomes';
import { useSession } from '../../session/session';
import { RefusedCard, RulesCard, SkillsCard } from './cards';
import { RANGES, useOverview, type ViewProps } from './query';
import { FirstCall } from './first-call';
import { LongRunning } from './running';
import { SpendCards } from './spend';

const NAMED_FAILING_SKILLS = 5;

function FailingSkills({ overview, range }: ViewProps) {
  const failing = overview.skills.filter((row) => healthOf(row) === 'failing');
  if (failing.length === 0) return null;
  const sentences = failing
    .slice(0, NAMED_FAILING_SKILLS)
    .map(
      ({ skill, calls, refused, failed }) =>
        `${skill}: ${formatCount(failed)} of ${countOf(calls - refused, 'admitted call')} failed.`,
    );
  return (
    <Notice tone="bad" quiet>
      <b>
        {countOf(failing.length, 'skill')} had failures in the last {range.words}.
      </b>{' '}
      {sentences.join(' ')} {andMore(failing, NAMED_FAILING_SKILLS)}
    </Notice>
  );
}

function RejectingSkills({ overview: { rejecting } }: ViewProps) {
  if (rejecting.length === 0) return null;
  const sentences = rejecting
    .slice(0, NAMED_FAILING_SKILLS)
    .map(
      ({ id, rejected, cutShort }) =>
        `${id}: ${formatCount(rejected)} rejected, ${formatCount(cutShort)} cut short.`,
    );
  return (
    <Notice tone="bad" quiet>
      <b>{countOf(rejecting.length, 'skill')} answered almost no calls.</b> {sentences.join(' ')}{' '}
      {andMore(rejecting, NAMED_FAILING_SKILLS)}
    </Notice>
  );
}

function Totals({ overview: { total }, range: { from } }: ViewProps) {
  const { unit, skills } = useSession().gateway;
  const share = (label: string, count: number, filter: Record<string, string>) => ({
    label,
    value: formatCount(count),
    note: (
      <TextLink to={linkTo.calls({ from, ...filter })}>
        {formatShare(count, total.calls)} of calls
      </TextLink>
    ),
  });
  const figures = [
    { label: 'Calls', value: formatCount(total.calls), note: 'Refused ones included' },
    share('Billable', total.billable, { billable: 'true' }),
    share('Refused', total.refused, { outcome: REFUSED }),
    share('Failed', total.failed, { outcome: FAILED }),
    {
      label: 'Median latency',
      value: formatLatency(total.p50Ms),
      note: `p95 ${formatLatency(total.p95Ms)} · p99 ${formatLatency(total.p99Ms)}`,
    },
  ];
  if (total.cost !== '0' || skills.some(({ cost }) => cost)) {
    const note = total.due === total.cost ? unit : `${unit}; ${formatMoney(total.due)} is due`;
    figures.push({ label: 'Spend', value: formatMoney(total.cost), note });
  }
  return (
    <SimpleGrid cols={{ base: 2, sm: figures.length > 5 ? 3 : 5, lg: figures.length }}>
      {figures.map((figure) => (
        <Paper key={figure.label} px="md" py="sm">
          <Figure {...figure} />
        </Paper>
      ))}
    </SimpleGrid>
  );
}

function Traffic({ overview, range }: ViewProps) {
  return (
    <>
      <FailingSkills overview={overview} range={range} />
      <RejectingSkills overview={overview} range={range} />
      <Totals overview={overview} range={range} />
      <Card title="Calls by outcome">
        <OutcomeChart usage={overview.timeline} bucketMs={range.bucketMs} height={210} />
      </Card>
      <Box className="split" style={{ '--side': '42%' }}>
        <SkillsCard overview={overview} range={range} />
        <RefusedCard rows={overview.refusedAccounts} />
      </Box>
      <RulesCard overview={overview} range={range} />
      <SpendCards
        total={overview.total}
        accounts={overview.spenders}
        skills={overview.skills}
        from={range.from}
      />
    </>
  );
}

export function OverviewPage() {
  const { name, publicUrl } = useSession().gateway;
  const filters = useFilters(['from']);
  const range = RANGES.find(({ from }) => from === filters.values.from) ?? RANGES[1];
  const query = useOverview(range);
  const picker = (
    <SegmentedControl
      aria-label="Period"
      bd="1px solid var(--mantine-color-default-border)"
      data={RANGES.map(({ from, label }) => ({ value: from, label }))}
      value={range.from}
      onChange={(from) => filters.set({ from })}
    />
  );
  return (
    <Page title="Overview" about={`${name}, at ${publicUrl}`} actions={picker}>
      {/* Whole days are read from totals, which outlive the ledger. */}
      {range.bucket !== 'day' && <RetentionNotice period={range} kept="calls" />}
      <Loaded query={query}>
        {(overview) => (
          <>
            <LongRunning rows={overview.running.long} />
            {overview.total.calls > 0 ? (
              <Traffic overview={overview} range={range} />
            ) : (
              <FirstCall period={range.words} />
            )}
          </>
        )}
      </Loaded>
    </Page>
  );
}
