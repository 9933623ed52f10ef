import { Box, SimpleGrid, Stack, Table, Text } from '@mantine/core';
import type { ReplayAccount, ReplayResult } from '../api/shared';
import { DataTable, Figure } from '../components/layout';
import { Empty } from '../components/states';
import { Aside, Name } from '../components/text';
import { TimeChart } from '../components/time-chart';
import { countOf, formatCount, formatShare } from '../format/numbers';

const SERIES = [
  { name: 'refusedThen', label: 'Refused then', color: 'gray.5' },
  { name: 'refusedNow', label: 'Refused now', color: 'orange.6' },
];

const COLUMNS = [
  { label: 'Account' },
  { label: 'Attempts', width: 88, isFigure: true },
  { label: 'Then', width: 78, isFigure: true },
  { label: 'Now', width: 78, isFigure: true },
  { label: 'Change', width: 84, isFigure: true },
];

function AccountRow({ account, attempts, refusedThen, refusedNow, overridden }: ReplayAccount) {
  const change = refusedNow - refusedThen;
  const sign = change > 0 ? '+' : '−';
  return (
    <Table.Tr>
      <Table.Td>
        <Name>{account}</Name>
        {overridden && <Aside>Has its own override</Aside>}
      </Table.Td>
      <Table.Td className="figure">{formatCount(attempts)}</Table.Td>
      <Table.Td className="figure">{formatCount(refusedThen)}</Table.Td>
      <Table.Td className="figure">{formatCount(refusedNow)}</Table.Td>
      <Table.Td
        className="figure"
        fw={600}
        c={change > 0 ? 'var(--mantine-color-error)' : undefined}
      >
        {change === 0 ? '0' : sign + formatCount(Math.abs(change))}
      </Table.Td>
    </Table.Tr>
  );
}

function describeCauses({ refusedBy }: ReplayResult): string {
  const causes = Object.entries(refusedBy).map(([cause, count]) => {
    const why = cause === 'plan' ? 'for lack of the pool' : `by the ${cause} limit`;
    return `${formatCount(count)} ${why}`;
  });
  return causes.length > 0 ? `Refused now: ${causes.join(', ')}.` : '';
}

export function ReplayReport({ result }: { result: ReplayResult }) {
  const { attempts, refusedThen, refusedNow, accounts, accountsSeen } = result;
  if (attempts === 0) {
    return (
      <Empty title="Nothing to replay" about="This pool had no such attempts in this period." />
    );
  }
  const shareOf = (refused: number) =>
    `${formatShare(refused, attempts)} of ${countOf(attempts, 'attempt')}`;
  return (
    <Stack gap="sm">
      <SimpleGrid cols={3}>
        <Figure label="Refused then" value={formatCount(refusedThen)} note={shareOf(refusedThen)} />
        <Figure label="Refused now" value={formatCount(refusedNow)} note={shareOf(refusedNow)} />
        {result.account === null && (
          <Figure
            label="Accounts worse off"
            value={formatCount(result.accountsWorse)}
            note={`of ${formatCount(accountsSeen)}; ${formatCount(result.accountsBetter)} better off`}
          />
        )}
      </SimpleGrid>
      {refusedThen + refusedNow > 0 ? (
        <TimeChart
          label="Refusals then and now"
          buckets={result.timeline}
          bucketMs={result.bucketMs}
          series={SERIES}
          height={140}
        />
      ) : (
        <Text size="sm">No attempt was refused, and none would be.</Text>
      )}
      {result.account === null && accounts.length > 0 && (
        <Box
          role="region"
          aria-label="Accounts most affected"
          tabIndex={0}
          mah={184}
          style={{ overflowY: 'auto' }}
        >
          <DataTable columns={COLUMNS}>
            {accounts.map((account) => (
              <AccountRow key={account.account} {...account} />
            ))}
          </DataTable>
        </Box>
      )}
      <Aside>
        {describeCauses(result)} An estimate: callers might have acted otherwise under these limits.
      </Aside>
    </Stack>
  );
}
