import { Table } from '@mantine/core';
import { FindCallDialog } from '../billing/call-dialogs';
import { DialogButton } from '../components/dialog';
import { RetentionNotice } from '../lists/retention-notice';
import { FigureCell, figures, LinkRow, type Column } from '../components/table';
import { AccountLink, Aside, Name, Status, TextLink, Time } from '../components/text';
import {
  countOf,
  describeApp,
  formatDuration,
  formatLatency,
  formatMoney,
  OUTCOMES,
  PROTOCOLS,
  type CallView,
} from '../contract';
import { linkTo } from '../links';
import type { Export } from '../lists/export-menu';
import { ListPage } from '../lists/list-page';
import { FAILED, OUTCOME_LOOKS, REFUSED } from '../outcomes';
import { useSession } from '../session/session';

const CALL_COLUMNS: Column[] = [
  { label: 'Time and protocol', width: 218 },
  { label: 'Account' },
  { label: 'Skill, plan and pool' },
  { label: 'Outcome and cost', width: 156 },
  figures('Duration', 88),
  { label: 'Task', width: 140 },
];

function TaskCell({ call }: { call: CallView }) {
  const { may } = useSession();
  if (call.taskId === null) return <Aside>Not run</Aside>;
  if (!may('getTask')) return null;
  if (call.taskStored) return <TextLink to={linkTo.task(call.taskId)}>Open task</TextLink>;
  if (call.outcome === 'running') return <Aside>Not finished</Aside>;
  return (
    <>
      <TextLink to={linkTo.changes({ task: call.taskId })}>Who read it</TextLink>
      <Aside>Erased or expired</Aside>
    </>
  );
}

function Charge({ call }: { call: CallView }) {
  const { cost, costEstimated, quantities, credited, refunded } = call;
  const { unit } = useSession().gateway;
  if (cost === '0' && !costEstimated && !quantities) return 'Billable';
  const figures = Object.entries(quantities ?? {}).map(([path, figure]) => `${path}: ${figure}`);
  if (costEstimated) figures.push('Its reply left out figures, which were estimated');
  return (
    <span title={figures.join('\n')}>
      {formatMoney(cost, unit)}
      {costEstimated && ', estimated'}
      {credited !== '0' && `, ${credited === cost ? 'all' : formatMoney(credited)} from credits`}
      {refunded !== '0' && ', refunded'}
    </span>
  );
}

function CallRow({ call }: { call: CallView }) {
  const { account, subject, client, taskId, count } = call;
  const { may } = useSession();
  const app = client && call.clientName && describeApp({ client, clientName: call.clientName });
  const via = !app && (client ?? (call.credential?.startsWith('key_') && call.credential));
  const caller = [subject !== account && subject, via && `via ${via}`].filter(Boolean);
  return (
    <LinkRow
      to={taskId && call.taskStored && may('getTask') ? linkTo.task(taskId) : linkTo.call(call.id)}
    >
      <Table.Td>
        <TextLink to={linkTo.call(call.id)}>
          <Time at={call.at} />
        </TextLink>
        <Aside>{call.protocol}</Aside>
      </Table.Td>
      <Table.Td>
        <AccountLink id={account} />
        <Aside>
          <Name>{caller.join(' ')}</Name>
          {app && <Name whole>{`via ${app}`}</Name>}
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
          {(call.billable || call.cost !== '0') && <Charge call={call} />}
          {call.rule && <Name>{`Rule ${call.rule}`}</Name>}
          {count > 1 && countOf(count, 'attempt')}
        </Aside>
      </Table.Td>
      <FigureCell>{formatLatency(call.durationMs)}</FigureCell>
      <Table.Td>
        <TaskCell call={call} />
      </Table.Td>
    </LinkRow>
  );
}

const OUTCOME_CHOICES = [
  { value: REFUSED, label: 'Any refusal' },
  { value: FAILED, label: 'Any failure' },
  ...OUTCOMES.map((value) => ({ value, label: OUTCOME_LOOKS[value].label })),
];

const BILLING_CHOICES = [
  { value: 'true', label: 'Any billable' },
  { value: 'false', label: 'Not billable' },
];

function totalsExport(values: object): Export {
  return {
    label: 'Totals per account as CSV',
    route: 'getUsage',
    name: 'usage',
    // Without `from` the report would cover one day, whereas the list covers all time.
    query: { from: '1970-01-01', ...values, groupBy: 'account', sort: 'billable', format: 'csv' },
  };
}

export function CallsPage() {
  const { skills, plans, pools, retention } = useSession().gateway;
  return (
    <ListPage
      route="listCalls"
      title="Calls"
      about="Every attempt to run a skill, refused or not, newest first. Your reads are recorded."
      whenEmpty={`The ledger keeps each call for ${formatDuration(retention.callsMs)}.`}
      filters={[
        'period',
        { name: 'account', label: 'Account' },
        { name: 'skill', label: 'Skill', choices: skills.map(({ id }) => id) },
        { name: 'outcome', label: 'Outcome', choices: OUTCOME_CHOICES },
        { name: 'billable', label: 'Billing', choices: BILLING_CHOICES },
        { name: 'subject', label: 'Subject', hidden: 'more' },
        { name: 'client', label: 'Client', hidden: 'more' },
        { name: 'credential', label: 'Key id or jti', hidden: 'more' },
        { name: 'plan', label: 'Plan', choices: plans, hidden: 'more' },
        { name: 'pool', label: 'Pool', choices: pools, hidden: 'more' },
        { name: 'rule', label: 'Rule', placeholder: 'Exact name', hidden: 'more' },
        { name: 'protocol', label: 'Protocol', choices: PROTOCOLS, hidden: 'more' },
      ]}
      actions={
        <DialogButton dialog={(onClose) => <FindCallDialog onClose={onClose} />}>
          Find by id
        </DialogButton>
      }
      moreExports={(values) => [totalsExport(values)]}
      columns={CALL_COLUMNS}
      row={(call) => <CallRow call={call} />}
    >
      {({ values }) => <RetentionNotice period={values} kept="calls" />}
    </ListPage>
  );
}
