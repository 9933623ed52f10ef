import { Divider, Group, Stack, Text } from '@mantine/core';
import { Fragment } from 'react';
import { api } from '../api/client';
import { Card } from '../components/layout';
import { Loaded } from '../components/states';
import { Aside, Name, Status, TextLink, Time, Until } from '../components/text';
import { describeApp, describeGrantScope, originOfApp, type GrantView } from '../contract';
import { linkTo } from '../links';
import { ShowOlder, useGrowingList } from '../lists/growing-list';
import { useSession } from '../session/session';
import { LastUse, LOOKS, RevokeButton } from './credential';

function termsOf(grant: GrantView): string {
  const { account, subject } = grant;
  const scope = describeGrantScope(grant);
  const terms = [subject !== account && `For ${subject}`, scope ? `Only ${scope}` : 'Not narrowed'];
  return terms.filter(Boolean).join(' · ');
}

function Grant({ grant }: { grant: GrantView }) {
  const { id, account, client, clientName, keyId, issuer, status, revokedAt, until } = grant;
  const { may } = useSession();
  return (
    <Group role="group" aria-label={id} justify="space-between" align="flex-start" gap="xs">
      <Stack gap={2} miw={0} flex="1 1 280px">
        <Group gap="xs" fz="sm">
          <Text size="sm" fw={600} maw="100%">
            <Name whole>{`“${clientName}”`}</Name>
          </Text>
          <code>{id}</code>
          <Status {...LOOKS[status]} />
        </Group>
        <Aside>
          <Name whole>{`Client ${originOfApp(client)} · ${termsOf(grant)}`}</Name>
        </Aside>
        <Aside>
          Allowed <Time at={grant.createdAt} style="minute" />{' '}
          <Name whole>{keyId ? `with ${keyId}` : `after a sign-in at ${issuer}`}</Name>
          {(revokedAt ?? until) && (
            <>
              ; {status === 'active' ? 'works' : 'worked'} <Until at={revokedAt ?? until} />
            </>
          )}
          .
        </Aside>
      </Stack>
      <Group gap="xs" fz="sm">
        <LastUse at={grant.lastUsedAt} />
        <TextLink to={linkTo.calls({ account, credential: id })}>See calls</TextLink>
        {may('revokeKey') && status === 'active' && (
          <RevokeButton kind="grant" id={id} about={`${id} · ${describeApp(grant)}`}>
            Within a second, every replica refuses the app's tokens. Its user can connect it again
            by signing in.
          </RevokeButton>
        )}
      </Group>
    </Group>
  );
}

/** The apps that an account's people have connected. An account with none has no card. */
export function GrantsCard({ account }: { account: string }) {
  const query = useGrowingList(['grants', account], (cursor, signal) =>
    api.call('listGrants', { query: { account, cursor, limit: 20 }, signal }),
  );
  if (query.isPending || query.data?.items.length === 0) return null;
  return (
    <Card title="Grants" aside={<Aside>Each app chooses its own name.</Aside>}>
      <Loaded query={query}>
        {({ items: grants }) =>
          grants.map((grant, index) => (
            <Fragment key={grant.id}>
              {index > 0 && <Divider my="sm" />}
              <Grant grant={grant} />
            </Fragment>
          ))
        }
      </Loaded>
      <ShowOlder query={query} noun="grants" mt="sm" />
    </Card>
  );
}
