import { QueryClient, useQuery } from '@tanstack/react-query';
import { useLocation } from 'react-router';
import type { ApiRequest, RouteName } from '../contract';
import { api } from './client';

const RECORDED = 'recorded';

export function createQueryClient(): QueryClient {
  // A gateway on this machine answers even when the browser believes that it is offline.
  const networkMode = 'always';
  return new QueryClient({
    defaultOptions: { queries: { retry: false, networkMode }, mutations: { networkMode } },
  });
}

/** A read that the gateway does not record, and that can therefore be polled. */
export function useLive<Name extends RouteName>(
  name: Name,
  request: ApiRequest<Name>,
  everyMs: number,
) {
  return useQuery({
    queryKey: [name, request],
    queryFn: ({ signal }) => api.call(name, { ...request, signal }),
    refetchInterval: everyMs,
  });
}

const KEPT_FOR_BACK_MS = 300_000;

/**
 * Query options for a read that the gateway records. It is made once for each visit to a page, and
 * Back reuses the reply, unless that is callers' content, which may have been erased meanwhile.
 */
export function useRecordedOptions(key: unknown, isContent = false) {
  const visit = useLocation().key;
  return {
    queryKey: [RECORDED, visit, key],
    staleTime: Infinity,
    gcTime: isContent ? 0 : KEPT_FOR_BACK_MS,
    refetchOnWindowFocus: false,
    refetchOnReconnect: false,
  };
}

/** A recorded read of what callers wrote. */
export function useContent<Data>(key: unknown, read: (signal: AbortSignal) => Promise<Data>) {
  return useQuery({ ...useRecordedOptions(key, true), queryFn: ({ signal }) => read(signal) });
}

/**
 * Drops cached reads after a write that may have succeeded, so that Back does not show stale data.
 */
export function forgetReads(client: QueryClient): Promise<void> {
  client.removeQueries({ queryKey: [RECORDED] });
  return client.invalidateQueries();
}
