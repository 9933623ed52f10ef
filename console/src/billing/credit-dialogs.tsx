import { Text, TextInput } from '@mantine/core';
import { randomId } from '@mantine/hooks';
import { notifications } from '@mantine/notifications';
import { useState } from 'react';
import { api } from '../api/client';
import { WriteDialog, type DialogProps } from '../components/dialog';
import { Name } from '../components/text';
import { EndInput } from '../components/time-input';
import { describeAddition, describeVoiding, formatMoney, type CreditView } from '../contract';
import { useSession } from '../session/session';

export function AddDialog({ account, onClose }: DialogProps & { account: string }) {
  const { unit } = useSession().gateway;
  const [amount, setAmount] = useState('');
  const [until, setUntil] = useState('');
  const [order, setOrder] = useState('');
  // Every attempt carries an id, so trying again after a lost reply cannot add the credits twice.
  const [ownId] = useState(() => randomId('console-'));

  async function write(reason: string | undefined) {
    const id = order.trim() || ownId;
    const body = { amount: amount.trim(), until: until || undefined, id, reason };
    const added = await api.call('addCredits', { params: { id: account }, body });
    for (const message of added.warnings) {
      notifications.show({ message, color: 'yellow', autoClose: false });
    }
    return describeAddition(added, unit);
  }

  return (
    <WriteDialog
      title="Add credits"
      action="Add"
      about={account}
      disabled={amount.trim() === ''}
      isIdempotent
      write={write}
      onClose={onClose}
    >
      <TextInput
        label={`Amount in ${unit}`}
        data-autofocus
        inputMode="decimal"
        value={amount}
        onChange={(event) => setAmount(event.target.value)}
      />
      <EndInput value={until} onChange={setUntil} />
      <TextInput
        label="Order id"
        placeholder="Optional. The same id is never added twice."
        value={order}
        onChange={(event) => setOrder(event.target.value)}
      />
    </WriteDialog>
  );
}

export function VoidDialog(props: DialogProps & { account: string; credit: CreditView }) {
  const { account, credit, onClose } = props;
  const { unit } = useSession().gateway;

  async function write(reason: string | undefined) {
    const params = { id: account, credit: credit.id };
    return describeVoiding(await api.call('voidCredits', { params, query: { reason } }), unit);
  }

  return (
    <WriteDialog
      title="Void these credits?"
      action="Void credits"
      about={account}
      isDestructive
      isIdempotent
      write={write}
      onClose={onClose}
    >
      <Text size="sm">
        This takes away the <b>{formatMoney(credit.left, unit)}</b> left of{' '}
        <Name whole>{credit.id}</Name>, and cannot be undone. Calls that are running are still paid
        from it. No money is sent back.
      </Text>
    </WriteDialog>
  );
}
