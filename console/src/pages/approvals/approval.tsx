import { Button, Group, Paper, Stack, Text } from '@mantine/core';
import { useMemo, useState } from 'react';
import { useNavigate, useParams } from 'react-router';
import { api, digitsOf, KEEPS_DIGITS } from '../../api/client';
import { useContent } from '../../api/queries';
import { DialogButton, WriteDialog, type DialogProps } from '../../components/dialog';
import { Card, Facts, Page } from '../../components/layout';
import { Notice } from '../../components/notice';
import { Empty, Loaded } from '../../components/states';
import { TaskFile } from '../../components/task-file';
import { AccountLink, Aside, Name, Reason, Status, TextLink, Time } from '../../components/text';
import {
  cautionsAbout,
  countOf,
  isNotFound,
  PAGES,
  sectionsOf,
  type ApprovalView,
  type Section,
} from '../../contract';
import { linkTo } from '../../links';
import { RefreshButton } from '../../lists/paged-list';
import { APPROVAL_LOOKS } from '../../outcomes';
import { useSession } from '../../session/session';
import { appOf } from './approvals';
import { RequestSection } from './request';

// A larger request can take a browser seconds to lay out, so it is shown when asked for.
const MOST_FIELDS = 1000;
const MOST_CHARACTERS = 50_000;

const ROUNDING = 'This browser may round numbers of over 15 digits. The command line does not.';

const DECISIONS = {
  Approve: {
    route: 'approveApproval',
    effect: 'It runs once, when its caller sends it again.',
    done: 'Approved. It runs when its caller sends it again.',
    reasonHint: undefined,
  },
  Deny: {
    route: 'denyApproval',
    effect: 'Its caller is told so on asking again, and is shown your reason.',
    done: 'Denied. Its caller is told so on asking again.',
    reasonHint: 'Shown to the caller, and kept under Changes',
  },
} as const;

interface Props {
  approval: ApprovalView;
}

function DecisionDialog(props: Props & DialogProps & { action: keyof typeof DECISIONS }) {
  const { approval, action, onClose } = props;
  const { route, effect, done, reasonHint } = DECISIONS[action];
  const navigate = useNavigate();

  async function write(reason: string | undefined) {
    await api.call(route, { params: { id: approval.id }, body: { reason } });
    void navigate(linkTo.approvals({ status: 'waiting' }));
    return done;
  }

  return (
    <WriteDialog
      title={`${action} this request?`}
      about={`${approval.skill}, for ${approval.subject}`}
      isDestructive={action === 'Deny'}
      isIdempotent
      {...{ action, reasonHint, write, onClose }}
    >
      <Text size="sm">{effect} The decision cannot be changed.</Text>
    </WriteDialog>
  );
}

function sizeOf(sections: Section[]) {
  const fields = sections.flatMap((section) => section.fields);
  const characters = fields.reduce((sum, { label, value = '' }) => sum + (label + value).length, 0);
  return { fields: fields.length, characters };
}

/** The buttons come after the request, so that nothing is approved unseen. */
function Request({ approval }: Props) {
  const { id, status, parts } = approval;
  const { may } = useSession();
  const sections = useMemo(() => sectionsOf(approval, digitsOf), [approval]);
  const { fields, characters } = sizeOf(sections);
  const [isShown, setShown] = useState(fields <= MOST_FIELDS && characters <= MOST_CHARACTERS);
  const cautions = [...cautionsAbout(approval, sections), ...(KEEPS_DIGITS ? [] : [ROUNDING])];
  const files = (parts ?? []).flatMap((part) => (part.kind === 'file' ? part.file : []));
  const readAgain = () => api.call('getApproval', { params: { id } });
  const dialogFor = (action: keyof typeof DECISIONS) => (onClose: () => void) => (
    <DecisionDialog {...{ approval, action, onClose }} />
  );
  return (
    <Card title="Request">
      <Stack gap="sm">
        {parts === null && <Aside>Its content is no longer stored.</Aside>}
        {cautions.length > 0 && (
          <Notice tone="warning" quiet>
            {cautions.map((caution) => (
              <div key={caution}>{caution}</div>
            ))}
          </Notice>
        )}
        {isShown ? (
          sections.map((section, index) => <RequestSection key={index} {...section} />)
        ) : (
          <Button variant="default" onClick={() => setShown(true)}>
            Show this long request: {countOf(fields, 'field')}, {countOf(characters, 'character')}
          </Button>
        )}
        {files.map(
          (file, index) => file.bytes && <TaskFile key={index} {...{ file, readAgain }} />,
        )}
        {status === 'waiting' && may('approveApproval') && (
          <Group justify="flex-end" gap="xs">
            <DialogButton dialog={dialogFor('Deny')}>Deny…</DialogButton>
            <DialogButton variant="filled" disabled={!isShown} dialog={dialogFor('Approve')}>
              Approve…
            </DialogButton>
          </Group>
        )}
      </Stack>
    </Card>
  );
}

function Details({ approval }: Props) {
  const { status, account, subject, taskId, decidedAt, reason } = approval;
  const app = appOf(approval);
  const facts = {
    Status: <Status {...APPROVAL_LOOKS[status]} />,
    'Asked by': (
      <>
        {subject !== account && (
          <>
            <Name whole>{subject}</Name> of{' '}
          </>
        )}
        <AccountLink id={account} whole />
      </>
    ),
    ...(app && { App: <Name whole>{app}</Name> }),
    Rule: <TextLink to={PAGES.rules}>{approval.rule}</TextLink>,
    Asked: <Time at={approval.createdAt} />,
    ...(status !== 'used' && { Expires: <Time at={approval.expiresAt} /> }),
    ...(taskId && {
      Task: (
        <TextLink to={linkTo.task(taskId)}>
          {status === 'used' ? 'Open task' : 'Open the task that it answers'}
        </TextLink>
      ),
    }),
    ...(decidedAt && {
      Decided: (
        <>
          <Time at={decidedAt} /> by <Name whole>{approval.decidedBy ?? ''}</Name>
          <div>{reason && <Reason>{reason}</Reason>}</div>
        </>
      ),
    }),
  };
  return (
    <Card title="Details">
      <Facts facts={facts} />
    </Card>
  );
}

export function ApprovalPage() {
  const { id = '' } = useParams();
  const query = useContent(['approval', id], (signal) =>
    api.call('getApproval', { params: { id }, signal }),
  );
  return (
    <Page
      title="Request for approval"
      heading={query.data && `Request to run ${query.data.skill}`}
      about={<Name whole>{id}</Name>}
      actions={<RefreshButton query={query} />}
    >
      {isNotFound(query.error) ? (
        <Paper>
          <Empty title="No such request" about="It has expired, was erased, or never existed." />
        </Paper>
      ) : (
        <Loaded query={query}>
          {(approval) => (
            <div className="split">
              <Request key={id} approval={approval} />
              <Details approval={approval} />
            </div>
          )}
        </Loaded>
      )}
    </Page>
  );
}
