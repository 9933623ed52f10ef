import { Box, Group, Paper, Stack, Text, ThemeIcon } from '@mantine/core';
import { IconRobot, IconUser } from '@tabler/icons-react';
import { Fragment, use, useMemo, type PropsWithChildren } from 'react';
import { useParams } from 'react-router';
import { api } from '../../api/client';
import { Json, LongText } from '../../components/long-text';
import {
  MarkedName,
  PhraseContext,
  placesByPart,
  placesOf,
  usePlaces,
  type PlacesByPart,
} from '../../components/marked';
import { Notice } from '../../components/notice';
import { TaskFile } from '../../components/task-file';
import { Aside, Name, Time } from '../../components/text';
import { reasonOf, turnsOf, UNDELIVERED, type PartView, type TaskDetail } from '../../contract';

/** Metadata is shown here only if the search phrase is in it. The Raw JSON tab always has it. */
function Metadata({ value }: { value: object | undefined }) {
  const phrase = use(PhraseContext);
  if (!phrase || !value) return null;
  if (placesOf(phrase, JSON.stringify(value, null, 2), true).length === 0) return null;
  return (
    <Paper p="sm">
      <Aside>Metadata</Aside>
      <Json value={value} />
    </Paper>
  );
}

function Part({ part, places }: { part: PartView; places: PlacesByPart }) {
  const { id = '' } = useParams();
  if (part.kind === 'text') return <LongText text={part.text} places={places.get(part)} />;
  if (part.kind === 'file') {
    return <TaskFile file={part.file} readAgain={() => api.call('getTask', { params: { id } })} />;
  }
  return (
    <Paper p="sm">
      <Json value={part.data} />
    </Paper>
  );
}

function Parts({ parts, places }: { parts: PartView[]; places: PlacesByPart }) {
  return (
    <Stack gap="xs">
      {parts.map((part, index) => (
        <Fragment key={index}>
          <Part part={part} places={places} />
          <Metadata value={part.metadata} />
        </Fragment>
      ))}
    </Stack>
  );
}

interface TurnProps {
  side: 'caller' | 'skill';
  name: string;
  at: string | undefined;
}

function Turn({ side, name, at, children }: PropsWithChildren<TurnProps>) {
  const isCaller = side === 'caller';
  return (
    <Group
      component="article"
      aria-label={`From the ${side}`}
      align="flex-start"
      wrap="nowrap"
      gap="sm"
    >
      <ThemeIcon variant="light" color={isCaller ? 'indigo' : 'teal'} radius="xl" size={32}>
        {isCaller ? <IconUser size={18} /> : <IconRobot size={18} />}
      </ThemeIcon>
      <Stack gap={6} flex={1} miw={0}>
        <Group gap="xs" wrap="nowrap" justify="space-between" mih={28}>
          <Box fw={600} miw={0}>
            <Name>{name}</Name>
          </Box>
          <Text size="xs" c="dimmed" className="nowrap">
            {at && <Time at={at} />}
          </Text>
        </Group>
        {children}
      </Stack>
    </Group>
  );
}

function Ending({ detail }: { detail: TaskDetail }) {
  const { state, undelivered } = detail;
  const reason = reasonOf(detail);
  const phrase = use(PhraseContext);
  const inCause = usePlaces(detail.cause ?? '');
  return (
    <>
      {(state === 'failed' || undelivered) && (
        <Notice tone="bad" title={undelivered ? UNDELIVERED : 'The task failed'} quiet>
          <Parts parts={reason} places={placesByPart(phrase, reason)} />
        </Notice>
      )}
      {state === 'input-required' && (
        <Notice tone="info" title="Waiting for the caller's answer" quiet />
      )}
      {detail.cause && (
        <Stack className="inset" gap={4}>
          <Aside>Cause, which the caller does not see</Aside>
          <LongText text={detail.cause} places={inCause} isCode />
        </Stack>
      )}
      {state === 'canceled' && <Notice tone="info" title="The caller canceled" quiet />}
      {state === 'working' && <Notice tone="info" title="Still working" quiet />}
    </>
  );
}

interface ExchangeProps {
  detail: TaskDetail;
  turn: ReturnType<typeof turnsOf>[number];
  isLast: boolean;
}

function Exchange({ detail, turn, isLast }: ExchangeProps) {
  const { at, message, metadata, artifacts, question } = turn;
  const phrase = use(PhraseContext);
  const inReply = placesByPart(phrase, [
    ...artifacts.flatMap(({ parts }) => parts),
    ...(question ?? []),
  ]);
  return (
    <>
      <Turn side="caller" name={detail.subject} at={at}>
        <Stack className="inset" gap="xs">
          <Parts parts={message} places={placesByPart(phrase, message)} />
          <Metadata value={metadata} />
        </Stack>
      </Turn>
      <Turn side="skill" name={detail.skill} at={isLast ? detail.updatedAt : undefined}>
        {artifacts.map(({ artifactId, name, parts }) => (
          <Stack key={artifactId} className="inset" gap={4}>
            <Aside>
              Artifact{name && ': '}
              {name && <MarkedName>{name}</MarkedName>}
            </Aside>
            <Parts parts={parts} places={inReply} />
          </Stack>
        ))}
        {question && (
          <Stack className="inset" gap={4}>
            <Aside>Question</Aside>
            <Parts parts={question} places={inReply} />
          </Stack>
        )}
        {isLast && <Ending detail={detail} />}
      </Turn>
    </>
  );
}

export function Conversation({ detail }: { detail: TaskDetail }) {
  const turns = useMemo(() => turnsOf(detail), [detail]);
  return (
    <Stack gap="lg">
      {turns.map((turn, index) => (
        <Exchange key={index} detail={detail} turn={turn} isLast={index === turns.length - 1} />
      ))}
    </Stack>
  );
}
