import { Progress, Table, Text } from '@mantine/core';
import { useQuery } from '@tanstack/react-query';
import { api } from '../../api/client';
import { FigureCell, figures, LinkRow } from '../../components/table';
import { AccountLink, Aside, Name, Status, TextLink, Time } from '../../components/text';
import {
  describeRefused,
  describeUse,
  formatFullness,
  formatMoney,
  isNearlyFull,
  startOf,
  verdictOn,
  type AccountView,
  type AccountVerdict,
} from '../../contract';
import { colorOfShare } from '../../limits/limit-bar';
import { linkTo } from '../../links';
import { ListPage } from '../../lists/list-page';
import type { Look } from '../../outcomes';
import { useSession } from '../../session/session';

const STATUSES: Record<AccountVerdict['state'], Look> = {
  suspended: { label: 'Suspended', color: 'red.7' },
  no_pools: { label: 'No pools', color: 'grape.4' },
  limited: { label: 'At a limit', color: 'orange.6' },
  partly_limited: { label: 'Partly limited', color: 'orange.6' },
  ok: { label: 'Within limits', color: 'teal.6' },
};
const NEARLY_FULL_LOOK: Look = { label: 'Nearly full', color: 'yellow.6' };

const columnsIn = (unit: string) => [
  { label: 'Account' },
  { label: 'Plan', width: '11%' },
  { label: 'Status now', width: 150 },
  figures(`Spend (${unit})`, 130),
  { label: 'Fullest limit', width: '24%' },
  { label: 'Last call', width: 195 },
];

const SORTS = [
  { value: 'spend', label: 'Highest spend' },
  { value: 'fullness', label: 'Fullest' },
];

const MONTHS_OFFERED = 36;
const MONTH_NAME = new Intl.DateTimeFormat('en', {
  month: 'long',
  year: 'numeric',
  timeZone: 'UTC',
});

function recentMonths() {
  return Array.from({ length: MONTHS_OFFERED }, (_, ago) => {
    const start = new Date(startOf('month', Date.now(), -ago));
    return { value: start.toISOString().slice(0, 7), label: MONTH_NAME.format(start) };
  });
}

const SUSPENSION = [
  { value: 'true', label: 'Suspended' },
  { value: 'false', label: 'Not suspended' },
];

function FullestLimit({ account: { fullest, fullness } }: { account: AccountView }) {
  if (fullest === null || fullness === null) return <Aside>–</Aside>;
  return (
    <>
      <Progress aria-hidden size={6} mb={4} color={colorOfShare(fullness)} value={100 * fullness} />
      <Aside>
        <b>{formatFullness(fullness)}</b> · {describeUse(fullest)} · {fullest.pool}
      </Aside>
    </>
  );
}

function State({ account }: { account: AccountView }) {
  const { state } = verdictOn(account);
  return (
    <>
      <Status {...(state === 'ok' && isNearlyFull(account) ? NEARLY_FULL_LOOK : STATUSES[state])} />
      {state === 'partly_limited' && <Aside>For {describeRefused(account)}</Aside>}
    </>
  );
}

function AccountRow({ account }: { account: AccountView }) {
  const { id, plan, planSource, overrides, lastSeenAt, spend, renewsOn } = account;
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
        <State account={account} />
      </Table.Td>
      <FigureCell>
        {formatMoney(spend.cost)}
        {renewsOn !== 1 && <Aside>From {spend.from.slice(0, 10)}</Aside>}
      </FigureCell>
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
      about="Who spent what, and who is about to run out. Open one to see why it is limited."
      whenEmpty="An account appears with its first call."
      limit={25}
      refreshMs={10_000}
      filters={[
        { name: 'q', placeholder: 'Any part of the id', width: 220, live: true },
        { name: 'plan', label: 'Plan', choices: gateway.plans },
        { name: 'suspended', label: 'Suspension', choices: SUSPENSION },
        { name: 'month', label: 'Month', placeholder: 'Present month', choices: recentMonths() },
        { name: 'sort', label: 'Order', placeholder: 'Newest first', choices: SORTS },
      ]}
      columns={columnsIn(gateway.unit)}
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
