import { Paper, Stack, Text } from '@mantine/core';
import { Navigate, useSearchParams } from 'react-router';
import { linkTo } from '../../api/links';
import { useLive } from '../../api/queries';
import { PAGES, type AccountView } from '../../api/shared';
import { Card, Facts, Page } from '../../components/layout';
import { OutcomeChart } from '../../components/outcome-chart';
import { Empty, Loaded } from '../../components/states';
import { Aside, Name, TextLink, Time, Until } from '../../components/text';
import { REFUSED } from '../../format/outcomes';
import { HOUR } from '../../format/time';
import { useSession } from '../../session/session';
import { AccountActions } from './account-actions';
import { LimitsCard } from './limits-card';
import { PLAN_SOURCES } from './standing';
import { useAccount, useRecentUsage } from './queries';
import { Verdict } from './verdict';

function PlanFact({ account }: { account: AccountView }) {
  const { plan, planSource, assigned, tokenPlan } = account;
  const isAssigned = assigned?.status === 'active';
  return (
    <>
      <b>{plan ?? 'None'}</b>
      <Aside>
        {plan && PLAN_SOURCES[planSource]} {isAssigned && <Until at={assigned.until} />}
      </Aside>
      {isAssigned && <Aside>Otherwise: {tokenPlan ?? 'no plan'}</Aside>}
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
  const records = (
    <Stack gap={2} align="flex-start">
      <TextLink to={linkTo.calls({ account: id })}>Its calls</TextLink>
      <TextLink to={linkTo.calls({ account: id, outcome: REFUSED })}>Its refusals</TextLink>
      <TextLink to={linkTo.tasks({ account: id })}>Its tasks</TextLink>
      <TextLink to={linkTo.changes({ account: id })}>Who changed or read it</TextLink>
    </Stack>
  );
  return (
    <Card title="Details">
      <Facts
        facts={{
          Plan: <PlanFact account={account} />,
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
  const plans = useLive('listPlans', {}, 10_000);
  return (
    <>
      <Verdict account={account} />
      <div className="split">
        <Stack>
          <Loaded query={plans}>
            {({ items }) => (
              <LimitsCard
                account={account}
                plan={items.find(({ name }) => name === account.plan)}
              />
            )}
          </Loaded>
          <RecentCalls id={account.id} />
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
  const { isAdmin } = useSession();
  const query = useAccount(id);
  const canAct = isAdmin && query.data !== undefined;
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
    </Page>
  );
}

export function AccountPage() {
  const id = useSearchParams()[0].get('id');
  return id ? <Account key={id} id={id} /> : <Navigate to={PAGES.accounts} replace />;
}
