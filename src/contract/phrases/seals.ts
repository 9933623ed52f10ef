// What the command line and the console say about verifying.
import type { Verification } from '../schemas/index.js';
import { countOf } from '../wording.js';

export function progressPhrase({ step, rows, seals }: Verification): string {
  if (step === 'backlog') return `Sealing the records of earlier releases: ${countOf(rows, 'row')}`;
  if (step === 'seals') return `Checking the seals: ${countOf(seals, 'seal')} so far`;
  return `Checking the ${step}: ${countOf(rows, 'row')} so far`;
}

export function verdictOf(report: Verification): string {
  const { status, rows, seals, checkpoint, findings, findingCount } = report;
  const checked = `${countOf(rows, 'row')} and ${countOf(seals, 'seal')}`;
  if (status === 'intact') {
    return `Checked ${checked}${checkpoint === null ? '' : ', and the checkpoint'}. All are intact.`;
  }
  if (status !== 'broken') return 'The verification did not finish. Run it again.';
  const cut = findings.length < findingCount ? ` The first ${findings.length} are listed.` : '';
  return `Found ${countOf(findingCount, 'problem')} in ${checked}.${cut}`;
}

export function amendmentsPhrase({ checkpoint, purged, forgotten }: Verification): string {
  const period = checkpoint === null ? 'Since sealing began' : 'Since the checkpoint';
  return `${period}, the purge has removed ${countOf(purged, 'row')} and forgetting has changed ${countOf(forgotten, 'row')}.`;
}
