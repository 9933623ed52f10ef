import { useDebouncedValue } from '@mantine/hooks';
import { skipToken, useQuery } from '@tanstack/react-query';
import { useState } from 'react';
import { replay } from '../api/replay';
import type { ReplayBody } from '../api/shared';

const TYPING_PAUSE_MS = 350;

/** Replays `body` once typing pauses. It never returns the result of any other body. */
export function useReplay(body: ReplayBody | null) {
  const key = JSON.stringify(body);
  const [pausedAt] = useDebouncedValue(key, TYPING_PAUSE_MS);
  const [progress, setProgress] = useState({ key, fraction: 0 });
  const { data, error, refetch } = useQuery({
    queryKey: ['replay', key],
    queryFn:
      body && key === pausedAt
        ? ({ signal }) => replay(body, signal, (fraction) => setProgress({ key, fraction }))
        : skipToken,
    staleTime: 'static',
    refetchOnWindowFocus: false,
    gcTime: 0,
  });
  const fraction = progress.key === key ? progress.fraction : 0;
  return { result: data, error, fraction, retry: () => void refetch() };
}
