import { Group, Progress, Table, Text } from '@mantine/core';
import { Card, Figure } from '../../components/layout';
import { DataTable, FigureCell, figures, ShareCell } from '../../components/table';
import { Aside, Name, TextLink, Time } from '../../components/text';
import {
  formatAmount,
  formatCount,
  formatMoney,
  ofKind,
  parseSum,
  shareUsed,
  TOTAL,
  type AccountView,
  type LimitUseView,
  type Spend,
} from '../../contract';
import { colorOf } from '../../limits/limit-bar';
import { linkTo } from '../../links';
import { ExportMenu, listExports } from '../../lists/export-menu';
import { useSession } from '../../session/session';

const COLUMNS = [
  { label: 'Member' },
  figures('Billable calls', 110),
  figures('Spent', 120),
  figures('Share', 110),
];

/** The account's monthly budget across all of its spending, if it has one. */
function budgetOf({ pools }: AccountView): LimitUseView | undefined {
  const total = pools.find(({ pool }) => pool === TOTAL);
  const budget = ofKind(total?.limits, { scope: 'account', unit: 'cost', window: 'month' });
  return budget?.limit === null ? undefined : budget;
}

function Members({ id, spend }: { id: string; spend: Spend }) {
  const whole = Number(parseSum(spend.cost));
  return (
    <DataTable columns={COLUMNS} isDense>
      {spend.members?.map(({ subject, calls, cost }) => (
        <Table.Tr key={subject}>
          <Table.Td>
            <TextLink to={linkTo.calls({ account: id, subject, from: spend.from })}>
              <Name>{subject}</Name>
            </TextLink>
          </Table.Td>
          <FigureCell>{formatCount(calls)}</FigureCell>
          <FigureCell>{formatMoney(cost)}</FigureCell>
          <ShareCell part={Number(parseSum(cost))} whole={whole} />
        </Table.Tr>
      ))}
    </DataTable>
  );
}

function MoreMembers({ id, spend: { members = [], from } }: { id: string; spend: Spend }) {
  const query = { account: id, from, groupBy: 'subject', sort: 'cost' };
  return (
    <Group justify="space-between" mt="xs">
      <Aside>These are the {members.length} members who spent most. The export has them all.</Aside>
      <ExportMenu exports={listExports('getUsage', 'members', query)} />
    </Group>
  );
}

function Left({ budget }: { budget: LimitUseView }) {
  const { unit } = useSession().gateway;
  const limit = String(budget.limit);
  const left = parseSum(limit) - parseSum(String(budget.used));
  const { credits } = budget;
  const value = formatMoney(formatAmount((left > 0n ? left : 0n) + parseSum(credits ?? '0')));
  const note = `of ${formatMoney(limit, unit)}${credits === undefined ? '' : ' and credits'}`;
  return <Figure label="Left" value={value} note={limit === '0' ? `${unit} in credits` : note} />;
}

/** This month's charges, against the budget and by member. Hidden if no skill has a price. */
export function SpendCard({ account }: { account: AccountView }) {
  const { unit, skills } = useSession().gateway;
  const { id, spend } = account;
  if (spend.cost === '0' && !skills.some(({ cost }) => cost)) return null;
  const budget = budgetOf(account);
  const holds = spend.held === '0' ? '' : `; running calls hold ${formatMoney(spend.held)}`;
  const renewal = (
    <Text size="sm">
      Renews <Time at={spend.to} style="minute" />
    </Text>
  );
  return (
    <Card title="Spend this month" aside={renewal}>
      <Group gap={48} align="flex-start">
        <Figure
          label="Spent"
          value={formatMoney(spend.cost)}
          note={`${unit}, before refunds${holds}`}
        />
        {budget && <Left budget={budget} />}
      </Group>
      {budget && (
        <Progress
          my="xs"
          aria-label="Spend against the budget"
          color={colorOf(budget)}
          value={Math.min(100, 100 * shareUsed(budget))}
        />
      )}
      {spend.members?.some(({ subject }) => subject !== id) && <Members id={id} spend={spend} />}
      {spend.hasMoreMembers && <MoreMembers id={id} spend={spend} />}
    </Card>
  );
}
