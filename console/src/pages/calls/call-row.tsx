import { Table } from '@mantine/core';
import { linkTo } from '../../api/links';
import type { CallView } from '../../api/shared';
import { LinkRow, type Column } from '../../components/layout';
import { AccountLink, Aside, Name, Status, TextLink, Time } from '../../components/text';
import { countOf, formatLatency } from '../../format/numbers';
import { OUTCOME_LOOKS } from '../../format/outcomes';
import { useSession } from '../../session/session';

export const CALL_COLUMNS: Column[] = [
  { label: 'Time and protocol', width: 218 },
  { label: 'Account' },
  { label: 'Skill, plan and pool' },
  { label: 'Outcome', width: 144 },
  { label: 'Duration', width: 88, isFigure: true },
  { label: 'Task', width: 124 },
];

function TaskCell({ call }: { call: CallView }) {
  const { now, retention } = useSession().gateway;
  if (call.taskId === null) return <Aside>Not run</Aside>;
  if (call.taskStored) return <TextLink to={linkTo.task(call.taskId)}>Open task</TextLink>;
  if (call.outcome === 'running') return <Aside>Not finished</Aside>;
  const isOld = Date.parse(now) - Date.parse(call.at) > retention.tasksMs;
  return <Aside>{isOld ? 'Expired' : 'Erased or expired'}</Aside>;
}

export function CallRow({ call }: { call: CallView }) {
  const { account, subject, client, taskId, count } = call;
  const caller = [subject !== account && subject, client && `via ${client}`].filter(Boolean);
  return (
    <LinkRow to={taskId && call.taskStored ? linkTo.task(taskId) : undefined}>
      <Table.Td>
        <Time at={call.at} />
        <Aside>{call.protocol}</Aside>
      </Table.Td>
      <Table.Td>
        <AccountLink id={account} />
        <Aside>
          <Name>{caller.join(' ')}</Name>
        </Aside>
      </Table.Td>
      <Table.Td>
        <Name>{call.skill}</Name>
        <Aside>
          <Name>{`${call.plan ?? 'no plan'} · ${call.pool}`}</Name>
        </Aside>
      </Table.Td>
      <Table.Td>
        <Status {...OUTCOME_LOOKS[call.outcome]} />
        <Aside>
          {call.billable && 'Billable'}
          {count > 1 && countOf(count, 'attempt')}
        </Aside>
      </Table.Td>
      <Table.Td className="figure">{formatLatency(call.durationMs)}</Table.Td>
      <Table.Td>
        <TaskCell call={call} />
      </Table.Td>
    </LinkRow>
  );
}
