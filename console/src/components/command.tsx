import { ActionIcon, CopyButton, Group } from '@mantine/core';
import { IconCheck, IconCopy } from '@tabler/icons-react';

export function Copy({ value, label }: { value: string; label: string }) {
  return (
    <CopyButton value={value}>
      {({ copied, copy }) => (
        <ActionIcon variant="default" aria-label={copied ? 'Copied' : label} onClick={copy}>
          {copied ? <IconCheck size={15} /> : <IconCopy size={15} />}
        </ActionIcon>
      )}
    </CopyButton>
  );
}

export function Command({ children }: { children: string }) {
  return (
    <Group className="inset" justify="space-between" wrap="nowrap">
      <pre className="code">{children}</pre>
      <Copy value={children} label="Copy the command" />
    </Group>
  );
}
