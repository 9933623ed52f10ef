import { Group, Paper, Progress, SegmentedControl, Stack, Text, Title } from '@mantine/core';
import { Empty, ErrorState } from '../components/states';
import { ReplayReport } from './replay-report';
import type { useReplay } from './use-replay';

const PERIODS = [
  { value: '1h', label: '1 hour' },
  { value: '24h', label: '24 hours' },
  { value: '7d', label: '7 days' },
  { value: '30d', label: '30 days' },
];

interface ReplayPanelProps {
  /** Null until there are limits to try. */
  replay: ReturnType<typeof useReplay> | null;
  period: string;
  onPeriod: (period: string) => void;
}

function Content({ replay }: Pick<ReplayPanelProps, 'replay'>) {
  if (!replay) {
    const about = 'Past calls are then tried against it, to show who would have been refused.';
    return <Empty title="Enter a limit" about={about} />;
  }
  if (replay.result) return <ReplayReport result={replay.result} />;
  if (replay.error) return <ErrorState error={replay.error} onRetry={replay.retry} />;
  return (
    <Stack gap="xs" p={64}>
      <Text size="sm" c="dimmed" ta="center">
        Replaying past calls…
      </Text>
      <Progress aria-label="Replay progress" value={replay.fraction * 100} />
    </Stack>
  );
}

export function ReplayPanel({ replay, period, onPeriod }: ReplayPanelProps) {
  return (
    <Paper component="section" aria-label="Replay" p="md" flex={1} miw={420} mih={535}>
      <Group justify="space-between" mb="sm">
        <Title order={3}>Replay of the last</Title>
        <SegmentedControl
          aria-label="Period to replay"
          size="xs"
          data={PERIODS}
          value={period}
          onChange={onPeriod}
        />
      </Group>
      <Content replay={replay} />
    </Paper>
  );
}
