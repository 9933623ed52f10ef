import { Box, Paper, SegmentedControl, SimpleGrid, Table } from '@mantine/core';
import { useQuery } from '@tanstack/react-query';
import { api } from '../api/client';
import { OutcomeChart } from '../components/charts';
import { useFilters } from '../lists/filters';
import { Card, Figure, Page } from '../components/layout';
import { Notice } from '../components/notice';
import { RetentionNotice } from '../lists/retention-notice';
import { Empty, Loaded } from '../components/states';
import { DataTable, FigureCell, figures, LinkRow, ShareCell } from '../components/table';
import { AccountLink, Aside, Name, Status, TextLink } from '../components/text';
import {
  andMore,
  countOf,
  formatCount,
  formatLatency,
  formatMoney,
  formatShare,
  healthOf,
  type UsageQuery,
  type UsageRow,
} from '../contract';
import { linkTo } from '../links';
import { FAILED, OUTCOME_LOOKS, REFUSED } from '../outcomes';
import { useSession } from '../session/session';
import { DAY, HOUR, MINUTE } from '../time';
import { FirstCall } from './first-call';
import { LongRunning, readRunning } from './overview-running';
import { SpendCards, TOP_SPENDERS } from './overview-spend';

const RANGES = [
  { from: '15m', label: '15 min', words: '15 minutes', bucket: 'minute', bucketMs: MINUTE },
  { from: '1h', label: '1 hour', words: 'hour', bucket: 'minute', bucketMs: MINUTE },
  { from: '24h', label: '24 hours', words: '24 hours', bucket: 'hour', bucketMs: HOUR },
  { from: '7d', label: '7 days', words: '7 days', bucket: 'hour', bucketMs: HOUR },
  { from: '30d', label: '30 days', words: '30 days', bucket: 'day', bucketMs: DAY },
] as const;
type Range = (typeof RANGES)[number];

const MOST_REFUSED = 8;
const BUSIEST_SKILLS = 12;
const NAMED_FAILING_SKILLS = 5;
const FASTEST_REFRESH_MS = 5000;
// An open tab keeps the database busy for at most about a twentieth of the time.
const REST_FACTOR = 20;

async function readOverview({ from, bucket }: Range, signal: AbortSignal) {
  const started = performance.now();
  const usage = (query: UsageQuery) => api.call('getUsage', { query, signal });
  const totals = await usage({ from });
  // Every report covers the same period, so that the figures on the page add up.
  const span = { from: totals.from, to: totals.to };
  const hasSpend = totals.items[0]!.cost !== '0';
  const [failing, running, timeline, skills, accounts, spenders, rules] = await Promise.all([
    api.call('listSkills', { query: { from, health: 'failing', limit: 1000 }, signal }),
    readRunning(signal),
    usage({ ...span, groupBy: 'outcome', bucket, limit: 5000 }),
    usage({ ...span, groupBy: 'skill', sort: 'calls' }),
    usage({ ...span, groupBy: 'account', sort: 'refused', limit: MOST_REFUSED }),
    hasSpend ? usage({ ...span, groupBy: 'account', sort: 'cost', limit: TOP_SPENDERS }) : null,
    api.call('listRules', { query: { from: span.from }, signal }),
  ]);
  return {
    total: totals.items[0]!,
    // Those that also have failures are reported for those.
    rejecting: failing.items.filter((skill) => healthOf(skill) !== 'failing'),
    running,
    timeline,
    skills: skills.items,
    refusedAccounts: accounts.items.filter(({ refused }) => refused > 0),
    firedRules: rules.rules.filter(({ action, fired }) => action !== 'mask' && fired > 0),
    spenders: spenders?.items ?? [],
    tookMs: performance.now() - started,
  };
}
type Overview = Awaited<ReturnType<typeof readOverview>>;

function useOverview(range: Range) {
  return useQuery({
    queryKey: ['overview', range.from],
    queryFn: ({ signal }) => readOverview(range, signal),
    refetchInterval: ({ state }) =>
      Math.max(FASTEST_REFRESH_MS, (state.data?.tookMs ?? 0) * REST_FACTOR),
  });
}

const SKILL_COLUMNS = [
  { label: 'Skill' },
  figures('Calls', 96),
  figures('Failed', 80),
  figures('Median', 84),
  figures('p95', 84),
];
const HEALTHY = { ...OUTCOME_LOOKS.completed, label: 'No failures' };
const UNUSED = { calls: 0, failed: 0, p50Ms: null, p95Ms: null };

function SkillsCard({ overview, range: { from } }: ViewProps) {
  const { skills: rows, running } = overview;
  const { skills } = useSession().gateway;
  const used = new Set(rows.map(({ skill }) => skill));
  const idle = skills.filter(({ id }) => !used.has(id));
  const isHealthy =
    rows.every(({ failed }) => failed === 0) &&
    running.long.length + overview.rejecting.length === 0;
  const all = [...rows, ...idle.map(({ id }) => ({ skill: id, ...UNUSED }))];
  return (
    <Card title="Skills" aside={isHealthy && <Status {...HEALTHY} />} flush>
      <DataTable columns={SKILL_COLUMNS}>
        {all.slice(0, BUSIEST_SKILLS).map(({ calls, failed, p50Ms, p95Ms, ...row }) => {
          const skill = row.skill!;
          const now = running.all.find((other) => other.skill === skill)?.calls;
          return (
            <Table.Tr key={skill}>
              <Table.Td>
                <TextLink to={linkTo.calls({ skill, from })}>
                  <Name whole>{skill}</Name>
                </TextLink>
                {now !== undefined && <Aside>{formatCount(now)} running</Aside>}
              </Table.Td>
              <FigureCell>{formatCount(calls)}</FigureCell>
              <FigureCell c={failed > 0 ? undefined : 'dimmed'}>
                {failed > 0 ? (
                  <TextLink to={linkTo.calls({ skill, from, outcome: FAILED })}>
                    <span className="failing">{formatCount(failed)}</span>
                  </TextLink>
                ) : (
                  0
                )}
              </FigureCell>
              <FigureCell>{formatLatency(p50Ms)}</FigureCell>
              <FigureCell>{formatLatency(p95Ms)}</FigureCell>
            </Table.Tr>
          );
        })}
      </DataTable>
      {all.length > BUSIEST_SKILLS && (
        <Box px="md" py="xs">
          <TextLink to={linkTo.skills({})}>All {countOf(skills.length, 'skill')}</TextLink>
        </Box>
      )}
    </Card>
  );
}

const ACCOUNT_COLUMNS = [
  { label: 'Account' },
  figures('Refused', 88),
  figures('Of its calls', 112),
];

function RefusedCard({ rows }: { rows: UsageRow[] }) {
  return (
    <Card title="Most refused accounts" flush>
      {rows.length === 0 ? (
        <Empty title="Nobody was refused" about="No call met a limit, a rule or a missing plan." />
      ) : (
        <DataTable columns={ACCOUNT_COLUMNS}>
          {rows.map(({ account, calls, refused }) => (
            <LinkRow key={account} to={linkTo.account(account!)}>
              <Table.Td>
                <AccountLink id={account!} />
              </Table.Td>
              <FigureCell>{formatCount(refused)}</FigureCell>
              <ShareCell
                part={refused}
                whole={calls}
                color={OUTCOME_LOOKS.rate_limited.color}
                py={0}
              />
            </LinkRow>
          ))}
        </DataTable>
      )}
    </Card>
  );
}

const RULE_COLUMNS = [
  { label: 'Rule' },
  { label: 'What it does', width: 170 },
  figures('Calls', 88),
];

function RulesCard({ overview: { firedRules }, range: { from } }: ViewProps) {
  if (firedRules.length === 0) return null;
  return (
    <Card title="Refused by rules" flush>
      <DataTable columns={RULE_COLUMNS}>
        {firedRules.map(({ name, action, fired }) => (
          <Table.Tr key={name}>
            <Table.Td>
              <TextLink to={linkTo.calls({ rule: name, from })}>
                <Name whole>{name}</Name>
              </TextLink>
            </Table.Td>
            <Table.Td>{action === 'deny' ? 'Denies' : 'Holds for approval'}</Table.Td>
            <FigureCell>{formatCount(fired)}</FigureCell>
          </Table.Tr>
        ))}
      </DataTable>
    </Card>
  );
}

interface ViewProps {
  overview: Overview;
  range: Range;
}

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
