import { Progress, Table, Text } from '@mantine/core';
import { useQuery } from '@tanstack/react-query';
import { api } from '../../api/client';
import { LinkRow } from '../../components/table';
import { AccountLink, Aside, Name, Status, TextLink, Time } from '../../components/text';
import {
  describeLimit,
  formatFigure,
  shareUsed,
  verdictOn,
  type AccountView,
  type PoolLimit,
  type Verdict,
} from '../../contract';
import { colorOf } from '../../limits/limit-bar';
import { linkTo } from '../../links';
import { ListPage } from '../../lists/list-page';
import type { Look } from '../../outcomes';
import { useSession } from '../../session/session';

const STATUSES: Record<Verdict['state'], Look> = {
  suspended: { label: 'Suspended', color: 'red.7' },
  no_pools: { label: 'No pools', color: 'grape.4' },
  limited: { label: 'At a limit', color: 'orange.6' },
  ok: { label: 'Within limits', color: 'teal.6' },
};

/** The limits that can refuse a call, fullest first. */
function limitsByUse({ pools }: AccountView): PoolLimit[] {
  return pools
    .flatMap(({ pool, limits }) => limits.map((use) => ({ ...use, pool })))
    .filter((use) => use.limit !== null)
    .sort((one, other) => shareUsed(other) - shareUsed(one));
}

const COLUMNS = [
  { label: 'Account' },
  { label: 'Plan', width: '14%' },
  { label: 'Status', width: 140 },
  { label: 'Fullest limit', width: '25%' },
  { label: 'Last call', width: 205 },
];

const SUSPENSION = [
  { value: 'true', label: 'Suspended' },
  { value: 'false', label: 'Not suspended' },
];

function FullestLimit({ account }: { account: AccountView }) {
  const [use] = limitsByUse(account);
  if (!use) return <Aside>{account.pools.length > 0 ? 'Unlimited' : '–'}</Aside>;
  return (
    <>
      <Progress aria-hidden size={6} mb={4} color={colorOf(use)} value={100 * shareUsed(use)} />
      <Aside>
        {formatFigure(use.used)} of {describeLimit(use)} · {use.pool}
      </Aside>
    </>
  );
}

function AccountRow({ account }: { account: AccountView }) {
  const { id, plan, planSource, overrides, lastSeenAt } = account;
  return (
    <LinkRow to={linkTo.account(id)}>
      <Table.Td h={52}>
        <AccountLink id={id} />
        {overrides.some(({ status }) => status === 'active') && <Aside>Has an override</Aside>}
      </Table.Td>
      <Table.Td>
        <Name>{plan ?? 'None'}</Name>
        {planSource === 'assigned' && <Aside>Assigned</Aside>}
      </Table.Td>
      <Table.Td>
        <Status {...STATUSES[verdictOn(account).state]} />
      </Table.Td>
      <Table.Td>
        <FullestLimit account={account} />
      </Table.Td>
      <Table.Td>{lastSeenAt ? <Time at={lastSeenAt} style="minute" /> : 'Never'}</Table.Td>
    </LinkRow>
  );
}

/**
 * Offers to set up an account that does not exist yet. It looks the id up only if a filter or
 * paging may have hidden it from the list.
 */
function SetUpLink(props: { id: string; matches: AccountView[]; isWhole: boolean }) {
  const { id, matches, isWhole } = props;
  const isListed = matches.some((account) => account.id === id);
  const { data: isFound } = useQuery({
    queryKey: ['exists', id],
    queryFn: async ({ signal }) =>
      (await api.find('getAccount', { params: { id }, signal })) !== undefined,
    enabled: !isListed && !isWhole,
  });
  const exists = isListed || (!isWhole && isFound);
  if (exists !== false) return null;
  return (
    <Text size="sm" className="wrapped">
      No account has exactly this id until its first call.{' '}
      <TextLink to={linkTo.account(id)}>
        Set up <Name whole>{id}</Name> ahead of that
      </TextLink>
    </Text>
  );
}

export function AccountsPage() {
  const { may, gateway } = useSession();
  return (
    <ListPage
      route="listAccounts"
      title="Accounts"
      about="Who holds a plan and a quota, newest first. Open one to see why it is limited."
      whenEmpty="An account appears with its first call."
      limit={25}
      refreshMs={10_000}
      filters={[
        { name: 'q', placeholder: 'Any part of the id', width: 340, live: true },
        { name: 'plan', label: 'Plan', choices: gateway.plans },
        { name: 'suspended', label: 'Suspension', choices: SUSPENSION },
      ]}
      columns={COLUMNS}
      row={(account) => <AccountRow account={account} />}
    >
      {({ values, cursor }, page) =>
        may('updateAccount') &&
        values.q &&
        page && (
          <SetUpLink
            id={values.q}
            matches={page.items}
            isWhole={!(page.next ?? cursor ?? values.plan ?? values.suspended)}
          />
        )
      }
    </ListPage>
  );
}
