import { Group, Paper, Progress, SegmentedControl, Stack, Text, Title } from '@mantine/core';
import { useDebouncedValue } from '@mantine/hooks';
import { skipToken, useQuery } from '@tanstack/react-query';
import { useState } from 'react';
import { api } from '../api/client';
import { Notice } from '../components/notice';
import { Empty, ErrorState } from '../components/states';
import { refusalStatus, type ReplayBody } from '../contract';
import { BillReport } from './bill-report';
import { ReplayReport } from './replay-report';

const TYPING_PAUSE_MS = 350;

/**
 * Replays `body` once typing pauses, and again when the `etag` of its plan or account changes. It
 * never returns the result of any other body.
 */
export function useReplay(body: ReplayBody | null, etag?: string) {
  const key = JSON.stringify([body, etag]);
  const [pausedAt] = useDebouncedValue(key, TYPING_PAUSE_MS);
  const [progress, setProgress] = useState({ key, fraction: 0 });
  const { data, error, refetch } = useQuery({
    queryKey: ['replay', key],
    queryFn:
      body && key === pausedAt
        ? ({ signal }) => api.replay(body, ({ fraction }) => setProgress({ key, fraction }), signal)
        : skipToken,
    staleTime: 'static',
    refetchOnWindowFocus: false,
    gcTime: 0,
  });
  const fraction = progress.key === key ? progress.fraction : 0;
  return { result: data, error, fraction, retry: () => void refetch() };
}

export const PERIODS = [
  { value: '1h', label: '1 hour' },
  { value: '24h', label: '24 hours' },
  { value: '7d', label: '7 days' },
  { value: '30d', label: '30 days' },
];

const SUBJECTS = {
  limit: { Report: ReplayReport, shows: 'who would have been refused' },
  price: { Report: BillReport, shows: 'what each account would have paid' },
};

interface ReplayPanelProps {
  subject: keyof typeof SUBJECTS;
  /** Null until the form holds enough to replay. */
  replay: ReturnType<typeof useReplay> | null;
  period: string;
  onPeriod: (period: string) => void;
}

function Content({ subject, replay }: Pick<ReplayPanelProps, 'subject' | 'replay'>) {
  const { Report, shows } = SUBJECTS[subject];
  if (!replay) {
    const about = `Past calls are then tried against it, to show ${shows}.`;
    return <Empty title={`Enter a ${subject}`} about={about} />;
  }
  if (replay.result?.attempts === 0) {
    const about = `No call that this ${subject} would apply to was attempted in this period.`;
    return <Empty title="Nothing to replay" about={about} />;
  }
  if (replay.result) return <Report result={replay.result} />;
  if (refusalStatus(replay.error) === 400) {
    return (
      <Notice tone="bad" title={`This ${subject} cannot be tried`}>
        {replay.error?.message}
      </Notice>
    );
  }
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

export function ReplayPanel({ subject, replay, period, onPeriod }: ReplayPanelProps) {
  return (
    <Paper
      component="section"
      aria-label="Replay"
      p="md"
      flex={1}
      miw="min(420px, 100%)"
      mih="min(535px, 100dvh - 225px)"
    >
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
      <Content subject={subject} replay={replay} />
    </Paper>
  );
}
