import { Box, Button, Group, Paper } from '@mantine/core';
import { IconDownload, IconFile, IconLink } from '@tabler/icons-react';
import { useMutation } from '@tanstack/react-query';
import { fileFacts, nameToSave, type FileView } from '../contract';
import { saveFile } from '../lists/export-menu';
import { MarkedName } from './marked';
import { Notice } from './notice';
import { Aside } from './text';

interface TaskFileProps {
  file: FileView;
  /** Reads what holds the file. That records the download, and fails if it has been erased since. */
  readAgain: () => Promise<unknown>;
}

async function download({ file, readAgain }: TaskFileProps, bytes: string): Promise<void> {
  await readAgain();
  const content = Uint8Array.from(atob(bytes), (character) => character.charCodeAt(0));
  // A neutral content type, since an HTML or SVG file could otherwise run scripts in the console's
  // origin.
  saveFile(new Blob([content], { type: 'application/octet-stream' }), nameToSave(file));
}

/**
 * A caller's file is untrusted, so it is offered only as a download, and its URI is shown as text.
 */
export function TaskFile(props: TaskFileProps) {
  const { file } = props;
  const { name, bytes } = file;
  const saving = useMutation({ mutationFn: (content: string) => download(props, content) });
  const Icon = bytes === undefined ? IconLink : IconFile;
  return (
    <Paper p="sm">
      <Group gap="sm">
        <Icon size={20} aria-hidden />
        <Box flex="1 1 9rem" miw={0}>
          {name === undefined ? 'A file with no name' : <MarkedName>{name}</MarkedName>}
          <Aside>
            <MarkedName>{fileFacts(file).join(' · ')}</MarkedName>
          </Aside>
        </Box>
        {bytes !== undefined && (
          <Button
            variant="default"
            size="xs"
            aria-label={`Download ${nameToSave(file)}`}
            leftSection={<IconDownload size={14} />}
            loading={saving.isPending}
            onClick={() => saving.mutate(bytes)}
          >
            Download
          </Button>
        )}
      </Group>
      {saving.error && (
        <Notice tone="bad" title="The download failed">
          {saving.error.message}
        </Notice>
      )}
    </Paper>
  );
}
