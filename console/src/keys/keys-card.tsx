import { Divider, Group, Stack, Text } from '@mantine/core';
import { Fragment } from 'react';
import { api } from '../api/client';
import { DialogButton } from '../components/dialog';
import { Card } from '../components/layout';
import { Loaded } from '../components/states';
import { Aside, Name, Status, TextLink, Time, Until } from '../components/text';
import { ROLE_WORDS, type KeyView } from '../contract';
import { linkTo } from '../links';
import { ShowOlder, useGrowingList } from '../lists/growing-list';
import type { Look } from '../outcomes';
import { useSession } from '../session/session';
import { LastUse, LOOKS, RevokeButton } from './credential';
import { CreateDialog, labelOf, RotateDialog } from './key-dialogs';

const ENDING: Look = { label: 'Ending', color: 'yellow.6' };

function termsOf({ account, subject, plan, role, skills }: KeyView): string {
  const ofCaller = [plan && `Plan ${plan}`, skills ? `Only ${skills.join(', ')}` : 'Every skill'];
  const terms = role ? [`Opens the admin listener as ${ROLE_WORDS[role].holder}`] : ofCaller;
  return [subject !== account && `For ${subject}`, ...terms].filter(Boolean).join(' · ');
}

function Life({ apiKey }: { apiKey: KeyView }) {
  const { status, createdAt, createdBy, until, revokedAt, replacedBy } = apiKey;
  return (
    <Aside>
      Made <Time at={createdAt} style="minute" /> by <Name whole>{createdBy}</Name>;{' '}
      {status === 'active' || status === 'paused' ? 'works' : 'worked'}{' '}
      <Until at={revokedAt ?? until} />.{replacedBy && ` Replaced by ${replacedBy}.`}
    </Aside>
  );
}

function Actions({ apiKey }: { apiKey: KeyView }) {
  return (
    <>
      {apiKey.status === 'active' && apiKey.replacedBy === null && (
        <DialogButton
          size="xs"
          aria-label={`Rotate ${apiKey.id}`}
          dialog={(onClose) => <RotateDialog apiKey={apiKey} onClose={onClose} />}
        >
          Rotate
        </DialogButton>
      )}
      <RevokeButton kind="key" id={apiKey.id} about={labelOf(apiKey)}>
        Within a second, every replica refuses it and the grants that were made with it. This{' '}
        <b>cannot be undone</b>. The account's other keys go on working.
      </RevokeButton>
    </>
  );
}

function Key({ apiKey }: { apiKey: KeyView }) {
  const { id, account, name, role, status, replacedBy, lastUsedAt } = apiKey;
  const { may } = useSession();
  const isActive = status === 'active';
  return (
    <Group role="group" aria-label={id} justify="space-between" align="flex-start" gap="xs">
      <Stack gap={2} miw={0} flex="1 1 280px">
        <Group gap="xs" fz="sm">
          {name !== null && (
            <Text size="sm" fw={600} maw="100%">
              <Name whole>{name}</Name>
            </Text>
          )}
          <code>{id}</code>
          <Status {...(isActive && replacedBy ? ENDING : LOOKS[status])} />
        </Group>
        <Aside>
          <Name whole>{termsOf(apiKey)}</Name>
        </Aside>
        <Life apiKey={apiKey} />
      </Stack>
      <Group gap="xs" fz="sm">
        <LastUse at={lastUsedAt} />
        {role === null && (
          <TextLink to={linkTo.calls({ account, credential: id })}>See calls</TextLink>
        )}
        {may('revokeKey') && (isActive || status === 'paused') && <Actions apiKey={apiKey} />}
      </Group>
    </Group>
  );
}

/**
 * An account's API keys. It works for an unknown account too, as a key is made before the first
 * call.
 */
export function KeysCard({ account }: { account: string }) {
  const query = useGrowingList(['keys', account], (cursor, signal) =>
    api.call('listKeys', { query: { account, cursor, limit: 20 }, signal }),
  );
  const create = useSession().may('createKey') && (
    <DialogButton
      size="xs"
      dialog={(onClose) => <CreateDialog account={account} onClose={onClose} />}
    >
      New key
    </DialogButton>
  );
  return (
    <Card title="API keys" aside={create}>
      <Loaded query={query}>
        {({ items: keys }) =>
          keys.length === 0 ? (
            <Text size="sm" c="dimmed">
              No keys. A key is a bearer token that can be rotated and revoked one at a time.
            </Text>
          ) : (
            keys.map((apiKey, index) => (
              <Fragment key={apiKey.id}>
                {index > 0 && <Divider my="sm" />}
                <Key apiKey={apiKey} />
              </Fragment>
            ))
          )
        }
      </Loaded>
      <ShowOlder query={query} noun="keys" mt="sm" />
    </Card>
  );
}
