import { Button, Paper, SimpleGrid, Stack } from '@mantine/core';
import { useMutation, useQueryClient } from '@tanstack/react-query';
import { useEffect } from 'react';
import { api } from '../api/client';
import { useLive } from '../api/queries';
import { Card, Facts, Page } from '../components/layout';
import { Notice } from '../components/notice';
import { Empty, Loaded } from '../components/states';
import { Aside, Name, Status, Time } from '../components/text';
import {
  droppedPhrase,
  formatCount,
  formatLatency,
  PAUSED_ADVICE,
  recoveryAdvice,
  type DroppedEntries,
  type EventType,
  type WebhookView,
} from '../contract';
import type { Look } from '../outcomes';
import { useSession } from '../session/session';

const REFRESH_MS = 3000;
// An old result would pass for the receiver's present state.
const RESULT_SHOWN_MS = 60_000;

const LOOKS: Record<WebhookView['status'], Look> = {
  ok: { label: 'Working', color: 'teal.6' },
  failing: { label: 'Failing', color: 'red.7' },
  dropping: { label: 'Dropped events', color: 'red.7' },
  paused: { label: 'Paused', color: 'yellow.7' },
};
const UNTRIED: Look = { label: 'Nothing sent yet', color: 'gray.5' };

const EVENT_WORDS: Record<EventType, string> = {
  'quota.threshold': 'Quota thresholds',
  change: 'Changes',
  calls: 'Calls',
  'approval.requested': 'Requests for approval',
  checkpoint: 'Checkpoints',
};

const timeOr = (otherwise: string, at: string | null) => (at ? <Time at={at} /> : otherwise);

function Standing({ webhook }: { webhook: WebhookView }) {
  const { origin, status, events, waitingSince, nextAttemptAt, lastDeliveredAt, lastError } =
    webhook;
  const look = status === 'ok' && lastDeliveredAt === null ? UNTRIED : LOOKS[status];
  const state = (
    <>
      <Status {...look} />
      {nextAttemptAt && (
        <Aside>
          Next attempt at <Time at={nextAttemptAt} style="seconds" />
        </Aside>
      )}
    </>
  );
  const backlog = events.map(({ type, backlog }) => (
    <div key={type}>
      {EVENT_WORDS[type]}: {formatCount(backlog)}
    </div>
  ));
  const error = lastError && (
    <div>
      {lastError.message}
      <Aside>
        <Time at={lastError.at} />
      </Aside>
    </div>
  );
  return (
    <SimpleGrid cols={{ base: 1, sm: 3 }}>
      <Facts facts={{ Status: <div>{state}</div>, Receiver: <Name whole>{origin}</Name> }} />
      <Facts
        facts={{
          Backlog: <div>{backlog}</div>,
          ...(waitingSince && { 'Waiting since': <Time at={waitingSince} /> }),
        }}
      />
      <Facts
        facts={{
          'Last delivered': timeOr('Never', lastDeliveredAt),
          'Last error': error ?? 'None',
        }}
      />
    </SimpleGrid>
  );
}

function Dropped({ entries }: { entries: DroppedEntries }) {
  const { firstAt, lastAt } = entries;
  return (
    <Notice tone="warning" title={`Dropped: ${droppedPhrase(entries)}`} quiet>
      <div>{recoveryAdvice(entries)}</div>
      First dropped: <Time at={firstAt} />. Last: <Time at={lastAt} />.
    </Notice>
  );
}

function WebhookCard({ webhook }: { webhook: WebhookView }) {
  const { may } = useSession();
  const client = useQueryClient();
  const test = useMutation({
    mutationFn: () => api.call('testWebhook', { params: { name: webhook.name } }),
    onSettled: () => client.invalidateQueries({ queryKey: ['listWebhooks'] }),
  });
  const { isPending, submittedAt, reset } = test;
  useEffect(() => {
    if (isPending) return;
    const timer = setTimeout(reset, RESULT_SHOWN_MS);
    return () => clearTimeout(timer);
  }, [isPending, reset]);
  const testedAt = <Time at={new Date(submittedAt).toISOString()} style="seconds" />;
  const button = may('testWebhook') && (
    <Button variant="default" size="xs" loading={test.isPending} onClick={() => test.mutate()}>
      Send a test event
    </Button>
  );
  return (
    <Card title={webhook.name} aside={button}>
      <Stack>
        {test.error && (
          <Notice tone="bad">
            {testedAt}: {test.error.message}
          </Notice>
        )}
        {test.data && (
          <Notice tone={test.data.delivered ? 'good' : 'bad'}>
            {testedAt}:{' '}
            {test.data.delivered
              ? `The receiver accepted the test event in ${formatLatency(test.data.durationMs)}.`
              : `The receiver did not accept the test event. ${test.data.error}.`}
          </Notice>
        )}
        {webhook.pausedAt && (
          <Notice
            tone="warning"
            title={
              <>
                Paused since <Time at={webhook.pausedAt} />
              </>
            }
          >
            {PAUSED_ADVICE}
          </Notice>
        )}
        <Standing webhook={webhook} />
        {webhook.dropped.map((entries) => (
          <Dropped key={`${entries.type} ${entries.cause}`} entries={entries} />
        ))}
      </Stack>
    </Card>
  );
}

function WebhookList({ webhooks }: { webhooks: WebhookView[] }) {
  if (webhooks.length > 0) {
    return webhooks.map((webhook) => <WebhookCard key={webhook.name} webhook={webhook} />);
  }
  return (
    <Paper>
      <Empty
        title="No webhooks"
        about="To send calls, changes and quota warnings to another system, add webhooks to the configuration file and reload."
      />
    </Paper>
  );
}

export function WebhooksPage() {
  const query = useLive('listWebhooks', {}, REFRESH_MS);
  return (
    <Page title="Webhooks" about="Where events are sent, and what each receiver has yet to accept.">
      <Loaded query={query}>{({ webhooks }) => <WebhookList webhooks={webhooks} />}</Loaded>
    </Page>
  );
}
