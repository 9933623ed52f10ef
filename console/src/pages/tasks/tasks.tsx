import { Anchor, Paper, Progress, Table, Text } from '@mantine/core';
import { useState } from 'react';
import { Link } from 'react-router';
import { api } from '../../api/client';
import { useContent } from '../../api/queries';
import { ExportMenu, listExports } from '../../lists/export-menu';
import {
  ChoiceFilter,
  FilterBar,
  SearchFilter,
  TextFilter,
  useFilters,
} from '../../lists/filters';
import { Page } from '../../components/layout';
import { Marks, placesOf, usePhrase } from '../../components/marked';
import { PagedList, RefreshButton } from '../../lists/paged-list';
import { PeriodFilter } from '../../lists/period-filter';
import { RetentionNotice } from '../../lists/retention-notice';
import { LinkRow } from '../../components/table';
import { AccountLink, Aside, Name, Status, Time } from '../../components/text';
import { formatDuration, TASK_STATES, type SearchProgress, type TaskSummary } from '../../contract';
import { linkTo } from '../../links';
import { STATE_LOOKS } from '../../outcomes';
import { useSession } from '../../session/session';

const COLUMNS = [
  { label: 'Conversation' },
  { label: 'Account', width: '18%' },
  { label: 'State and skill', width: 160 },
  { label: 'Started', width: 218 },
];

const STATES = TASK_STATES.map((value) => ({ value, label: STATE_LOOKS[value].label }));

/** The excerpt may be of text or of JSON, and is cut anywhere. */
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
  const filters = useFilters([
    'q',
    'from',
    'to',
    'account',
    'subject',
    'skill',
    'state',
    'contextId',
  ]);
  const { values, cursor } = filters;
  const wanted = { ...values, cursor, limit: 25 };
  const [progress, setProgress] = useState<SearchProgress>();
  const query = useContent(['tasks', wanted], (signal) => {
    setProgress(undefined);
    return api.searchTasks(wanted, setProgress, signal);
  });
  const skillIds = skills.map(({ id }) => id);
  return (
    <Page
      title="Tasks"
      about="What callers asked and what came back, newest first. Your reads and searches are recorded."
      actions={
        <>
          <RefreshButton query={query} />
          <ExportMenu exports={listExports('listTasks', 'tasks', values)} />
        </>
      }
    >
      <FilterBar filters={filters}>
        <SearchFilter
          filters={filters}
          placeholder="A phrase from the conversation, then Enter"
          w="100%"
        />
        <PeriodFilter filters={filters} />
        <TextFilter filters={filters} name="account" label="Account" />
        <TextFilter filters={filters} name="subject" label="Subject" />
        <ChoiceFilter filters={filters} name="skill" label="Skill" choices={skillIds} />
        <ChoiceFilter filters={filters} name="state" label="State" choices={STATES} />
        {values.contextId && <TextFilter filters={filters} name="contextId" label="Context" />}
      </FilterBar>
      <RetentionNotice period={values} kept="tasks" />
      {query.isFetching && progress && <Searching {...progress} />}
      <PagedList
        query={query}
        filters={filters}
        noun="tasks"
        whenEmpty={`A task is kept for ${formatDuration(retention.tasksMs)} after its last turn.`}
        columns={COLUMNS}
        row={(task) => <TaskRow key={task.id} task={task} q={values.q} />}
      />
    </Page>
  );
}
