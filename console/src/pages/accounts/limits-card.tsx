import { Box, Divider, Group, Progress, Stack, Text } from '@mantine/core';
import { Fragment } from 'react';
import type { AccountView, LimitUse, PlanView } from '../../api/shared';
import { Card } from '../../components/layout';
import { Aside, Until } from '../../components/text';
import { formatCount } from '../../format/numbers';
import { formatSpan } from '../../format/time';
import { OverrideNote, PoolActions, PoolName, usePools } from '../../limits/pool-controls';
import { describeLimit, SOURCE_WORDS, toLimits } from '../../limits/words';
import { colorOf, shareUsed } from './standing';

function describeWait({ window, used, limit, freesInMs }: LimitUse): string {
  if (used === 0 || limit === null) return '';
  const isCalendar = window === 'day' || window === 'month';
  return `${isCalendar ? 'Resets' : 'A slot frees'} in ${formatSpan(freesInMs)}`;
}

function LimitBar({ pool, use }: { pool: string; use: LimitUse }) {
  const { window, limit, used, source, until } = use;
  return (
    <div>
      <Group justify="space-between" gap="xs">
        <Text size="sm">
          <b>{formatCount(used)}</b> of {describeLimit(window, limit).toLowerCase()}
        </Text>
        <Text size="sm" className="nowrap">
          {describeWait(use)}
        </Text>
      </Group>
      {limit !== null && (
        <Progress
          my={4}
          aria-label={`Use of ${pool} per ${window}`}
          color={colorOf(use)}
          value={Math.min(100, 100 * shareUsed(use))}
        />
      )}
      <Aside>
        From {SOURCE_WORDS[source]} {until && <Until at={until} />}
      </Aside>
    </div>
  );
}

interface LimitsProps {
  account: AccountView;
  plan: PlanView | undefined;
}

function Pool({ account, plan, pool }: LimitsProps & { pool: string }) {
  const named = (candidate: { pool: string }) => candidate.pool === pool;
  const uses = account.pools.find(named)?.limits;
  const override = account.overrides.find(named);
  const ofPlan = plan?.pools.find(named);
  const inherited = ofPlan ? toLimits(ofPlan.limits) : null;
  return (
    <Stack gap="xs">
      <Group justify="space-between" wrap="nowrap">
        <Box miw={0}>
          <PoolName pool={pool} />
        </Box>
        <PoolActions target={{ owner: { account: account.id }, pool, inherited, override }} />
      </Group>
      {uses?.map((use) => (
        <LimitBar key={use.window} pool={pool} use={use} />
      ))}
      {!uses && (
        <Text size="sm" c="dimmed">
          Not included: calls are refused
        </Text>
      )}
      {override && (
        <div className="inset">
          <OverrideNote override={override} />
        </div>
      )}
    </Stack>
  );
}

export function LimitsCard({ account, plan }: LimitsProps) {
  return (
    <Card title="Limits">
      {usePools(account.overrides).map((pool, index) => (
        <Fragment key={pool}>
          {index > 0 && <Divider my="md" />}
          <Pool account={account} plan={plan} pool={pool} />
        </Fragment>
      ))}
    </Card>
  );
}
