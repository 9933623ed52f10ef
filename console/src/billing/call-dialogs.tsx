import { Button, Group, List, Text, TextInput } from '@mantine/core';
import { useState, type SubmitEvent } from 'react';
import { useNavigate } from 'react-router';
import { api } from '../api/client';
import { Dialog, WriteDialog, type DialogProps } from '../components/dialog';
import { useRefusal } from '../components/fields';
import {
  describeRefund,
  formatMoney,
  holdsSecret,
  refundParts,
  SECRET_REFUSAL,
  type CallView,
} from '../contract';
import { linkTo } from '../links';
import { useSession } from '../session/session';

export function FindCallDialog({ onClose }: DialogProps) {
  const navigate = useNavigate();
  const [id, setId] = useState('');
  // The id goes into the page's address.
  const refusal = useRefusal(holdsSecret(id) && SECRET_REFUSAL);

  function open(event: SubmitEvent) {
    event.preventDefault();
    void navigate(linkTo.call(id.trim()));
  }

  return (
    <Dialog title="Find a call" onClose={onClose}>
      <form onSubmit={open}>
        <Group align="flex-end" pb="md">
          <TextInput
            {...refusal}
            flex={1}
            label="Call id"
            data-autofocus
            value={id}
            onChange={(event) => setId(event.target.value)}
          />
          <Button type="submit" disabled={id.trim() === ''}>
            Open
          </Button>
        </Group>
      </form>
    </Dialog>
  );
}

export function RefundDialog({ call, onClose }: DialogProps & { call: CallView }) {
  const { unit } = useSession().gateway;

  async function write(reason: string | undefined) {
    const request = { params: { id: call.id }, body: { reason } };
    return describeRefund(await api.call('refundCall', request), unit);
  }

  return (
    <WriteDialog
      title="Refund this call?"
      action={`Refund ${formatMoney(call.cost, unit)}`}
      about={call.account}
      isIdempotent
      write={write}
      onClose={onClose}
    >
      <Text size="sm">The charge goes back to where it was paid from:</Text>
      <List size="sm">
        {refundParts(call, unit).map((part) => (
          <List.Item key={part}>{part}</List.Item>
        ))}
      </List>
      <Text size="sm">
        {call.credited !== '0' && 'Credits that have ended come back for 30 days. '}
        Past bills stay as they are, and today's usage shows the refund. It cannot be undone.
      </Text>
    </WriteDialog>
  );
}
