import { ApiError } from '../contract/client.js';
import type { Reload } from '../contract/schemas/index.js';
import { countOf, printable, printableLines } from '../contract/wording.js';
import { UserError } from '../platform/errors.js';
import { connect } from './admin/toolkit/client.js';
import { standalone } from './admin/toolkit/command.js';
import { REASON, type ChangeOptions } from './admin/toolkit/options.js';
import { note, print, printJson } from './terminal.js';

/** Lays out a 409, which holds each replica's answer. An answer may have several lines. */
function explain(error: unknown): never {
  if (!(error instanceof ApiError) || error.fault.code !== 'refused') throw error;
  const { status, detail, errors = [] } = error.fault.problem;
  if (status !== 409) throw error;
  const answers = errors.map(
    ({ field, message }) => `  ${field} ${message.replaceAll('\n', '\n    ')}`,
  );
  throw new UserError(printableLines([detail, ...answers].join('\n')));
}

function printReplicas({ replicas }: Reload): void {
  const lines = replicas.map(
    ({ name, version }) => `  ${name} serves the configuration ${version}.`,
  );
  print([`Reloaded ${countOf(replicas.length, 'replica')}.`, ...lines.map(printable)]);
  const warnings = new Set(replicas.flatMap((replica) => replica.warnings));
  note(...[...warnings].map((warning) => `Warning: ${warning}`));
}

function requireSameFiles({ replicas }: Reload): void {
  const versions = new Set(replicas.map(({ version }) => version));
  if (versions.size <= 1) return;
  const groups = [...versions].map((version) => {
    const names = replicas.filter((replica) => replica.version === version).map(({ name }) => name);
    return printable(`  ${version}: ${names.join(', ')}`);
  });
  const advice = 'Give each the same configuration and lock, and reload again.';
  throw new UserError(['The replicas read different files:', ...groups, advice].join('\n'));
}

async function reload(options: ChangeOptions): Promise<void> {
  const query = { reason: options.reason };
  const result = await connect(options).call('reload', { query }).catch(explain);
  if (options.json) printJson(result);
  else printReplicas(result);
  requireSameFiles(result);
}

export const addReloadCommand = standalone({
  usage: 'reload',
  summary: 'Make every replica read its configuration and lock again.',
  examples: ['ostiary sync && ostiary reload --reason "offer the invoices service"'],
  inputs: [REASON],
  run: reload,
});
