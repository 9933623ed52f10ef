// A card's list, which grows by a page when its reader asks for older items.

import { Button, type ButtonProps } from '@mantine/core';
import { useInfiniteQuery, type UseInfiniteQueryResult } from '@tanstack/react-query';
import type { Page } from '../contract';

const REFRESH_MS = 5000;

/** Its data is the first page, with the items of every page that has been read. */
export function useGrowingList<Reply extends Page<unknown>>(
  queryKey: string[],
  read: (cursor: string | undefined, signal: AbortSignal) => Promise<Reply>,
) {
  return useInfiniteQuery({
    queryKey,
    queryFn: ({ pageParam, signal }) => read(pageParam, signal),
    initialPageParam: undefined as string | undefined,
    getNextPageParam: ({ next }) => next,
    select: ({ pages }): Reply => ({ ...pages[0]!, items: pages.flatMap(({ items }) => items) }),
    refetchInterval: REFRESH_MS,
  });
}

type ShowOlderProps = ButtonProps & { query: UseInfiniteQueryResult; noun: string };

export function ShowOlder({ query, noun, ...spacing }: ShowOlderProps) {
  if (!query.hasNextPage) return null;
  return (
    <Button
      variant="subtle"
      loading={query.isFetchingNextPage}
      onClick={() => void query.fetchNextPage()}
      {...spacing}
    >
      Show older {noun}
    </Button>
  );
}
