import { Paper, Stack, Text } from '@mantine/core';
import { useQuery } from '@tanstack/react-query';
import { useState } from 'react';
import { useLive } from '../../api/queries';
import { sampleCall } from '../../api/sample-call';
import { Copyable } from '../../components/copyable';
import { curlToSend } from '../../components/curl';
import { Empty } from '../../components/states';
import { shellWord } from '../../contract';
import { useSession } from '../../session/session';

export function FirstCall({ period }: { period: string }) {
  const { gateway } = useSession();
  const { publicUrl, auth, command } = gateway;
  const plans = useLive('listPlans', {}, 60_000).data?.items;
  // A repeated messageId would be answered as a retry, and make no call.
  const [messageId] = useState(() => `first-${Date.now()}`);
  const planWith = (wanted: string | undefined) =>
    plans?.find(({ pools }) => pools.some(({ pool }) => pool === wanted));
  const { data: call } = useQuery({
    queryKey: ['sampleCall', plans],
    queryFn: () => sampleCall(gateway, ({ pool }) => planWith(pool) !== undefined),
    enabled: plans !== undefined,
  });
  const plan = planWith(call?.pool);
  const planOption = plan ? ` --plan ${shellWord(plan.name)}` : '';
  return (
    <Paper pb="xl" px="xl">
      <Empty
        title={`No calls in the last ${period}`}
        about={
          call === null
            ? 'No plan gives a skill yet. Add one to the configuration file.'
            : 'Make one, and it shows here within seconds.'
        }
      />
      {call && (
        <Stack maw={720} mx="auto" gap="xs">
          {auth === 'local' ? (
            <>
              <Text size="sm">
                1. Make a caller's token, where the gateway runs (with its OSTIARY_SECRET, if you
                set one):
              </Text>
              <Copyable>{`TOKEN=$(${command} token --account first-caller${planOption})`}</Copyable>
            </>
          ) : (
            <Text size="sm">
              1. Put an API key, or an access token from your OAuth server, in TOKEN.
            </Text>
          )}
          <Text size="sm" mt="xs">
            2. Send a message
            {call.isMadeUp && ". Its data is a sample that fits the skill's schema"}:
          </Text>
          <Copyable>{curlToSend(publicUrl, '$TOKEN', call, messageId)}</Copyable>
          <Text size="sm" c="dimmed" mt="xs">
            If you started the examples with <code>npm start</code>, then{' '}
            <code>npm run traffic</code> sends calls from several accounts.
          </Text>
        </Stack>
      )}
    </Paper>
  );
}
