import { Box, Group, Progress, Stack, Text } from '@mantine/core';
import { Aside, Name, Until } from '../components/text';
import {
  awaitsRunningCalls,
  describeUse,
  formatDuration,
  formatFigure,
  isFull,
  isRolling,
  LIMIT_SOURCES,
  NEARLY_FULL,
  shareUsed,
  type LimitUseView,
} from '../contract';
import { OUTCOME_LOOKS } from '../outcomes';

export function colorOf(use: LimitUseView): string {
  return isFull(use) ? OUTCOME_LOOKS.rate_limited.color : colorOfShare(shareUsed(use));
}

export function colorOfShare(share: number): string {
  return share >= NEARLY_FULL ? OUTCOME_LOOKS.rate_limited.color : 'indigo.5';
}

function describeWait(use: LimitUseView): string {
  if (use.limit === null || Number(use.used) === 0 || awaitsRunningCalls(use)) return '';
  return `${isRolling(use.window) ? 'A slot frees' : 'Frees'} in ${formatDuration(use.freesInMs)}`;
}

function Bar({ label, use }: { label: string; use: LimitUseView }) {
  const value = Math.min(100, 100 * shareUsed(use));
  return <Progress my={4} aria-label={label} color={colorOf(use)} value={value} />;
}

/** The members who have used the most of a per-member limit. */
function MemberBars({ use }: { use: LimitUseView }) {
  return (
    <Stack gap={0} my={4}>
      {use.members?.map(({ subject, used }) => (
        <Group key={subject} gap="sm" wrap="nowrap" fz="xs">
          <Box w="32%" miw={0}>
            <Name>{subject}</Name>
          </Box>
          <Box flex={1}>
            <Bar label={`Use of ${use.written} by ${subject}`} use={{ ...use, used }} />
          </Box>
          <Box w={76} className="figure">
            {formatFigure(used)}
          </Box>
        </Group>
      ))}
      {use.hasMoreMembers && <Aside>These are the busiest members. Others have used less.</Aside>}
    </Stack>
  );
}

export function LimitBar({ pool, use }: { pool: string; use: LimitUseView }) {
  const { scope, limit, source, until, written } = use;
  return (
    <div>
      <Group justify="space-between" gap="xs">
        <Text size="sm">{describeUse(use)}</Text>
        <Text size="sm" className="nowrap">
          {describeWait(use)}
        </Text>
      </Group>
      {limit !== null && scope === 'account' && (
        <Bar label={`Use of ${written} in ${pool}`} use={use} />
      )}
      {limit !== null && scope === 'member' && <MemberBars use={use} />}
      <Aside>
        From {LIMIT_SOURCES[source].long} {until && <Until at={until} />}
      </Aside>
    </div>
  );
}
