import { useQuery } from '@tanstack/react-query';
import { api, isNotFound } from '../../api/client';
import { useLive } from '../../api/queries';

/** Null for an account that the gateway has not seen, which an admin may still set up. */
export function useAccount(id: string) {
  return useQuery({
    queryKey: ['account', id],
    queryFn: ({ signal }) =>
      api('getAccount', { params: { id }, signal }).catch((error: Error) => {
        if (isNotFound(error)) return null;
        throw error;
      }),
    refetchInterval: ({ state }) => (state.data ? 2000 : 15_000),
  });
}

export function useRecentUsage(account: string) {
  const query = { account, from: '24h', bucket: 'hour', groupBy: 'outcome' };
  return useLive('getUsage', { query }, 30_000);
}
