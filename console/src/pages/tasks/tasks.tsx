import { Anchor, Paper, Progress, Table, Text } from '@mantine/core';
import { useState } from 'react';
import { Link } from 'react-router';
import { api } from '../../api/client';
import { Marks, placesOf, usePhrase } from '../../components/marked';
import { RetentionNotice } from '../../lists/retention-notice';
import { LinkRow } from '../../components/table';
import { AccountLink, Aside, Name, Status, Time } from '../../components/text';
import {
  formatDuration,
  TASK_STATES,
  type SearchProgress,
  type TasksQuery,
  type TaskSummary,
} from '../../contract';
import { linkTo } from '../../links';
import { ListPage } from '../../lists/list-page';
import { STATE_LOOKS } from '../../outcomes';
import { useSession } from '../../session/session';

const COLUMNS = [
  { label: 'Conversation' },
  { label: 'Account', width: '18%' },
  { label: 'State and skill', width: 160 },
  { label: 'Started', width: 218 },
];

const STATES = TASK_STATES.map((value) => ({ value, label: STATE_LOOKS[value].label }));

/** Highlights the phrase in an excerpt, which may be text or a fragment of JSON. */
function Match({ text, q }: { text: string; q: string }) {
  const phrase = usePhrase(q);
  const inText = placesOf(phrase, text);
  return (
    <Text size="xs" c="dimmed" dir="auto" className="wrapped">
      <Marks text={text} places={inText.length > 0 ? inText : placesOf(phrase, text, true)} />
    </Text>
  );
}

function TaskRow({ task, q }: { task: TaskSummary; q: string | undefined }) {
  const { id, account, subject, request, reply, match } = task;
  return (
    <LinkRow to={linkTo.task(id, q)}>
      <Table.Td>
        <Anchor component={Link} to={linkTo.task(id, q)} dir="auto" className="excerpt">
          {request.trim() || 'An empty message'}
        </Anchor>
        {match !== null && q ? (
          <Match text={match} q={q} />
        ) : (
          <Text size="xs" c="dimmed" dir="auto" className="excerpt">
            {reply}
          </Text>
        )}
      </Table.Td>
      <Table.Td>
        <AccountLink id={account} />
        <Aside>{subject !== account && <Name>{subject}</Name>}</Aside>
      </Table.Td>
      <Table.Td>
        <Status {...STATE_LOOKS[task.state]} />
        {task.undelivered && <Aside>Answer not delivered</Aside>}
        <Aside>
          <Name>{task.skill}</Name>
        </Aside>
      </Table.Td>
      <Table.Td>
        <Time at={task.createdAt} />
      </Table.Td>
    </LinkRow>
  );
}

function Searching({ fraction, reached }: SearchProgress) {
  return (
    <Paper p="md">
      <Text size="sm" mb="xs">
        Searching: {Math.floor(100 * fraction)}%, back to <Time at={reached} />
      </Text>
      <Progress aria-label="Searched so far" value={100 * fraction} />
    </Paper>
  );
}

export function TasksPage() {
  const { skills, retention } = useSession().gateway;
  const [progress, setProgress] = useState<SearchProgress>();

  function search(query: TasksQuery, signal: AbortSignal) {
    setProgress(undefined);
    return api.searchTasks(query, setProgress, signal).finally(() => setProgress(undefined));
  }

  return (
    <ListPage
      route="listTasks"
      title="Tasks"
      about="What callers asked and what came back, newest first. Your reads and searches are recorded."
      whenEmpty={`By default, a task is kept for ${formatDuration(retention.tasksMs)} after its last turn.`}
      limit={25}
      isContent
      read={search}
      filters={[
        { name: 'q', placeholder: 'A phrase from the conversation, then Enter', width: '100%' },
        'period',
        { name: 'account', label: 'Account' },
        { name: 'subject', label: 'Subject' },
        { name: 'skill', label: 'Skill', choices: skills.map(({ id }) => id) },
        { name: 'state', label: 'State', choices: STATES },
        { name: 'contextId', label: 'Context', hidden: true },
      ]}
      columns={COLUMNS}
      row={(task, { q }) => <TaskRow task={task} q={q} />}
    >
      {({ values }) => (
        <>
          <RetentionNotice period={values} kept="tasks" />
          {progress && <Searching {...progress} />}
        </>
      )}
    </ListPage>
  );
}
