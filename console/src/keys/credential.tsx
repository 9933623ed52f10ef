// What the rows of a key and of a grant have in common.

import { Text } from '@mantine/core';
import type { PropsWithChildren } from 'react';
import { api } from '../api/client';
import { DialogButton, WriteDialog } from '../components/dialog';
import { Time } from '../components/text';
import type { KeyView } from '../contract';
import type { Look } from '../outcomes';

export const LOOKS: Record<KeyView['status'], Look> = {
  active: { label: 'Active', color: 'teal.6' },
  paused: { label: 'Paused until its owner signs in', color: 'yellow.6' },
  expired: { label: 'Expired', color: 'gray.5' },
  revoked: { label: 'Revoked', color: 'red.7' },
};

export function LastUse({ at }: { at: string | null }) {
  if (at === null) return 'Never used';
  return (
    <span>
      Last used <Time at={at} style="minute" />
    </span>
  );
}

interface RevokeProps {
  kind: 'key' | 'grant';
  id: string;
  about: string;
}

/** Its children say what revoking will do. */
export function RevokeButton({ kind, id, about, children }: PropsWithChildren<RevokeProps>) {
  async function revoke(reason: string | undefined) {
    await api.call('revokeKey', { params: { id }, query: { reason } });
    return `Revoked ${id}.`;
  }

  const dialog = (onClose: () => void) => (
    <WriteDialog
      title={`Revoke this ${kind}?`}
      action="Revoke for good"
      isDestructive
      about={about}
      write={revoke}
      onClose={onClose}
    >
      <Text size="sm">{children}</Text>
    </WriteDialog>
  );
  return (
    <DialogButton size="xs" aria-label={`Revoke ${id}`} dialog={dialog}>
      Revoke
    </DialogButton>
  );
}
