import { Box, Table } from '@mantine/core';
import { Card } from '../../components/layout';
import { Empty } from '../../components/states';
import { DataTable, FigureCell, figures, LinkRow, ShareCell } from '../../components/table';
import { AccountLink, Aside, Name, Status, TextLink } from '../../components/text';
import { countOf, formatCount, formatLatency, type UsageRow } from '../../contract';
import { linkTo } from '../../links';
import { FAILED, OUTCOME_LOOKS } from '../../outcomes';
import { useSession } from '../../session/session';
import type { ViewProps } from './query';

const BUSIEST_SKILLS = 12;
const SKILL_COLUMNS = [
  { label: 'Skill' },
  figures('Calls', 96),
  figures('Failed', 80),
  figures('Median', 84),
  figures('p95', 84),
];
const HEALTHY = { ...OUTCOME_LOOKS.completed, label: 'No failures' };
const UNUSED = { calls: 0, failed: 0, p50Ms: null, p95Ms: null };

export function SkillsCard({ overview, range: { from } }: ViewProps) {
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

export function RefusedCard({ rows }: { rows: UsageRow[] }) {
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

export function RulesCard({ overview: { firedRules }, range: { from } }: ViewProps) {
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
