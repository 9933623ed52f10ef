import { Option } from 'commander';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import type { AdminClient } from '../../contract/client.js';
import { checkpoint, type Checkpoint, type SealStatus } from '../../contract/schemas/index.js';
import { amendmentsPhrase, progressPhrase, verdictOf } from '../../contract/phrases/seals.js';
import { printable } from '../../contract/wording.js';
import { UserError } from '../../platform/errors.js';
import { facts } from '../table.js';
import { print, printJson, StatusLine } from '../terminal.js';
import { connect } from './toolkit/client.js';
import { group, standalone, type CommonOptions } from './toolkit/command.js';
import { routeCommand } from './toolkit/route-command.js';
import { zonedTime } from './toolkit/times.js';

const POLL_MS = 200;

/** The reply of GET /checkpoint, or the body of the event. */
const checkpointFile = z.union([
  checkpoint,
  z.object({ data: checkpoint }).transform(({ data }) => data),
]);

function readCheckpoint(path: string): Checkpoint {
  try {
    return checkpointFile.parse(JSON.parse(readFileSync(path, 'utf8')));
  } catch (error) {
    const cause = error instanceof z.ZodError ? 'its fields do not fit' : (error as Error).message;
    throw new UserError(printable(`${path} cannot be read as a checkpoint: ${cause}.`));
  }
}

async function runVerification(api: AdminClient, checkpoint?: Checkpoint) {
  let report = await api.call('startVerification', { body: { checkpoint } });
  const statusLine = new StatusLine(() => progressPhrase(report));
  try {
    while (report.status === 'running') {
      await sleep(POLL_MS);
      report = await api.call('getVerification', { params: { id: report.id } });
    }
    return report;
  } finally {
    statusLine.stop();
  }
}

export const addVerifyCommand = standalone({
  usage: 'verify',
  summary: 'Check the ledger and the record of changes against their seals.',
  examples: ['ostiary verify', 'ostiary verify --checkpoint checkpoint.json'],
  inputs: [new Option('--checkpoint <file>', 'also check that nothing before it was rewritten')],
  async run(options: CommonOptions & { checkpoint?: string }) {
    const given = options.checkpoint === undefined ? undefined : readCheckpoint(options.checkpoint);
    const report = await runVerification(connect(options), given);
    if (options.json) printJson(report);
    else if (report.status !== 'interrupted') {
      const { findings, acceptedAt } = report;
      const lines = findings.map(({ message }) => printable(message));
      const accepted = acceptedAt
        ? [`An admin accepted the seals at ${zonedTime(acceptedAt)}.`]
        : [];
      print(
        report.status === 'intact'
          ? [verdictOf(report), amendmentsPhrase(report), ...accepted]
          : lines,
      );
    }
    if (report.status !== 'intact') throw new UserError(verdictOf(report));
  },
});

export const addCheckpointCommand = standalone(
  routeCommand({
    usage: 'checkpoint',
    summary: 'Print a signed digest of the records so far, to keep somewhere else.',
    examples: ['ostiary checkpoint > checkpoint.json'],
    route: 'getCheckpoint',
    show: printJson,
  }),
);

function describe({ sealedAt, hasBacklog, publicKey, verification }: SealStatus): string[] {
  return facts([
    ['Last sealed', sealedAt ? zonedTime(sealedAt) : 'never'],
    ['Earlier records', hasBacklog ? 'still being sealed' : undefined],
    ['Last verified', verification?.endedAt ? zonedTime(verification.endedAt) : 'never'],
    ['Result', verification ? verdictOf(verification) : undefined],
    ['Public key', publicKey],
  ]);
}

export const addSealsCommand = group('seals', 'See the seals, and accept a changed secret.', [
  routeCommand({
    usage: 'list',
    summary: 'Show when the records were last sealed and verified.',
    examples: ['ostiary seals'],
    route: 'getSeals',
    show: (status) => print(describe(status)),
  }),
  routeCommand({
    usage: 'accept',
    summary: 'Vouch for the seals so far, after a change of the secret or a restore.',
    examples: ['ostiary seals accept --reason "yearly rotation of the secret"'],
    route: 'acceptSeals',
    show: ({ publicKey }) =>
      print([
        'Accepted the seals so far. Run "ostiary verify" to check the rows against them.',
        `Checkpoints are signed by the key ${printable(publicKey)}`,
      ]),
  }),
]);
