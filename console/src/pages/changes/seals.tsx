import { Button, FileButton, Group, List, SimpleGrid, Stack, Text } from '@mantine/core';
import { useMutation, useQueryClient } from '@tanstack/react-query';
import { useState } from 'react';
import { Link } from 'react-router';
import { api } from '../../api/client';
import { useLive } from '../../api/queries';
import { Copyable } from '../../components/copyable';
import { DialogButton, WriteDialog, type DialogProps } from '../../components/dialog';
import { Card, Facts, Page } from '../../components/layout';
import { Notice } from '../../components/notice';
import { Loaded } from '../../components/states';
import { Aside, Name, Time } from '../../components/text';
import {
  amendmentsPhrase,
  PAGES,
  progressPhrase,
  verdictOf,
  type Checkpoint,
  type Finding,
  type SealStatus,
  type Verification,
} from '../../contract';
import { saveFile } from '../../lists/export-menu';
import { useSession } from '../../session/session';

const REFRESH_MS = 5000;
const POLL_MS = 500;
const ACCEPTABLE: Finding['problem'][] = ['secret_changed', 'cut_back', 'backdated'];

/** The file holds the reply of GET /checkpoint, or the body of the event. */
async function readCheckpoint(file: File): Promise<Checkpoint> {
  try {
    const body = JSON.parse(await file.text()) as Checkpoint & { data?: Checkpoint };
    return body.data ?? body;
  } catch {
    throw new Error(`${file.name} is not a checkpoint.`);
  }
}

function useVerifying() {
  const client = useQueryClient();
  const [progress, setProgress] = useState<Verification>();
  const run = useMutation({
    async mutationFn(file: File | null) {
      const checkpoint = file ? await readCheckpoint(file) : undefined;
      let report = await api.call('startVerification', { body: { checkpoint } });
      while (report.status === 'running') {
        setProgress(report);
        await new Promise((resolve) => setTimeout(resolve, POLL_MS));
        report = await api.call('getVerification', { params: { id: report.id } });
      }
      if (report.status === 'interrupted') throw new Error(verdictOf(report));
    },
    async onSettled() {
      await client.invalidateQueries({ queryKey: ['getSeals'] });
      setProgress(undefined);
    },
  });
  return { run, progress };
}

function AcceptDialog({ onClose }: DialogProps) {
  async function write(reason: string | undefined) {
    await api.call('acceptSeals', { body: { reason } });
    return 'Accepted the seals. Verify again to check the rows against them.';
  }
  return (
    <WriteDialog
      title="Accept the seals"
      about="All seals so far"
      action="Accept"
      isIdempotent
      write={write}
      onClose={onClose}
    >
      <Text size="sm">
        Accept only what you can explain, such as a new secret or a restored backup. Someone who
        forged seals would cause the same findings. Rows that were changed, added or removed will
        still be reported.
      </Text>
    </WriteDialog>
  );
}

function Outcome({ report }: { report: Verification }) {
  const { may } = useSession();
  const { status, findings, acceptedAt } = report;
  if (status === 'intact') {
    return (
      <Notice tone="good" title={verdictOf(report)}>
        {amendmentsPhrase(report)}
        {acceptedAt && (
          <div>
            An admin accepted the seals at <Time at={acceptedAt} />.
          </div>
        )}
      </Notice>
    );
  }
  const mayAccept =
    may('acceptSeals') && findings.some(({ problem }) => ACCEPTABLE.includes(problem));
  return (
    <Notice tone="bad" title={verdictOf(report)}>
      <List size="sm">
        {findings.map(({ message }, index) => (
          <List.Item key={index}>{message}</List.Item>
        ))}
      </List>
      <DialogButton
        size="xs"
        mt="sm"
        isHidden={!mayAccept}
        dialog={(close) => <AcceptDialog onClose={close} />}
      >
        Accept the seals
      </DialogButton>
    </Notice>
  );
}

function RecordsCard({ status: { sealedAt, hasBacklog, verification } }: { status: SealStatus }) {
  const { run, progress } = useVerifying();
  const buttons = (
    <Group gap="xs">
      <FileButton
        key={run.submittedAt}
        accept=".json"
        onChange={(file) => file && run.mutate(file)}
        inputProps={{ 'aria-label': 'Checkpoint file' }}
      >
        {(props) => (
          <Button variant="default" size="xs" disabled={run.isPending} {...props}>
            Verify against a checkpoint
          </Button>
        )}
      </FileButton>
      <Button size="xs" loading={run.isPending} onClick={() => run.mutate(null)}>
        Verify now
      </Button>
    </Group>
  );
  const sealed = (
    <div>
      {sealedAt ? <Time at={sealedAt} /> : 'Never'}
      <Aside>
        {hasBacklog
          ? 'Records from before the upgrade are still being sealed.'
          : 'New records are sealed within 10 seconds.'}
      </Aside>
    </div>
  );
  const verified = verification?.endedAt && (
    <div>
      <Time at={verification.endedAt} />
      <Aside>
        By <Name whole>{verification.startedBy}</Name>
      </Aside>
    </div>
  );
  return (
    <Card title="Records" aside={buttons}>
      <Stack>
        <SimpleGrid cols={{ base: 1, sm: 2 }}>
          <Facts facts={{ 'Last sealed': sealed }} />
          <Facts facts={{ 'Last verified': verified ?? 'Never' }} />
        </SimpleGrid>
        {run.error && <Notice tone="bad">{run.error.message}</Notice>}
        {progress && (
          <Text size="sm" role="status">
            {progressPhrase(progress)}
          </Text>
        )}
        {verification && !run.isPending && !run.isError && <Outcome report={verification} />}
      </Stack>
    </Card>
  );
}

function CheckpointCard({ publicKey }: { publicKey: string }) {
  const download = useMutation({
    async mutationFn() {
      const checkpoint = await api.call('getCheckpoint');
      const json = new Blob([`${JSON.stringify(checkpoint, null, 2)}\n`]);
      saveFile(json, `checkpoint-${checkpoint.seal}.json`);
    },
  });
  const button = (
    <Button
      variant="default"
      size="xs"
      loading={download.isPending}
      onClick={() => download.mutate()}
    >
      Download a checkpoint
    </Button>
  );
  return (
    <Card title="Checkpoints" aside={button}>
      <Stack gap="sm">
        {download.error && <Notice tone="bad">{download.error.message}</Notice>}
        <Text size="sm">
          A checkpoint is a signed digest of the records so far. Keep it somewhere else, and it will
          show whether the history was later cut back or rewritten. This public key checks its
          signature:
        </Text>
        <Copyable noun="key">{publicKey}</Copyable>
      </Stack>
    </Card>
  );
}

/** Leads to the page, and says whether it needs a visit. */
export function SealsLink() {
  const { data } = useLive('getSeals', {}, REFRESH_MS);
  const isBroken = data?.verification?.status === 'broken';
  return (
    <Button
      component={Link}
      to={PAGES.seals}
      variant={isBroken ? 'filled' : 'default'}
      color="red.9"
    >
      {isBroken ? 'Seals: problems found' : 'Seals'}
    </Button>
  );
}

export function SealsPage() {
  const query = useLive('getSeals', {}, REFRESH_MS);
  return (
    <Page
      title="Seals"
      about="Whether the ledger and the record of changes are as they were written."
    >
      <Loaded query={query}>
        {(status) => (
          <>
            <RecordsCard status={status} />
            <CheckpointCard publicKey={status.publicKey} />
          </>
        )}
      </Loaded>
    </Page>
  );
}
