import { Group, Stack, Text, TextInput } from '@mantine/core';
import { useState } from 'react';
import { api } from '../../api/client';
import { useLive } from '../../api/queries';
import { DialogButton, WriteDialog, type DialogProps } from '../../components/dialog';
import { Card } from '../../components/layout';
import { Notice } from '../../components/notice';
import { Loaded } from '../../components/states';
import { Aside, Name, Time } from '../../components/text';
import {
  EFFECT_OF_NONE,
  formatDuration,
  gapsOfHold,
  parseDuration,
  type AccountView,
  type LegalHoldView,
} from '../../contract';
import { useSession } from '../../session/session';

const MOST_HOLDS = 100;

function RetentionDialog({ account, onClose }: { account: AccountView } & DialogProps) {
  const { id, retention } = account;
  const { gateway } = useSession();
  const [written, setWritten] = useState(retention ?? '');
  const chosen = written.trim() || null;
  const inFile = [
    gateway.retention.tasksMs,
    ...gateway.skills.flatMap((skill) => skill.retentionMs || []),
  ];
  const longestNow = parseDuration(retention ?? '') ?? Math.max(...inFile);
  const shortestThen = chosen ? parseDuration(chosen) : Math.min(...inFile);
  const isShorter = chosen !== retention && shortestThen !== undefined && shortestThen < longestNow;
  const becomesNone = chosen === 'none' && retention !== 'none';

  async function write(reason: string | undefined, ifMatch: string | undefined) {
    await api.call('updateAccount', {
      params: { id },
      body: { retention: chosen, reason },
      ifMatch,
    });
    return 'The retention is saved.';
  }

  return (
    <WriteDialog
      title="How long are its tasks kept?"
      action="Save retention"
      about={id}
      holder={{ owner: { account: id }, view: account }}
      isDestructive={isShorter || becomesNone}
      write={write}
      onClose={onClose}
    >
      <TextInput
        label="Retention"
        description="Such as 12h or 30d, or none to store no content. Leave it empty to go by the file."
        data-autofocus
        value={written}
        onChange={(event) => setWritten(event.target.value)}
      />
      {becomesNone && (
        <Notice tone="warning" title="This destroys stored content" quiet>
          {EFFECT_OF_NONE}
        </Notice>
      )}
      {isShorter && (
        <Notice tone="warning" title="This deletes stored content" quiet>
          Tasks older than {formatDuration(shortestThen)} may be hidden at once, and deleted for
          good by the next purge, unless a legal hold keeps them.
        </Notice>
      )}
    </WriteDialog>
  );
}

function PlaceDialog({ id, onClose }: { id: string } & DialogProps) {
  const [subject, setSubject] = useState('');

  async function write(reason: string | undefined) {
    const hold = await api.call('placeLegalHold', {
      params: { id },
      body: { subject: subject || undefined, reason },
    });
    return ['The hold is in place.', ...gapsOfHold(hold)].join(' ');
  }

  return (
    <WriteDialog
      title="Place a legal hold"
      action="Place hold"
      about={id}
      write={write}
      onClose={onClose}
    >
      <Text size="sm">
        Its tasks, approvals and calls cannot be purged or erased until the hold is released. For
        callers, tasks expire as usual.
      </Text>
      <TextInput
        label="Subject"
        description="Its exact id. Leave it empty to hold the whole account."
        data-autofocus
        value={subject}
        onChange={(event) => setSubject(event.target.value)}
      />
    </WriteDialog>
  );
}

function ReleaseDialog({ hold, onClose }: { hold: LegalHoldView } & DialogProps) {
  const { account, subject } = hold;

  async function write(reason: string | undefined) {
    await api.call('releaseLegalHold', {
      params: { id: account },
      query: { subject: subject ?? undefined, reason },
    });
    return 'The hold is released.';
  }

  return (
    <WriteDialog
      title="Release this hold?"
      action="Release hold"
      about={subject ?? account}
      isDestructive
      write={write}
      onClose={onClose}
    >
      <Text size="sm">The next purge deletes the expired records that only this hold keeps.</Text>
    </WriteDialog>
  );
}

function Hold({ hold }: { hold: LegalHoldView }) {
  const { may } = useSession();
  return (
    <Group justify="space-between">
      <div>
        Legal hold on {hold.subject ? <Name whole>{hold.subject}</Name> : 'the whole account'}
        <Aside>
          Placed <Time at={hold.placedAt} /> by {hold.placedBy}. {hold.reason}
        </Aside>
      </div>
      {may('releaseLegalHold') && (
        <DialogButton dialog={(onClose) => <ReleaseDialog hold={hold} onClose={onClose} />}>
          Release
        </DialogButton>
      )}
    </Group>
  );
}

export function RetentionCard({ account }: { account: AccountView }) {
  const { id, retention } = account;
  const { may, gateway } = useSession();
  const holds = useLive('listLegalHolds', { query: { account: id, limit: MOST_HOLDS } }, 10_000);
  const actions = may('placeLegalHold') && (
    <Group gap="xs">
      <DialogButton dialog={(onClose) => <RetentionDialog account={account} onClose={onClose} />}>
        Change retention
      </DialogButton>
      <DialogButton dialog={(onClose) => <PlaceDialog id={id} onClose={onClose} />}>
        Place a hold
      </DialogButton>
    </Group>
  );
  const byFile = `${formatDuration(gateway.retention.tasksMs)}, unless their skill has its own retention`;
  const time = parseDuration(retention ?? '');
  const kept = time ? formatDuration(time) : byFile;
  return (
    <Card title="Retention and holds" aside={actions}>
      <Stack gap="xs">
        <Text size="sm">
          {retention === 'none'
            ? 'Its retention is none, so its tasks are kept without their content.'
            : `Its tasks are kept for ${kept}.`}
        </Text>
        <Loaded query={holds}>
          {({ items, next }) => (
            <>
              {items.map((hold) => (
                <Hold key={hold.subject} hold={hold} />
              ))}
              {items.length === 0 && <Aside>It has no legal hold.</Aside>}
              {next && <Aside>It has more holds, which the command “ostiary holds” lists.</Aside>}
            </>
          )}
        </Loaded>
      </Stack>
    </Card>
  );
}
