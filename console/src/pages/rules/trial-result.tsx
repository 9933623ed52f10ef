import { Anchor, Group, Stack, Table, Text } from '@mantine/core';
import { Link } from 'react-router';
import { Card } from '../../components/layout';
import { DataTable } from '../../components/table';
import { AccountLink, Aside, Name, Time } from '../../components/text';
import { describeMatches, formatCount, type TriedRule } from '../../contract';
import { linkTo } from '../../links';

const SHOWN_ACCOUNTS = 10;

const COLUMNS = [
  { label: 'Newest matches', width: 190 },
  { label: 'Account', width: 180 },
  { label: 'Skill', width: 160 },
  { label: 'Request and reply' },
];

export function TrialResult({ rule }: { rule: TriedRule }) {
  const { name, accounts, accountCount, examples } = rule;
  return (
    <Card title={name} flush>
      <Stack gap="xs" px="md" pb="sm">
        <Text size="sm">{describeMatches(rule)}</Text>
        <Group gap="md" fz="sm">
          {accounts.slice(0, SHOWN_ACCOUNTS).map(({ account, matches }) => (
            <Group key={account} gap={6} wrap="nowrap" maw={280}>
              <AccountLink id={account} /> {formatCount(matches)}
            </Group>
          ))}
          {accountCount > SHOWN_ACCOUNTS &&
            `and ${formatCount(accountCount - SHOWN_ACCOUNTS)} more`}
        </Group>
      </Stack>
      {examples.length > 0 && (
        <DataTable columns={COLUMNS}>
          {examples.map(({ id, createdAt, account, skill, request, reply }) => (
            <Table.Tr key={id}>
              <Table.Td>
                {/* In a new tab, since coming back would need the whole trial again. */}
                <Anchor component={Link} to={linkTo.task(id)} target="_blank" rel="opener">
                  <Time at={createdAt} />
                </Anchor>
              </Table.Td>
              <Table.Td>
                <Name>{account}</Name>
              </Table.Td>
              <Table.Td>
                <Name>{skill}</Name>
              </Table.Td>
              <Table.Td>
                <bdi className="wrapped">{request}</bdi>
                <Aside>
                  <bdi>{reply}</bdi>
                </Aside>
              </Table.Td>
            </Table.Tr>
          ))}
        </DataTable>
      )}
    </Card>
  );
}
