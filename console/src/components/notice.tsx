import { Alert } from '@mantine/core';
import {
  IconAlertCircle,
  IconAlertTriangle,
  IconCircleCheck,
  IconInfoCircle,
} from '@tabler/icons-react';
import type { ReactNode } from 'react';

const TONES = {
  good: { color: 'teal', Icon: IconCircleCheck },
  info: { color: 'indigo', Icon: IconInfoCircle },
  warning: { color: 'yellow', Icon: IconAlertTriangle },
  bad: { color: 'red', Icon: IconAlertCircle },
};

interface NoticeProps {
  tone: keyof typeof TONES;
  title?: ReactNode;
  children?: ReactNode;
  /** For text that keeps changing, which a screen reader should not keep announcing. */
  quiet?: boolean;
}

export function Notice({ tone, title, children, quiet }: NoticeProps) {
  const { color, Icon } = TONES[tone];
  return (
    <Alert
      role={quiet ? 'note' : 'alert'}
      className="wrapped"
      color={color}
      bg={`color-mix(in srgb, var(--mantine-color-${color}-6) 12%, var(--mantine-color-body))`}
      icon={<Icon aria-hidden />}
      title={title}
      py="sm"
    >
      {children}
    </Alert>
  );
}
