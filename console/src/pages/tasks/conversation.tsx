import { Box, Group, Stack, Text, ThemeIcon } from '@mantine/core';
import { IconRobot, IconUser } from '@tabler/icons-react';
import type { PropsWithChildren } from 'react';
import type { TaskDetail } from '../../api/shared';
import { Notice } from '../../components/notice';
import { Aside, Name, Time } from '../../components/text';
import { Parts } from './content';

interface TurnProps {
  side: 'caller' | 'skill';
  name: string;
  at: string;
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
            <Time at={at} />
          </Text>
        </Group>
        {children}
      </Stack>
    </Group>
  );
}

export function Conversation({ detail }: { detail: TaskDetail }) {
  const { history = [], artifacts = [], status } = detail.task;
  const request = history.find(({ role }) => role === 'user');
  return (
    <Stack gap="lg">
      <Turn side="caller" name={detail.subject} at={detail.createdAt}>
        <div className="inset">
          <Parts parts={request?.parts ?? []} />
        </div>
      </Turn>
      <Turn side="skill" name={detail.skill} at={detail.updatedAt}>
        {artifacts.map(({ artifactId, name, parts }) => (
          <Stack key={artifactId} className="inset" gap={4}>
            <Aside>
              Artifact{name && ': '}
              {name && <Name whole>{name}</Name>}
            </Aside>
            <Parts parts={parts} runOn />
          </Stack>
        ))}
        {status.state === 'failed' && (
          <Notice tone="bad" title="The task failed" quiet>
            <Parts parts={status.message?.parts ?? []} />
          </Notice>
        )}
        {status.state === 'canceled' && <Notice tone="info" title="The caller canceled" quiet />}
        {status.state === 'working' && <Notice tone="info" title="Still working" quiet />}
      </Turn>
    </Stack>
  );
}
