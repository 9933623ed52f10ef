import type { Command } from 'commander';
import { isDeepStrictEqual } from 'node:util';
import type { Description } from '../catalog/lock/definitions.js';
import {
  lockPathBeside,
  readLock,
  writeLock,
  type LockedService,
} from '../catalog/lock/lock-file.js';
import { pin } from '../catalog/lock/pinning.js';
import { readConfigFile } from '../catalog/file/read-file.js';
import { servicesOf, type Service } from '../catalog/services.js';
import { allSkills } from '../catalog/skills.js';
import { countOf, revealed } from '../contract/wording.js';
import { configPathIn } from '../platform/environment.js';
import { UserError } from '../platform/errors.js';
import { listSizeNote } from './list-size.js';
import { withOwnJwt } from './own-jwt.js';
import { notesOn } from './sync-notes.js';
import { reportOn, sharedFilesNote } from './sync-report.js';
import { print, StatusLine } from './terminal.js';

async function describe(service: Service): Promise<Description> {
  const { openapi, prompts, resources } = service.entry;
  const config = withOwnJwt(service.config(), service.file.settings.publicUrl);
  if (openapi) {
    const { describeOpenApi } = await import('../upstreams/openapi/describe.js');
    return describeOpenApi(config);
  }
  const { describeMcp } = await import('../upstreams/mcp/describe.js');
  return describeMcp(config, {
    prompts: prompts.length > 0,
    resources: resources.length > 0,
  });
}

/**
 * The service's new record for the lock, or else the reason for the failure, escaped for a
 * terminal.
 */
export async function readService(service: Service, before?: LockedService) {
  try {
    const found = await describe(service);
    return { found, record: pin(service, found, before) };
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    const message = service.hide(error.message);
    const named = message.includes(`services.${service.id}`)
      ? message
      : `services.${service.id}: ${message}`;
    return { failure: named.split('\n').map(revealed) };
  }
}

function choose(services: Service[], name: string | undefined, configPath: string): Service[] {
  const chosen = services.filter(({ id }) => name === undefined || id === name.normalize());
  if (name === undefined || chosen.length > 0) return chosen;
  const known = services.map(({ id }) => id).join(', ') || 'none';
  throw new UserError(`${configPath} has no service ${JSON.stringify(name)}; it has ${known}.`);
}

function changesOf(service: Service, before: LockedService | undefined, after: LockedService) {
  const old = service.skillIds(before?.definitions ?? []);
  const ids = new Map([...old, ...service.skillIds(after.definitions)]);
  // An id gains or loses its digest when another name that gives the same id comes or goes.
  const renamed = [...old].filter(([name, id]) => ids.get(name) !== id);
  return [
    ...reportOn(
      service.id,
      (name) => ids.get(name)!,
      before,
      after,
      (each) => service.annotationsOf(each),
    ),
    ...renamed.map(([name, id]) => `  ~ ${id} has the new id ${ids.get(name)}`),
  ];
}

async function sync(name: string | undefined, { check = false }): Promise<void> {
  const file = readConfigFile(configPathIn(process.env), process.env);
  const path = lockPathBeside(file.path);
  const stored = readLock(path);
  const before = stored?.lock ?? new Map<string, LockedService>();
  const services = servicesOf(file);
  const chosen = choose(services, name, file.path);
  if (services.length + before.size === 0) {
    return print([`${file.path} has no services, so there is nothing to sync.`]);
  }

  const statusLine = new StatusLine(() => `Reading ${chosen.map(({ id }) => id).join(', ')}`);
  const reading = chosen.map(async (service) => ({
    service,
    ...(await readService(service, before.get(service.id))),
  }));
  const results = await Promise.all(reading).finally(() => statusLine.stop());

  const after = new Map(before);
  const reports: string[][] = [];
  for (const { service, found, record } of results) {
    if (!record) continue;
    after.set(service.id, record);
    reports.push([
      ...changesOf(service, before.get(service.id), record),
      ...notesOn(service, found, record),
      ...sharedFilesNote(service.entry),
    ]);
  }
  for (const [id, { definitions }] of before) {
    if (name !== undefined || file.settings.services.has(id)) continue;
    after.delete(id);
    reports.push([
      revealed(`${id}: no longer configured, ${countOf(definitions.length, 'skill')} removed`),
    ]);
  }

  const failures = results.flatMap(({ failure }) => failure ?? []);
  try {
    if (failures.length > 0) throw new UserError(failures.join('\n'));
    reports.push(await listSizeNote(allSkills(file, after).values()));
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    if (check) print(...reports);
    throw new UserError(`${error.message}\nNothing was written.`);
  }

  // A lock in the old format still works, so it passes a check.
  const isUpToDate = isDeepStrictEqual(before, after) && (check || !stored?.isOldFormat);
  if (isUpToDate) return print(...reports, [`${path} is up to date.`]);
  if (check) {
    process.exitCode = 1;
    return print(...reports, [`${path} is out of date. Run "ostiary sync" to take these changes.`]);
  }
  writeLock(path, after);
  print(...reports, [
    `Wrote ${path}. Review it; a running gateway takes it with "ostiary reload".`,
  ]);
}

export function addSyncCommand(program: Command): void {
  program
    .command('sync [service]')
    .description("Read each service's description into ostiary.lock.json, and show what changed.")
    .option('--check', 'write nothing, and exit with 1 if a service differs from the lock')
    .action(sync);
}
