import { Box, SimpleGrid, Stack, Table, Text } from '@mantine/core';
import { TimeChart } from '../components/charts';
import { Figure } from '../components/layout';
import { DataTable, FigureCell, figures } from '../components/table';
import { Aside, Name } from '../components/text';
import {
  countOf,
  formatCount,
  formatMoney,
  formatShare,
  harmOf,
  hasRefusals,
  sumOf,
  type ReplayAccount,
  type ReplayResult,
} from '../contract';
import { useSession } from '../session/session';

// More pairs of bars than this would be hairlines in the dialog.
const MOST_BUCKETS = 32;

/** The replay's refusals, with neighbouring buckets added up. */
function coarserTimeline({ timeline, bucketMs }: ReplayResult) {
  const factor = Math.max(1, Math.ceil(timeline.length / MOST_BUCKETS));
  const mergedMs = bucketMs * factor;
  const groups = Map.groupBy(timeline, ({ at }) => Math.floor(Date.parse(at) / mergedMs));
  const buckets = [...groups].map(([index, group]) => ({
    at: new Date(index * mergedMs).toISOString(),
    refusedToday: sumOf(group, 'refusedToday'),
    refusedNow: sumOf(group, 'refusedNow'),
  }));
  return { buckets, bucketMs: mergedMs };
}

const SERIES = [
  { name: 'refusedToday', label: "Refused under today's limits", color: 'gray.5' },
  { name: 'refusedNow', label: 'Would be refused', color: 'orange.6' },
];

const COLUMNS = [
  { label: 'Account' },
  figures('Attempts', 76),
  figures('Today', 62),
  figures('Would be', 76),
  figures('Change', 72),
];

function AccountRow({ row, plan }: { row: ReplayAccount; plan: string | null }) {
  const { account, attempts, refusedToday, refusedNow, overridden } = row;
  const change = harmOf(row);
  const sign = change > 0 ? '+' : '−';
  return (
    <Table.Tr>
      <Table.Td>
        <Name>{account}</Name>
        {row.plan !== plan && <Aside>Now on {row.plan}</Aside>}
        {overridden && <Aside>Has its own override</Aside>}
      </Table.Td>
      <FigureCell>{formatCount(attempts)}</FigureCell>
      <FigureCell>{formatCount(refusedToday)}</FigureCell>
      <FigureCell>{formatCount(refusedNow)}</FigureCell>
      <FigureCell fw={600} c={change > 0 ? 'var(--mantine-color-error)' : undefined}>
        {change === 0 ? '0' : sign + formatCount(Math.abs(change))}
      </FigureCell>
    </Table.Tr>
  );
}

function describeCauses({ refusedBy }: ReplayResult): string {
  const causes = Object.entries(refusedBy).map(([cause, count]) => {
    if (cause === 'rule') return `${formatCount(count)} by rules`;
    const why = cause === 'plan' ? 'for lack of the pool' : `by the ${cause} limit`;
    return `${formatCount(count)} ${why}`;
  });
  return causes.length > 0 ? `Would be refused: ${causes.join(', ')}.` : '';
}

export function ReplayReport({ result }: { result: ReplayResult }) {
  const { attempts, refusedThen, refusedToday, refusedNow, accountsSeen, costToday, costNow } =
    result;
  const { unit } = useSession().gateway;
  const accounts = result.accounts.filter(hasRefusals);
  const unlisted = accounts.length < result.accountsWorse + result.accountsBetter;
  const shareOf = (refused: number) =>
    `${formatShare(refused, attempts)} of ${countOf(attempts, 'attempt')}`;
  return (
    <Stack gap="sm">
      <SimpleGrid cols={3}>
        {result.account !== null && (
          <Figure
            label="Were refused"
            value={formatCount(refusedThen)}
            note={shareOf(refusedThen)}
          />
        )}
        <Figure
          label="Refused under today's limits"
          value={formatCount(refusedToday)}
          note={shareOf(refusedToday)}
        />
        <Figure
          label="Would be refused"
          value={formatCount(refusedNow)}
          note={shareOf(refusedNow)}
        />
        {result.account === null && (
          <Figure
            label="Accounts worse off"
            value={formatCount(result.accountsWorse)}
            note={`of ${formatCount(accountsSeen)}; ${formatCount(result.accountsBetter)} better off`}
          />
        )}
      </SimpleGrid>
      {refusedToday + refusedNow > 0 ? (
        <TimeChart
          label="Refusals under today's limits and these"
          {...coarserTimeline(result)}
          series={SERIES}
          height={result.account === null ? 150 : 280}
        />
      ) : (
        <Text size="sm">No attempt would be refused, under today's limits or these.</Text>
      )}
      {result.account === null && accounts.length > 0 && (
        <Box
          role="region"
          aria-label="Accounts most affected"
          tabIndex={0}
          mah={146}
          style={{ overflowY: 'auto' }}
        >
          <DataTable columns={COLUMNS} isDense>
            {accounts.map((account) => (
              <AccountRow key={account.account} row={account} plan={result.plan} />
            ))}
          </DataTable>
        </Box>
      )}
      <Aside>
        {unlisted && `Only the ${accounts.length} most affected accounts are listed. `}
        {result.account === null && `At the time, ${formatCount(refusedThen)} were refused. `}
        {costToday !== costNow &&
          `The bill would be ${formatMoney(costNow, unit)}, against ${formatMoney(costToday)} under today's limits. `}
        {describeCauses(result)} An estimate: callers might have acted otherwise under these limits.
      </Aside>
    </Stack>
  );
}
