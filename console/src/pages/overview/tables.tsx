import { Progress, Table } from '@mantine/core';
import { linkTo } from '../../api/links';
import type { UsageRow } from '../../api/shared';
import { Card, DataTable, LinkRow } from '../../components/layout';
import { Empty } from '../../components/states';
import { AccountLink, Name, Status, TextLink } from '../../components/text';
import { formatCount, formatLatency, formatShare } from '../../format/numbers';
import { FAILED, OUTCOME_LOOKS } from '../../format/outcomes';
import { useSession } from '../../session/session';

const SKILL_COLUMNS = [
  { label: 'Skill' },
  { label: 'Calls', width: 96, isFigure: true },
  { label: 'Failed', width: 80, isFigure: true },
  { label: 'Median', width: 84, isFigure: true },
  { label: 'p95', width: 84, isFigure: true },
];
const HEALTHY = { ...OUTCOME_LOOKS.completed, label: 'No failures' };
const UNUSED = { calls: 0, failed: 0, p50Ms: null, p95Ms: null };

export function SkillsCard({ rows, from }: { rows: UsageRow[]; from: string }) {
  const { skills } = useSession().gateway;
  const idle = skills.filter(({ id }) => !rows.some(({ skill }) => skill === id));
  const isHealthy = rows.every(({ failed }) => failed === 0);
  const all = [...rows, ...idle.map(({ id }) => ({ skill: id, ...UNUSED }))];
  return (
    <Card title="Skills" aside={isHealthy && <Status {...HEALTHY} />} flush>
      <DataTable columns={SKILL_COLUMNS}>
        {all.map(({ calls, failed, p50Ms, p95Ms, ...row }) => {
          const skill = row.skill!;
          return (
            <Table.Tr key={skill}>
              <Table.Td>
                <TextLink to={linkTo.calls({ skill, from })}>
                  <Name>{skill}</Name>
                </TextLink>
              </Table.Td>
              <Table.Td className="figure">{formatCount(calls)}</Table.Td>
              <Table.Td className="figure" c={failed > 0 ? undefined : 'dimmed'}>
                {failed > 0 ? (
                  <TextLink to={linkTo.calls({ skill, from, outcome: FAILED })}>
                    <span className="failing">{formatCount(failed)}</span>
                  </TextLink>
                ) : (
                  0
                )}
              </Table.Td>
              <Table.Td className="figure">{formatLatency(p50Ms)}</Table.Td>
              <Table.Td className="figure">{formatLatency(p95Ms)}</Table.Td>
            </Table.Tr>
          );
        })}
      </DataTable>
    </Card>
  );
}

const ACCOUNT_COLUMNS = [
  { label: 'Account' },
  { label: 'Refused', width: 88, isFigure: true },
  { label: 'Of its calls', width: 112, isFigure: true },
];

export function RefusedCard({ rows }: { rows: UsageRow[] }) {
  return (
    <Card title="Most refused accounts" flush>
      {rows.length === 0 ? (
        <Empty title="Nobody was refused" about="No account hit a limit or lacked a plan." />
      ) : (
        <DataTable columns={ACCOUNT_COLUMNS}>
          {rows.map(({ account, calls, refused }) => (
            <LinkRow key={account} to={linkTo.account(account!)}>
              <Table.Td>
                <AccountLink id={account!} />
              </Table.Td>
              <Table.Td className="figure">{formatCount(refused)}</Table.Td>
              <Table.Td className="figure" py={0}>
                {formatShare(refused, calls)}
                <Progress
                  aria-hidden
                  size={3}
                  color={OUTCOME_LOOKS.rate_limited.color}
                  value={(100 * refused) / calls}
                />
              </Table.Td>
            </LinkRow>
          ))}
        </DataTable>
      )}
    </Card>
  );
}
