import { Box, SimpleGrid, Stack, Table, Text } from '@mantine/core';
import { Figure } from '../components/layout';
import { Notice } from '../components/notice';
import { DataTable, FigureCell, figures } from '../components/table';
import { Aside, Name } from '../components/text';
import {
  countOf,
  describeLimitsEffect,
  describeMissingQuantities,
  formatCostChange,
  formatCount,
  formatMoney,
  harmOf,
  type ReplayResult,
} from '../contract';
import { useSession } from '../session/session';

const COLUMNS = [
  { label: 'Account' },
  figures('Was', 104),
  figures('Would be', 104),
  figures('Change', 108),
];

/** Each account's bill as it was, and at a proposed price. */
export function BillReport({ result }: { result: ReplayResult }) {
  const { unit } = useSession().gateway;
  const { costThen, costRepriced, accounts, accountsRepriced } = result;
  const billed = accounts.filter((row) => row.costThen !== '0' || row.costRepriced !== '0');
  const listed = billed.filter((row) => row.costRepriced !== row.costThen).length;
  const harm = harmOf(result);
  const limitsEffect = describeLimitsEffect(result, unit);
  return (
    <Stack gap="sm">
      <SimpleGrid cols={3}>
        <Figure
          label="Was charged"
          value={formatMoney(costThen)}
          note={`${unit}, for all skills`}
        />
        <Figure
          label="Would be charged"
          value={formatMoney(costRepriced)}
          note={`${unit}, for the same calls`}
        />
        <Figure label="Change" value={formatCostChange(costThen, costRepriced)} note={unit} />
      </SimpleGrid>
      {describeMissingQuantities(result).map((warning) => (
        <Notice key={warning} tone="warning" quiet>
          {warning}
        </Notice>
      ))}
      <Box role="region" aria-label="Bills" tabIndex={0} mah={240} style={{ overflowY: 'auto' }}>
        <DataTable columns={COLUMNS} isDense>
          {billed.map((row) => (
            <Table.Tr key={row.account}>
              <Table.Td>
                <Name>{row.account}</Name>
              </Table.Td>
              <FigureCell>{formatMoney(row.costThen)}</FigureCell>
              <FigureCell>{formatMoney(row.costRepriced)}</FigureCell>
              <FigureCell fw={600}>{formatCostChange(row.costThen, row.costRepriced)}</FigureCell>
            </Table.Tr>
          ))}
        </DataTable>
      </Box>
      {listed < accountsRepriced && (
        <Text size="sm">
          The price changes the bills of {countOf(accountsRepriced, 'account')}. The{' '}
          {formatCount(listed)} that change most are listed.
        </Text>
      )}
      {(limitsEffect || harm !== 0) && (
        <Notice tone="info" title="The effect of limits" quiet>
          {limitsEffect}{' '}
          {harm !== 0 &&
            `This price itself has ${countOf(Math.abs(harm), `${harm > 0 ? 'more' : 'fewer'} call`)} refused.`}
        </Notice>
      )}
      <Aside>An estimate: callers might have acted otherwise at this price.</Aside>
    </Stack>
  );
}
