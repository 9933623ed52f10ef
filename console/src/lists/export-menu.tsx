import { Button, Loader, Menu } from '@mantine/core';
import { notifications } from '@mantine/notifications';
import { IconChevronDown, IconDownload } from '@tabler/icons-react';
import { useState } from 'react';
import { api } from '../api/client';
import { ApiError, exportName, type ListRoute } from '../contract';

export interface Export {
  label: string;
  route: ListRoute;
  /** What the file's name starts with. */
  name: string;
  query: object;
}

export function saveFile(content: Blob, fileName: string): void {
  const link = document.createElement('a');
  link.href = URL.createObjectURL(content);
  link.download = fileName;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** Fetched rather than linked, so that the token travels in a header. Only a whole file is saved. */
async function download(chosen: Export, signal: AbortSignal, onProgress: (bytes: number) => void) {
  const { route, name, query } = chosen;
  const fileName = exportName(name, query);
  const pieces: Blob[] = [];
  let bytes = 0;
  for await (const lines of api.stream(route, { query, signal })) {
    const piece = new Blob([lines]);
    pieces.push(piece);
    onProgress((bytes += piece.size));
  }
  saveFile(new Blob(pieces, { type: 'application/octet-stream' }), fileName);
}

/** The CSV and ndjson exports of everything that matches a list's filters. */
export function listExports(route: ListRoute, name: string, filters: object): Export[] {
  return ['csv', 'ndjson'].map((format) => ({
    label: `All matching ${name} as ${format.toUpperCase()}`,
    route,
    name,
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
    await download(chosen, controller.signal, setBytes).catch((error: Error) => {
      if (controller.signal.aborted) return;
      const isCut = error instanceof ApiError && error.fault.code === 'cut_off';
      const message = isCut ? 'The export was cut short, so no file was saved.' : error.message;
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
