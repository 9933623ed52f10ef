import { Box, Table } from '@mantine/core';
import type { ReactNode } from 'react';
import { Card } from '../../components/layout';
import { DataTable, FigureCell, figures, ShareCell } from '../../components/table';
import { AccountLink, Aside, Name, TextLink } from '../../components/text';
import { formatCount, formatMoney, parseSum, type UsageRow } from '../../contract';
import { linkTo } from '../../links';
import { useSession } from '../../session/session';

export const TOP_SPENDERS = 6;

const millionthsOf = ({ cost }: UsageRow): number => Number(parseSum(cost));

interface SpendTableProps {
  group: 'account' | 'skill';
  rows: UsageRow[];
  total: UsageRow;
  link: (name: string) => ReactNode;
}

function SpendTable({ group, rows, total, link }: SpendTableProps) {
  const columns = [
    { label: group === 'account' ? 'Account' : 'Skill' },
    figures('Billable', 84),
    figures(useSession().gateway.unit, 116),
    figures('Share', 84),
  ];
  const largest = rows
    .filter(({ cost }) => cost !== '0')
    .sort((one, other) => millionthsOf(other) - millionthsOf(one))
    .slice(0, TOP_SPENDERS);
  const isCut = largest.reduce((sum, row) => sum + millionthsOf(row), 0) < millionthsOf(total);
  const aside = isCut && largest.length === TOP_SPENDERS && (
    <Aside>The {TOP_SPENDERS} largest</Aside>
  );
  return (
    <Card title={`Spend by ${group}`} aside={aside} flush>
      <DataTable columns={columns}>
        {largest.map((row) => (
          <Table.Tr key={row[group]}>
            <Table.Td>{link(row[group]!)}</Table.Td>
            <FigureCell>{formatCount(row.billable)}</FigureCell>
            <FigureCell>{formatMoney(row.cost)}</FigureCell>
            <ShareCell part={millionthsOf(row)} whole={millionthsOf(total)} py={0} />
          </Table.Tr>
        ))}
      </DataTable>
    </Card>
  );
}

interface SpendCardsProps {
  total: UsageRow;
  accounts: UsageRow[];
  skills: UsageRow[];
  from: string;
}

export function SpendCards({ total, accounts, skills, from }: SpendCardsProps) {
  if (total.cost === '0') return null;
  const skillLink = (skill: string) => (
    <TextLink to={linkTo.calls({ skill, from })}>
      <Name>{skill}</Name>
    </TextLink>
  );
  return (
    <Box className="split" style={{ '--side': '42%' }}>
      <SpendTable
        group="account"
        rows={accounts}
        total={total}
        link={(id) => <AccountLink id={id} />}
      />
      <SpendTable group="skill" rows={skills} total={total} link={skillLink} />
    </Box>
  );
}
