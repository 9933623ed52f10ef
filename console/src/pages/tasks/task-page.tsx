import { Button, Paper, Tabs } from '@mantine/core';
import { IconDownload } from '@tabler/icons-react';
import { useParams } from 'react-router';
import { isNotFound, send } from '../../api/client';
import { saveFile } from '../../api/download';
import { KEEPS_DIGITS, parseExactly } from '../../api/exact-json';
import { linkTo } from '../../api/links';
import { useRecorded } from '../../api/queries';
import type { TaskDetail } from '../../api/shared';
import { Card, Facts, Page } from '../../components/layout';
import { Notice } from '../../components/notice';
import { RefreshButton } from '../../components/paged-list';
import { Empty, Loaded } from '../../components/states';
import { AccountLink, Name, Status, TextLink } from '../../components/text';
import { STATE_LOOKS } from '../../format/outcomes';
import { formatSpan } from '../../format/time';
import { useSession } from '../../session/session';
import { Json } from './content';
import { Conversation } from './conversation';

function Details({ detail }: { detail: TaskDetail }) {
  const { id, account, subject, contextId } = detail;
  const tasksOf = (name: string, filter: object) => (
    <TextLink to={linkTo.tasks({ account, subject, ...filter })}>
      <Name whole>{name}</Name>
    </TextLink>
  );
  return (
    <Card title="Details">
      <Facts
        facts={{
          State: <Status {...STATE_LOOKS[detail.state]} />,
          Account: <AccountLink id={account} whole />,
          Subject: tasksOf(subject, {}),
          Context: tasksOf(contextId, { contextId }),
          Audit: <TextLink to={linkTo.changes({ task: id })}>Who has read this task</TextLink>,
        }}
      />
    </Card>
  );
}

function Stored({ detail }: { detail: TaskDetail }) {
  return (
    <div className="split">
      <Paper>
        <Tabs defaultValue="conversation" keepMounted={false}>
          <Tabs.List px="xs" pt={4}>
            <Tabs.Tab value="conversation">Conversation</Tabs.Tab>
            <Tabs.Tab value="json">Raw JSON</Tabs.Tab>
          </Tabs.List>
          <Tabs.Panel value="conversation" p="md">
            <Conversation detail={detail} />
          </Tabs.Panel>
          <Tabs.Panel value="json" p="md">
            <Json value={detail.task} />
          </Tabs.Panel>
        </Tabs>
      </Paper>
      <Details detail={detail} />
    </div>
  );
}

function save({ id, task }: TaskDetail): void {
  const json = new Blob([JSON.stringify(task, null, 2)], { type: 'application/json' });
  saveFile(json, `task-${id}.json`);
}

export function TaskPage() {
  const { id = '' } = useParams();
  const { retention } = useSession().gateway;
  const query = useRecorded(['task', id], async (signal) => {
    const response = await send('getTask', { params: { id }, signal });
    return parseExactly(await response.text()) as TaskDetail;
  });
  const isGone = isNotFound(query.error);
  const detail = isGone ? undefined : query.data;
  const actions = detail && (
    <>
      {detail.state === 'working' && <RefreshButton query={query} />}
      <Button
        variant="default"
        leftSection={<IconDownload size={16} />}
        onClick={() => save(detail)}
      >
        Download JSON
      </Button>
    </>
  );
  return (
    <Page title="Task" about={<Name whole>{id}</Name>} actions={actions}>
      {detail && !KEEPS_DIGITS && (
        <Notice tone="warning" title="This browser may round long numbers">
          That affects numbers of over 15 digits in data, here and in the download. An export from
          the list of tasks keeps every digit.
        </Notice>
      )}
      {isGone ? (
        <Paper>
          <Empty
            title="This task has expired, was erased, or never existed"
            about={`A task is kept for ${formatSpan(retention.tasksMs)} after it finishes. Its call stays in the ledger.`}
          />
        </Paper>
      ) : (
        <Loaded query={query}>{(stored) => <Stored detail={stored} />}</Loaded>
      )}
    </Page>
  );
}
