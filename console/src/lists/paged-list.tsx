import { Button, Group, Paper } from '@mantine/core';
import { IconChevronLeft, IconChevronRight, IconRefresh } from '@tabler/icons-react';
import type { UseQueryResult } from '@tanstack/react-query';
import type { ReactNode } from 'react';
import { useLocation, useNavigate } from 'react-router';
import { withQuery, type Page } from '../contract';
import type { Filters } from './filters';
import { Empty, Loaded } from '../components/states';
import { DataTable, type Column } from '../components/table';

interface PagerProps {
  filters: Filters;
  next: string | null;
  isByTime: boolean;
}

/**
 * A cursor leads only to the next page, so each history entry keeps the cursors of the earlier
 * pages.
 */
function Pager({ filters, next, isByTime }: PagerProps) {
  const location = useLocation();
  const navigate = useNavigate();
  const { values, cursor } = filters;
  if (!cursor && !next) return null;

  const [first, back, onward] = isByTime
    ? ['Newest', 'Newer', 'Older']
    : ['First', 'Previous', 'Next'];
  const earlier = (location.state as string[] | null) ?? [];
  const go = (to: string | undefined, state: string[]) =>
    void navigate(withQuery(location.pathname, { ...values, cursor: to || undefined }), { state });
  return (
    <Group component="nav" aria-label="Paging" justify="flex-end" gap="xs">
      <Button
        variant="default"
        leftSection={<IconChevronLeft size={16} />}
        disabled={!cursor}
        onClick={() => go(earlier.at(-1), earlier.slice(0, -1))}
      >
        {cursor && earlier.length === 0 ? first : back}
      </Button>
      <Button
        variant="default"
        rightSection={<IconChevronRight size={16} />}
        disabled={!next}
        onClick={() => go(next!, [...earlier, cursor ?? ''])}
      >
        {onward}
      </Button>
    </Group>
  );
}

interface PagedListProps<Item> {
  query: UseQueryResult<Page<Item>>;
  filters: Filters;
  /** What is listed, in the plural. */
  noun: string;
  /** Says why there may be nothing. */
  whenEmpty: ReactNode;
  columns: Column[];
  /** Whether the list is newest first, as most are. */
  isByTime?: boolean;
  row: (item: Item, index: number) => ReactNode;
}

export function PagedList<Item>(props: PagedListProps<Item>) {
  const { query, filters, noun, whenEmpty, columns, row, isByTime = true } = props;
  const emptyTitle = filters.isFiltered ? `No ${noun} match` : `No ${noun} yet`;
  return (
    <Loaded query={query}>
      {({ items, next }) => (
        <>
          <Paper py={4}>
            {items.length > 0 ? (
              <DataTable columns={columns}>{items.map(row)}</DataTable>
            ) : (
              <Empty title={emptyTitle} about={whenEmpty} />
            )}
          </Paper>
          <Pager filters={filters} next={next} isByTime={isByTime} />
        </>
      )}
    </Loaded>
  );
}

export function RefreshButton({ query }: { query: UseQueryResult }) {
  return (
    <Button
      variant="default"
      leftSection={<IconRefresh size={16} />}
      loading={query.isRefetching}
      onClick={() => void query.refetch()}
    >
      Refresh
    </Button>
  );
}
