import { Button, Loader, Menu } from '@mantine/core';
import { notifications } from '@mantine/notifications';
import { IconChevronDown, IconDownload } from '@tabler/icons-react';
import { useState } from 'react';
import type { RouteName } from '../api/client';
import { download, type Export } from '../api/download';
import type { Query } from '../api/links';

/** Every match of a list, in each format. */
export function listExports(route: RouteName, name: string, filters: Query): Export[] {
  return ['csv', 'ndjson'].map((format) => ({
    label: `All matching ${name} as ${format.toUpperCase()}`,
    route,
    fileName: `${name}.${format}`,
    query: { ...filters, format },
  }));
}

export function ExportMenu({ exports }: { exports: Export[] }) {
  const [running, setRunning] = useState<AbortController>();
  const [bytes, setBytes] = useState(0);

  async function start(chosen: Export) {
    const controller = new AbortController();
    setBytes(0);
    setRunning(controller);
    await download(chosen, controller.signal, setBytes).catch(({ message }: Error) => {
      if (controller.signal.aborted) return;
      notifications.show({ title: 'The export failed', message, color: 'red', autoClose: false });
    });
    setRunning(undefined);
  }

  if (running) {
    return (
      <Button variant="default" leftSection={<Loader size={14} />} onClick={() => running.abort()}>
        Cancel export ({(bytes / 1e6).toFixed(1)} MB)
      </Button>
    );
  }
  return (
    <Menu position="bottom-end" shadow="md" withInitialFocusPlaceholder={false}>
      <Menu.Target>
        <Button
          variant="default"
          leftSection={<IconDownload size={16} />}
          rightSection={<IconChevronDown size={14} />}
        >
          Export
        </Button>
      </Menu.Target>
      <Menu.Dropdown>
        {exports.map((choice) => (
          <Menu.Item key={choice.label} onClick={() => void start(choice)}>
            {choice.label}
          </Menu.Item>
        ))}
      </Menu.Dropdown>
    </Menu>
  );
}
