import { Box, Paper, SegmentedControl, SimpleGrid } from '@mantine/core';
import { linkTo } from '../../api/links';
import { Card, Figure, Page } from '../../components/layout';
import { Notice } from '../../components/notice';
import { OutcomeChart } from '../../components/outcome-chart';
import { Loaded } from '../../components/states';
import { TextLink } from '../../components/text';
import { useFilters } from '../../filters/use-filters';
import { countOf, formatCount, formatLatency, formatShare } from '../../format/numbers';
import { BILLABLE, FAILED, REFUSED } from '../../format/outcomes';
import { useSession } from '../../session/session';
import { FirstCall } from './first-call';
import { RefusedCard, SkillsCard } from './tables';
import { RANGES, useOverview, type Overview, type Range } from './use-overview';

interface ViewProps {
  overview: Overview;
  range: Range;
}

// Below this share of a skill's admitted calls, failures are listed but raise no notice.
const NOTABLE_FAILURES = 0.01;

function FailingSkills({ overview, range }: ViewProps) {
  const failing = overview.skills.filter(
    ({ calls, refused, failed }) => failed > (calls - refused) * NOTABLE_FAILURES,
  );
  if (failing.length === 0) return null;
  const sentences = failing.map(
    ({ skill, calls, refused, failed }) =>
      `${skill}: ${formatCount(failed)} of ${countOf(calls - refused, 'admitted call')} failed.`,
  );
  return (
    <Notice tone="bad" quiet>
      <b>
        {countOf(failing.length, 'skill')} had failures in the last {range.words}.
      </b>{' '}
      {sentences.join(' ')}
    </Notice>
  );
}

function Totals({ overview: { total }, range: { from } }: ViewProps) {
  const share = (label: string, count: number, outcome: string) => ({
    label,
    value: formatCount(count),
    note: (
      <TextLink to={linkTo.calls({ from, outcome })}>
        {formatShare(count, total.calls)} of calls
      </TextLink>
    ),
  });
  const figures = [
    { label: 'Calls', value: formatCount(total.calls), note: 'Refused ones included' },
    share('Billable', total.billable, BILLABLE),
    share('Refused', total.refused, REFUSED),
    share('Failed', total.failed, FAILED),
    {
      label: 'Median latency',
      value: formatLatency(total.p50Ms),
      note: `p95 ${formatLatency(total.p95Ms)} · p99 ${formatLatency(total.p99Ms)}`,
    },
  ];
  return (
    <SimpleGrid cols={{ base: 2, sm: 5 }}>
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
      <Totals overview={overview} range={range} />
      <Card title="Calls by outcome">
        <OutcomeChart usage={overview.timeline} bucketMs={range.bucketMs} height={210} />
      </Card>
      <Box className="split" style={{ '--side': '42%' }}>
        <SkillsCard rows={overview.skills} from={range.from} />
        <RefusedCard rows={overview.refusedAccounts} />
      </Box>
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
      <Loaded query={query}>
        {(overview) =>
          overview.total.calls > 0 ? (
            <Traffic overview={overview} range={range} />
          ) : (
            <FirstCall range={range} />
          )
        }
      </Loaded>
    </Page>
  );
}
