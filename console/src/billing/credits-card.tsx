import { Box, Group, Table, Text } from '@mantine/core';
import { api } from '../api/client';
import { DialogButton } from '../components/dialog';
import { Card, Figure } from '../components/layout';
import { Loaded } from '../components/states';
import { DataTable, FigureCell, figures } from '../components/table';
import { Aside, Name, Status, TextLink, Time, Until } from '../components/text';
import { formatMoney, type CreditView } from '../contract';
import { linkTo } from '../links';
import { ShowOlder, useGrowingList } from '../lists/growing-list';
import type { Look } from '../outcomes';
import { useSession } from '../session/session';
import { AddDialog, VoidDialog } from './credit-dialogs';

const LOOKS: Record<CreditView['status'], Look> = {
  active: { label: 'Active', color: 'teal.6' },
  spent: { label: 'Spent', color: 'gray.5' },
  expired: { label: 'Expired', color: 'gray.5' },
  voided: { label: 'Voided', color: 'red.7' },
};

const COLUMNS = [
  { label: 'Id and when added' },
  figures('Amount', 110),
  figures('Spent', 110),
  figures('Left', 110),
  { label: 'Status', width: 310 },
];

function CreditRow({ account, credit }: { account: string; credit: CreditView }) {
  const { id, addedAt, refundOf, status, until } = credit;
  const { may } = useSession();
  return (
    <Table.Tr>
      <Table.Td>
        {refundOf ? <TextLink to={linkTo.call(refundOf)}>A refund</TextLink> : <Name>{id}</Name>}
        <Aside>
          <Time at={addedAt} style="minute" />
        </Aside>
      </Table.Td>
      <FigureCell>{formatMoney(credit.amount)}</FigureCell>
      <FigureCell>{formatMoney(credit.spent)}</FigureCell>
      <FigureCell fw={600}>{formatMoney(credit.left)}</FigureCell>
      <Table.Td>
        <Group justify="space-between" wrap="nowrap">
          <div>
            <Status {...LOOKS[status]} />
            <Aside>
              {status === 'active' && <Until at={until} />}
              {(status === 'expired' || status === 'voided') &&
                `${formatMoney(credit[status])} unspent`}
            </Aside>
          </div>
          {may('voidCredits') && (
            <DialogButton
              size="xs"
              flex="none"
              isHidden={status !== 'active'}
              aria-label={`Void ${id}`}
              dialog={(onClose) => <VoidDialog {...{ account, credit, onClose }} />}
            >
              Void
            </DialogButton>
          )}
        </Group>
      </Table.Td>
    </Table.Tr>
  );
}

/** It works for an unknown account too, as a customer may pay before its first call. */
export function CreditsCard({ account }: { account: string }) {
  const { may, gateway } = useSession();
  const query = useGrowingList(['credits', account], (cursor, signal) =>
    api.call('listCredits', { params: { id: account }, query: { cursor, limit: 10 }, signal }),
  );
  const hasNone = query.data?.items.length === 0;
  const hasPrices = gateway.skills.some(({ cost }) => cost);
  if (!hasPrices && !query.data?.items.length) return null;
  const add = may('addCredits') && (
    <DialogButton size="xs" dialog={(onClose) => <AddDialog {...{ account, onClose }} />}>
      Add credits
    </DialogButton>
  );
  return (
    <Card title="Credits" aside={add} flush={!hasNone}>
      {hasNone ? (
        <Text size="sm" c="dimmed">
          No credits. Credits pay for calls once the month's total budget is spent.
        </Text>
      ) : (
        <Loaded query={query}>
          {({ balance, held, items }) => (
            <>
              <Box px="md" pb="xs">
                <Figure
                  label="Balance"
                  value={formatMoney(balance)}
                  note={`${gateway.unit}${held === '0' ? '' : `; running calls hold ${formatMoney(held)}`}`}
                />
              </Box>
              <DataTable columns={COLUMNS}>
                {items.map((credit) => (
                  <CreditRow key={credit.id} account={account} credit={credit} />
                ))}
              </DataTable>
            </>
          )}
        </Loaded>
      )}
      <ShowOlder query={query} noun="credits" m="xs" />
    </Card>
  );
}
