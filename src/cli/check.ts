import type { Command } from 'commander';
import { isIP } from 'node:net';
import { networkInterfaces } from 'node:os';
import { isDeepStrictEqual } from 'node:util';
import { lockPathBeside, readLock, type LockedService } from '../catalog/lock/lock-file.js';
import { readConfigFile } from '../catalog/file/read-file.js';
import { servicesOf, type Service } from '../catalog/services.js';
import type { SkillConfig } from '../catalog/file/skill-schema.js';
import type { AuthConfig } from '../catalog/file/auth-schema.js';
import { loadSettings, type Settings, type Snapshot } from '../catalog/snapshot.js';
import { countOf, printable } from '../contract/wording.js';
import { isWildcard, type Environment } from '../platform/environment.js';
import { withOwnJwt } from './own-jwt.js';
import { readService } from './sync.js';
import { note, print } from './terminal.js';

const PROBE_TIMEOUT_MS = 10_000;

interface Finding {
  isOk: boolean;
  line: string;
}

function skillsOf({ skills }: Snapshot, service: string): SkillConfig[] {
  return [...skills.values()].filter((skill) => skill.isImported && skill.service.id === service);
}

function handWritten({ skills }: Snapshot): SkillConfig[] {
  return [...skills.values()].filter(({ isImported }) => !isImported);
}

function describeIssuer({ issuer, name, introspection }: AuthConfig): string {
  const prefix = introspection?.tokenPrefix;
  const opaque = introspection && ` (asked about opaque tokens${prefix ? ` like ${prefix}…` : ''})`;
  return `from ${issuer}${name ? ` as ${name}:…` : ''}${opaque ?? ''}`;
}

function summary({ environment: env, snapshot }: Settings): string[] {
  const { operators } = snapshot;
  const pools = new Set([...snapshot.skills.values()].map(({ pool }) => pool));
  const services = [...snapshot.services.keys()].map(
    (id) => `${id} (${countOf(skillsOf(snapshot, id).length, 'skill')})`,
  );
  const rows = Object.entries({
    Skills: handWritten(snapshot).map(({ id }) => id),
    Services: services,
    Pools: [...pools],
    Plans: [...snapshot.plans.keys()],
    Events: snapshot.webhooks.map(({ name, events }) => `to ${name} (${events.join(', ')})`),
    Tokens: snapshot.auth?.map(describeIssuer) ?? ['local, from "ostiary token"'],
    Operators: operators
      ? [`sign in at ${operators.issuer}, which redirects to ${operators.url}/callback`]
      : [],
  }).filter(([, items]) => items.length > 0);
  const lines = rows.map(([title, items]) => `  ${`${title}:`.padEnd(7)} ${items.join(', ')}`);
  return [`${env.configPath} is valid.`, ...lines];
}

/**
 * Warns of listening addresses that are not this machine's. They are not errors, as the settings
 * may be checked on one machine and served on another.
 */
function foreignHosts({ publicAddress, adminAddress }: Environment): string[] {
  const addresses = Object.values(networkInterfaces()).flatMap((list = []) => list);
  const isOwn = (host: string): boolean =>
    isWildcard(host) ||
    /^(localhost$|127\.)/i.test(host) ||
    addresses.some(({ address }) => address === host);
  return Object.entries({ HOST: publicAddress.host, OSTIARY_ADMIN_HOST: adminAddress.host })
    .filter(([, host]) => !isOwn(host))
    .map(([variable, host]) =>
      isIP(host)
        ? `${variable}: this machine has no address ${host}, so it cannot listen there`
        : `${variable}: ${host} must be a name of this machine. The name that callers use goes in publicUrl`,
    );
}

async function probeSkill(config: SkillConfig, { limits, publicUrl }: Snapshot): Promise<Finding> {
  const { Upstream } = await import('../upstreams/upstream.js');
  const { UpstreamSkill } = await import('../upstreams/upstream-skill.js');
  const { asFailure } = await import('../upstreams/failure.js');
  const upstream = new Upstream(config.service);
  const skill = new UpstreamSkill(upstream, withOwnJwt(config, publicUrl), limits.replyBytes);
  const label = `${config.service.id} (${config.service.protocol}, ${new URL(config.url).origin})`;
  try {
    const found = await skill.probe(Math.min(config.timeout, PROBE_TIMEOUT_MS));
    return { isOk: true, line: `${label}: ${found}` };
  } catch (error) {
    return { isOk: false, line: `${label}: ${asFailure(error).message}` };
  } finally {
    await upstream.close();
  }
}

/**
 * Fetches the service's description again. An OpenAPI document does not show that its API is up.
 */
async function probeService(
  service: Service,
  locked: LockedService | undefined,
  snapshot: Snapshot,
): Promise<Finding> {
  const { id, entry } = service;
  const skills = skillsOf(snapshot, id);
  const oneForEachUrl = new Map(skills.toReversed().map((skill) => [skill.url, skill]));
  for (const skill of entry.openapi ? oneForEachUrl.values() : []) {
    const connection = await probeSkill(skill, snapshot);
    if (!connection.isOk) return connection;
  }
  const label = `${id} (${entry.openapi ? 'openapi' : 'mcp'}, ${countOf(skills.length, 'skill')})`;
  const { record, failure } = await readService(service, locked);
  if (failure) return { isOk: false, line: `${label}: ${failure.join(' ')}` };
  if (isDeepStrictEqual(record, locked)) return { isOk: true, line: `${label}: as in the lock` };
  return { isOk: false, line: `${label}: differs from the lock; "ostiary sync --check" shows how` };
}

async function checkSkills({ environment: { configPath }, snapshot }: Settings): Promise<void> {
  const services = servicesOf(readConfigFile(configPath, process.env));
  const lock = services.length > 0 ? readLock(lockPathBeside(configPath))?.lock : undefined;
  const findings = await Promise.all([
    ...handWritten(snapshot).map((config) => probeSkill(config, snapshot)),
    ...services.map((service) => probeService(service, lock?.get(service.id), snapshot)),
  ]);
  const reached = findings.filter(({ isOk }) => isOk).length;
  const lines = findings.map(
    ({ isOk, line }) => (isOk ? 'ok      ' : 'FAILED  ') + printable(line),
  );
  print(['', ...lines], [`Reached ${reached} of ${findings.length}. No skill was run.`]);
  if (reached < findings.length) process.exitCode = 1;
}

async function check(options: { skills?: boolean }): Promise<void> {
  const settings = loadSettings();
  const { environment } = settings;
  if (environment.databaseUrl) {
    const { checkUrl } = await import('../platform/database/server.js');
    checkUrl(environment.databaseUrl);
  }
  print(summary(settings));
  note(...[...settings.warnings, ...foreignHosts(environment)].map((line) => `Warning: ${line}`));
  if (options.skills) await checkSkills(settings);
}

export function addCheckCommand(program: Command): void {
  program
    .command('check')
    .description('Validate the configuration, its lock and the environment, offline.')
    .option('--skills', 'also try to reach each skill and service, without running any')
    .action(check);
}
