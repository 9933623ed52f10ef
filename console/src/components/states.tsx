import { Button, EmptyState, Paper, Skeleton, Stack } from '@mantine/core';
import { IconAlertTriangle, IconInbox } from '@tabler/icons-react';
import type { UseQueryResult } from '@tanstack/react-query';
import type { PropsWithChildren, ReactNode } from 'react';
import { Notice } from './notice';
import { Time } from './text';

function Loading() {
  return (
    <Paper p="md" role="status" aria-label="Loading">
      <Stack>
        {['40%', '100%', '100%', '100%', '70%'].map((width, index) => (
          <Skeleton key={index} height={22} width={width} />
        ))}
      </Stack>
    </Paper>
  );
}

export function Empty(props: PropsWithChildren<{ title: string; about?: ReactNode }>) {
  return (
    <EmptyState
      py={40}
      px="md"
      size="sm"
      className="wrapped"
      icon={<IconInbox aria-hidden />}
      withIndicatorBackground
      title={props.title}
      description={props.about}
    >
      {props.children}
    </EmptyState>
  );
}

export function ErrorState({ error, onRetry }: { error: Error; onRetry: () => void }) {
  return (
    <Paper role="alert" py={40} px="xl">
      <EmptyState
        size="sm"
        variant="light"
        color="red"
        className="wrapped"
        icon={<IconAlertTriangle aria-hidden />}
        title="This could not be loaded"
        description={error.message}
      >
        <Button variant="default" onClick={onRetry}>
          Try again
        </Button>
      </EmptyState>
    </Paper>
  );
}

interface LoadedProps<Data> {
  query: UseQueryResult<Data>;
  children: (data: Data) => ReactNode;
}

/** A query's loading and error states. Data that could not be refreshed stays, marked as old. */
export function Loaded<Data>({ query, children }: LoadedProps<Data>) {
  const { data, error, dataUpdatedAt, refetch } = query;
  if (data === undefined) {
    return error ? <ErrorState error={error} onRetry={() => void refetch()} /> : <Loading />;
  }
  return (
    <>
      {error && (
        <Notice tone="warning" title="This may be out of date">
          {error.message} Last read at <Time at={new Date(dataUpdatedAt).toISOString()} />.
        </Notice>
      )}
      {children(data)}
    </>
  );
}
