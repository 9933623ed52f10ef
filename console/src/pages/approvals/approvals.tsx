import { Anchor, Button, Table } from '@mantine/core';
import { Link } from 'react-router';
import { LinkRow } from '../../components/table';
import { AccountLink, Aside, Name, Status, Time } from '../../components/text';
import { describeApp, PAGES, partsAsText, type ApprovalView } from '../../contract';
import { linkTo } from '../../links';
import { ListPage } from '../../lists/list-page';
import { APPROVAL_LOOKS } from '../../outcomes';
import { useSession } from '../../session/session';

const PREVIEW_LENGTH = 200;

const COLUMNS = [
  { label: 'Skill and request' },
  { label: 'Asked by', width: '24%' },
  { label: 'Status and rule', width: 180 },
  { label: 'Asked', width: 218 },
];

const STATUSES = Object.entries(APPROVAL_LOOKS).map(([value, { label }]) => ({ value, label }));

export function appOf({ client, clientName }: ApprovalView): string | null {
  return client && clientName ? describeApp({ client, clientName }) : client;
}

function listFields(data: object): string {
  const fields = Object.entries(data).map(([key, value]) => `${key}: ${JSON.stringify(value)}`);
  return fields.join(' · ');
}

// A row has only the start of a request, so decisions are made on the request's own page.
function ApprovalRow({ approval }: { approval: ApprovalView }) {
  const { id, account, subject, parts } = approval;
  const app = appOf(approval);
  const preview = partsAsText(parts ?? [], listFields).slice(0, PREVIEW_LENGTH);
  return (
    <LinkRow to={linkTo.approval(id)}>
      <Table.Td>
        <Anchor component={Link} to={linkTo.approval(id)} className="one-line">
          {approval.skill}
        </Anchor>
        <Aside>
          <Name>{preview.replace(/\s+/g, ' ')}</Name>
        </Aside>
      </Table.Td>
      <Table.Td>
        <AccountLink id={account} />
        <Aside>
          {subject !== account && <Name>{subject}</Name>}
          {app && <Name>{`via ${app}`}</Name>}
        </Aside>
      </Table.Td>
      <Table.Td>
        <Status {...APPROVAL_LOOKS[approval.status]} />
        <Aside>
          <Name>{approval.rule}</Name>
        </Aside>
      </Table.Td>
      <Table.Td>
        <Time at={approval.createdAt} />
      </Table.Td>
    </LinkRow>
  );
}

export function ApprovalsPage() {
  const { skills } = useSession().gateway;
  return (
    <ListPage
      route="listApprovals"
      title="Approvals"
      about="The requests that rules hold for an admin, newest first. Your reads are recorded."
      noun="requests"
      whenEmpty="A request waits here when a rule with “then: approve” takes a call."
      limit={25}
      isContent
      filters={[
        { name: 'status', label: 'Status', choices: STATUSES },
        { name: 'account', label: 'Account' },
        { name: 'subject', label: 'Subject' },
        { name: 'skill', label: 'Skill', choices: skills.map(({ id }) => id) },
        { name: 'rule', label: 'Rule', placeholder: 'Exact name' },
      ]}
      actions={
        <Button variant="default" component={Link} to={PAGES.rules}>
          See the rules
        </Button>
      }
      columns={COLUMNS}
      row={(approval) => <ApprovalRow approval={approval} />}
    />
  );
}
