import { Box, Button, Group, Modal, Stack, TextInput, type ButtonProps } from '@mantine/core';
import { useDisclosure } from '@mantine/hooks';
import {
  useEffect,
  useState,
  type PropsWithChildren,
  type ReactNode,
  type SubmitEvent,
} from 'react';
import type { Holder } from '../api/holders';
import { useWrite, type Write } from '../api/writes';
import { holdsSecret, visible } from '../contract';
import { useRefusal } from './fields';
import { Name } from './text';
import { WriteFailure } from './write-failure';

interface DialogButtonProps extends ButtonProps {
  'aria-label'?: string;
  /** Hides the button, but not a dialog that is already open. */
  isHidden?: boolean;
  dialog: (onClose: () => void) => ReactNode;
}

export function DialogButton({ dialog, isHidden, ...button }: DialogButtonProps) {
  const [isOpen, { open, close }] = useDisclosure();
  return (
    <>
      {!isHidden && <Button variant="default" {...button} onClick={open} />}
      {isOpen && dialog(close)}
    </>
  );
}

export interface DialogProps {
  onClose: () => void;
}

interface FrameProps {
  title: ReactNode;
  isWide?: boolean;
  /** Without it there is no close button, and Escape does nothing. */
  onClose?: () => void;
}

/** A dialog that is open for as long as it is mounted, so each opening starts with fresh state. */
export function Dialog({ title, isWide, onClose, children }: PropsWithChildren<FrameProps>) {
  const [opener] = useState(() => document.activeElement as HTMLElement | null);
  useEffect(() => () => opener?.focus(), [opener]);
  return (
    <Modal
      opened
      title={title}
      size={isWide ? 1120 : 720}
      onClose={() => onClose?.()}
      withCloseButton={onClose !== undefined}
      returnFocus={false}
      xOffset={16}
      yOffset={16}
    >
      {children}
    </Modal>
  );
}

interface WriteFormProps extends DialogProps {
  action: string;
  isDestructive?: boolean;
  /** Sending the change twice has the effect of sending it once. */
  isIdempotent?: boolean;
  disabled?: boolean;
  /** Fields that share a row with the reason and the buttons, in a wide dialog. That row then stays
   * in view. In other dialogs it comes last, so that nothing is confirmed unseen. */
  beside?: ReactNode;
  /**
   * Names what is changed, for the notification of a failure that arrives after the dialog has
   * closed.
   */
  about: string;
  /**
   * The plan or account to change. `write` is given the ETag that it had when the dialog opened.
   */
  holder?: Holder;
  initialReason?: string | null;
  /** Says who will see the reason. */
  reasonHint?: string;
  write: Write;
}

/** Every change asks for its reason, and shows the gateway's answer if it is refused. */
export function WriteForm(props: PropsWithChildren<WriteFormProps>) {
  const { action, isDestructive, disabled, beside, about, holder, write, onClose, children } =
    props;
  const [typedReason, setReason] = useState<string>();
  const reason = typedReason ?? props.initialReason ?? '';
  // Some changes send their reason in the URL.
  const refusal = useRefusal(holdsSecret(reason) && 'Take the key or token out of the reason.');
  const label = `${action}: ${visible(about)}`;
  const { run, isPending, failure } = useWrite({ label, write, holder, onDone: onClose });

  function submit(event: SubmitEvent) {
    event.preventDefault();
    if (!disabled && !isPending) void run(reason.trim() || undefined);
  }

  return (
    <form onSubmit={submit}>
      <Stack gap="sm">
        {children}
        <Group align="flex-end" justify="flex-end" className={beside ? 'dialog-footer' : undefined}>
          {failure && (
            <Box w="100%">
              <WriteFailure
                failure={failure}
                isGuarded={props.isIdempotent ?? holder !== undefined}
              />
            </Box>
          )}
          <TextInput
            {...refusal}
            flex="1 1 240px"
            label="Reason"
            data-autofocus
            placeholder={props.reasonHint ?? 'Kept with your name under Changes'}
            dir="auto"
            maxLength={2000}
            value={reason}
            onChange={(event) => setReason(event.target.value)}
          />
          {beside}
          <Group gap="xs">
            <Button variant="default" onClick={onClose}>
              {isPending ? 'Close' : 'Cancel'}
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
        </Group>
      </Stack>
    </form>
  );
}

interface WriteDialogProps extends WriteFormProps {
  title: string;
}

export function WriteDialog({ title, children, ...form }: PropsWithChildren<WriteDialogProps>) {
  return (
    <Dialog title={title} onClose={form.onClose}>
      <WriteForm {...form}>
        <b>
          <Name whole>{form.about}</Name>
        </b>
        {children}
      </WriteForm>
    </Dialog>
  );
}
