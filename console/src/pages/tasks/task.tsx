import { Button, Paper, Tabs } from '@mantine/core';
import { IconDownload } from '@tabler/icons-react';
import { useEffect, useRef } from 'react';
import { useParams, useSearchParams } from 'react-router';
import { api, KEEPS_DIGITS } from '../../api/client';
import { useContent } from '../../api/queries';
import { saveFile } from '../../lists/export-menu';
import { Card, Facts, Page } from '../../components/layout';
import { Json } from '../../components/long-text';
import { PhraseContext, usePhrase } from '../../components/marked';
import { Notice } from '../../components/notice';
import { RefreshButton } from '../../lists/paged-list';
import { Empty, Loaded } from '../../components/states';
import { AccountLink, Name, Status, TextLink } from '../../components/text';
import { formatDuration, isNotFound, type TaskDetail } from '../../contract';
import { linkTo } from '../../links';
import { STATE_LOOKS } from '../../outcomes';
import { useSession } from '../../session/session';
import { Conversation } from './task-conversation';

function ReadersLink({ id }: { id: string }) {
  return <TextLink to={linkTo.changes({ task: id })}>Who has read this task</TextLink>;
}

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
          Context: detail.turns.length > 0 ? tasksOf(contextId, { contextId }) : 'Not kept',
          Audit: <ReadersLink id={id} />,
        }}
      />
    </Card>
  );
}

function Stored({ detail }: { detail: TaskDetail }) {
  const [search] = useSearchParams();
  const phrase = usePhrase(search.get('q') ?? undefined);
  const content = useRef<HTMLDivElement>(null);
  useEffect(() => {
    content.current?.querySelector('mark')?.scrollIntoView({ block: 'center' });
  }, [phrase]);
  return (
    <div className="split">
      <Paper ref={content}>
        <PhraseContext value={phrase}>
          <Tabs defaultValue="conversation" keepMounted={false}>
            <Tabs.List px="xs" pt={4}>
              <Tabs.Tab value="conversation">Conversation</Tabs.Tab>
              <Tabs.Tab value="json">Raw JSON</Tabs.Tab>
            </Tabs.List>
            <Tabs.Panel value="conversation" p="md">
              {detail.turns.length > 0 ? (
                <Conversation detail={detail} />
              ) : (
                <Empty
                  title="This task has no content"
                  about="The retention of its skill or its account is none, or was when it ran."
                />
              )}
            </Tabs.Panel>
            <Tabs.Panel value="json" p="md">
              <Json value={detail.task} />
            </Tabs.Panel>
          </Tabs>
        </PhraseContext>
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
  const query = useContent(['task', id], (signal) =>
    api.call('getTask', { params: { id }, signal }),
  );
  const isGone = isNotFound(query.error);
  const detail = isGone ? undefined : query.data;

  // Reading the task again records the download, and finds out whether it has been erased since.
  async function download() {
    const { data, isSuccess } = await query.refetch();
    if (isSuccess) save(data);
  }

  const actions = detail && (
    <>
      {['working', 'input-required'].includes(detail.state) && <RefreshButton query={query} />}
      <Button
        variant="default"
        leftSection={<IconDownload size={16} />}
        onClick={() => void download()}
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
            about={`By default, a task is kept for ${formatDuration(retention.tasksMs)} after its last turn. Its calls stay in the ledger.`}
          >
            <ReadersLink id={id} />
          </Empty>
        </Paper>
      ) : (
        <Loaded query={query}>{(stored) => <Stored detail={stored} />}</Loaded>
      )}
    </Page>
  );
}
