import { Button, Group, Modal, Stack, TextInput } from '@mantine/core';
import {
  useEffect,
  useState,
  type PropsWithChildren,
  type ReactNode,
  type SubmitEvent,
} from 'react';
import { useWrite } from '../api/queries';
import { Notice } from './notice';

export interface DialogProps {
  onClose: () => void;
}

type FrameProps = PropsWithChildren<DialogProps & { title: ReactNode; size?: number }>;

/** A dialog that is open while it is mounted, so that each opening starts afresh. */
export function Dialog({ title, size = 480, onClose, children }: FrameProps) {
  const [opener] = useState(() => document.activeElement as HTMLElement | null);
  useEffect(() => () => opener?.focus(), [opener]);
  return (
    <Modal opened title={title} size={size} onClose={onClose} returnFocus={false} yOffset={32}>
      {children}
    </Modal>
  );
}

interface WriteFormProps extends DialogProps {
  action: string;
  isDestructive?: boolean;
  disabled?: boolean;
  /** Fields that share a row with the reason. */
  beside?: ReactNode;
  /** Makes the change, and resolves to the sentence that confirms it. */
  write: (reason: string | undefined) => Promise<string>;
}

/** Every change asks for its reason, and shows the gateway's answer if it is refused. */
export function WriteForm(props: PropsWithChildren<WriteFormProps>) {
  const { action, isDestructive, disabled, beside, write, onClose, children } = props;
  const [reason, setReason] = useState('');
  const { mutate, isPending, error } = useWrite(() => write(reason.trim() || undefined), onClose);

  function submit(event: SubmitEvent) {
    event.preventDefault();
    if (!disabled && !isPending) mutate();
  }

  return (
    <form onSubmit={submit}>
      <Stack>
        {children}
        <Group align="flex-end" wrap="nowrap">
          <TextInput
            flex={1}
            label="Reason"
            placeholder="Kept with your name under Changes"
            dir="auto"
            maxLength={2000}
            value={reason}
            onChange={(event) => setReason(event.target.value)}
          />
          {beside}
        </Group>
        {error && (
          <Notice tone="bad" title="That did not go through">
            {error.message}
          </Notice>
        )}
        <Group justify="flex-end" gap="xs">
          <Button variant="default" onClick={onClose}>
            Cancel
          </Button>
          <Button
            type="submit"
            color={isDestructive ? 'red.9' : undefined}
            disabled={disabled}
            loading={isPending}
          >
            {action}
          </Button>
        </Group>
      </Stack>
    </form>
  );
}

export function WriteDialog({
  title,
  ...form
}: PropsWithChildren<WriteFormProps & { title: string }>) {
  return (
    <Dialog title={title} onClose={form.onClose}>
      <WriteForm {...form} />
    </Dialog>
  );
}
