import { Box, Divider, Group, Paper, Stack, Text } from '@mantine/core';
import { useQuery } from '@tanstack/react-query';
import { Fragment } from 'react';
import { Navigate, useSearchParams } from 'react-router';
import { api } from '../../api/client';
import { useLive } from '../../api/queries';
import { CreditsCard } from '../../billing/credits-card';
import { OutcomeChart } from '../../components/charts';
import { Card, Facts, Page } from '../../components/layout';
import { Empty, Loaded } from '../../components/states';
import { Aside, Name, TextLink, Time, Until } from '../../components/text';
import {
  describeRenewal,
  PAGES,
  planAfterEnd,
  type AccountView,
  type PlanView,
} from '../../contract';
import { GrantsCard } from '../../keys/grants-card';
import { KeysCard } from '../../keys/keys-card';
import { LimitBar } from '../../limits/limit-bar';
import {
  NoLimits,
  OverrideNotes,
  PoolActions,
  PoolName,
  usePools,
} from '../../limits/pool-controls';
import { inheritedLimits } from '../../limits/target';
import { linkTo } from '../../links';
import { REFUSED } from '../../outcomes';
import { useSession } from '../../session/session';
import { HOUR } from '../../time';
import { AccountActions } from './account-actions';
import { SpendCard } from './account-spend';
import { Throttling, useRecentUsage, Verdict } from './account-verdict';
import { MembersCard, UnfinishedForgetting } from './leaving';
import { RetentionCard } from './retention-card';

/** Null for an account that the gateway has not seen, which an admin may still set up. */
function useAccount(id: string) {
  return useQuery({
    queryKey: ['account', id],
    queryFn: async ({ signal }) =>
      (await api.find('getAccount', { params: { id }, signal })) ?? null,
    refetchInterval: ({ state }) => (state.data ? 2000 : 15_000),
  });
}

interface LimitsProps {
  account: AccountView;
  plan: PlanView | undefined;
}

function Pool({ account, plan, pool }: LimitsProps & { pool: string }) {
  const named = (candidate: { pool: string }) => candidate.pool === pool;
  const uses = account.pools.find(named)?.limits;
  const ofPlan = plan?.pools.find(named);
  const inherited = inheritedLimits(
    pool,
    ofPlan?.limits.map(({ written }) => written),
  );
  const target = { owner: { account: account.id }, view: account, pool, inherited };
  return (
    <Stack gap="xs">
      <Group justify="space-between" wrap="nowrap">
        <Box miw={0}>
          <PoolName pool={pool} />
        </Box>
        <PoolActions target={target} />
      </Group>
      {uses?.map((use) => (
        <LimitBar key={use.written} pool={pool} use={use} />
      ))}
      {!uses && <NoLimits pool={pool} />}
      {account.overrides.some(named) && (
        <div className="inset">
          <OverrideNotes target={target} />
        </div>
      )}
    </Stack>
  );
}

function LimitsCard({ account, plan }: LimitsProps) {
  return (
    <Card title="Limits">
      {usePools(account).map((pool, index) => (
        <Fragment key={pool}>
          {index > 0 && <Divider my="md" />}
          <Pool account={account} plan={plan} pool={pool} />
        </Fragment>
      ))}
    </Card>
  );
}

const PLAN_SOURCES: Record<AccountView['planSource'], string> = {
  assigned: 'Assigned by an admin',
  token: 'As of its last call',
  default: 'The default plan',
};

function PlanFact({ account }: { account: AccountView }) {
  const { plan, planSource, assigned, tokenPlan } = account;
  const isAssigned = assigned?.status === 'active';
  return (
    <>
      <b>{plan ?? 'None'}</b>
      <Aside>
        {plan && PLAN_SOURCES[planSource]} {isAssigned && <Until at={assigned.until} />}
      </Aside>
      {isAssigned && assigned.until && <Aside>Then: {planAfterEnd(account) ?? 'no plan'}</Aside>}
      {isAssigned && !assigned.until && <Aside>Otherwise: {tokenPlan ?? 'no plan'}</Aside>}
      {assigned && !isAssigned && (
        <Aside>
          The assigned plan, {assigned.plan},{' '}
          {assigned.status === 'expired' ? 'has ended' : 'is no longer in the file'}.
        </Aside>
      )}
    </>
  );
}

function Details({ account }: { account: AccountView }) {
  const { id, createdAt, lastSeenAt } = account;
  const { may } = useSession();
  const records = (
    <Stack gap={2} align="flex-start">
      <TextLink to={linkTo.calls({ account: id })}>Its calls</TextLink>
      <TextLink to={linkTo.calls({ account: id, outcome: REFUSED })}>Its refusals</TextLink>
      {may('listTasks') && <TextLink to={linkTo.tasks({ account: id })}>Its tasks</TextLink>}
      {may('listChanges') && (
        <TextLink to={linkTo.changes({ account: id })}>Who changed or read it</TextLink>
      )}
    </Stack>
  );
  return (
    <Card title="Details">
      <Facts
        facts={{
          Plan: <PlanFact account={account} />,
          'Month starts': `On ${describeRenewal(account.renewsOn)}, in UTC`,
          'Last call': lastSeenAt ? <Time at={lastSeenAt} /> : 'Never',
          'Known since': <Time at={createdAt} />,
          Records: records,
        }}
      />
    </Card>
  );
}

function RecentCalls({ id }: { id: string }) {
  const usage = useRecentUsage(id);
  return (
    <Card title="Last 24 hours">
      <Loaded query={usage}>
        {(report) =>
          report.items.length > 0 ? (
            <OutcomeChart usage={report} bucketMs={HOUR} height={150} />
          ) : (
            <Text size="sm" c="dimmed">
              No calls.
            </Text>
          )
        }
      </Loaded>
    </Card>
  );
}

function Known({ account }: { account: AccountView }) {
  const { may } = useSession();
  const plans = useLive('listPlans', {}, 10_000);
  return (
    <>
      <UnfinishedForgetting account={account} />
      {account.forgetting !== 'account' && <Verdict account={account} />}
      <Throttling account={account} />
      <div className="split">
        <Stack>
          <SpendCard account={account} />
          <Loaded query={plans}>
            {({ items }) => (
              <LimitsCard
                account={account}
                plan={items.find(({ name }) => name === account.plan)}
              />
            )}
          </Loaded>
          <RecentCalls id={account.id} />
          {may('listLegalHolds') && <RetentionCard account={account} />}
        </Stack>
        <Details account={account} />
      </div>
    </>
  );
}

function Unknown() {
  return (
    <Paper>
      <Empty
        title="This account has made no call"
        about="Check the id, which must match exactly. An admin can assign it a plan or suspend it ahead of its first call."
      />
    </Paper>
  );
}

function Account({ id }: { id: string }) {
  const { may } = useSession();
  const query = useAccount(id);
  const canAct = may('updateAccount') && query.data !== undefined;
  return (
    <Page
      title="Account"
      heading={<Name>{id}</Name>}
      about={id.length > 40 ? <Name whole>{id}</Name> : 'Account'}
      actions={canAct && <AccountActions id={id} account={query.data ?? undefined} />}
    >
      <Loaded query={query}>
        {(account) => (account ? <Known account={account} /> : <Unknown />)}
      </Loaded>
      <CreditsCard account={id} />
      {may('listSuspendedMembers') && <MembersCard id={id} />}
      {may('listKeys') && <KeysCard account={id} />}
      {may('listGrants') && <GrantsCard account={id} />}
    </Page>
  );
}

export function AccountPage() {
  const id = useSearchParams()[0].get('id');
  return id ? <Account key={id} id={id} /> : <Navigate to={PAGES.accounts} replace />;
}
