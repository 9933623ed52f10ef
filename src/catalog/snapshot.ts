import { Environment, isWildcard, urlOf } from '../platform/environment.js';
import { perObject } from '../platform/memo.js';
import { invalidSettings, problemLine } from '../platform/validation.js';
import type { FileSettings } from './file/file-schema.js';
import { lockPathBeside, readLock, shortDigest } from './lock/lock-file.js';
import { readConfigFile } from './file/read-file.js';
import type { SkillConfig } from './file/skill-schema.js';
import { allSkills, requireFit } from './skills.js';
import { usedClaimsOf, type UsedClaims } from './used-claims.js';
import { warningsAbout } from './warnings/warnings.js';

/** The configuration at one moment. Nothing in it is ever changed. `skills` has the imported too. */
export interface Snapshot extends Readonly<FileSettings> {
  /** Where callers reach the gateway, without a trailing slash. */
  readonly publicUrl: string;
  /** Whether the portal and the authorization server are on, by `portal` or by any `signIn`. */
  readonly portal: boolean;
  /** The claims that are kept of a caller's token or grant. */
  readonly usedClaims: UsedClaims;
  /** The rules as they were typed, before environment variables were filled in. */
  readonly writtenRules: { when?: string; mask?: string | string[] }[];
}

export interface Settings {
  environment: Environment;
  snapshot: Snapshot;
  /** A digest of the file and the lock, by which replicas can be compared. */
  version: string;
  warnings: string[];
}

/** Reads the variables, the file that they name, and its lock. Throws a UserError if any is invalid. */
export function loadSettings(variables: NodeJS.ProcessEnv = process.env): Settings {
  const environment = new Environment(variables);
  const { configPath, publicAddress } = environment;
  const file = readConfigFile(configPath, variables);
  const { settings } = file;
  if (settings.publicUrl === undefined && isWildcard(publicAddress.host)) {
    const message = `is required when HOST is ${publicAddress.host}; expected the URL callers use`;
    throw invalidSettings(configPath, [{ path: ['publicUrl'], message }]);
  }
  const locked = settings.services.size > 0 ? readLock(lockPathBeside(configPath)) : undefined;
  requireFit(file, locked?.lock);
  const skills = allSkills(file, locked?.lock);
  const warnings = warningsAbout(file, [...skills.values()]).map(problemLine);
  const portal = settings.portal || (settings.auth ?? []).some(({ signIn }) => signIn);
  return {
    environment,
    snapshot: {
      ...settings,
      portal,
      skills,
      publicUrl: settings.publicUrl ?? urlOf(publicAddress),
      writtenRules: (file.written as { rules?: Snapshot['writtenRules'] } | null)?.rules ?? [],
      usedClaims: usedClaimsOf({ ...settings, skills }),
    },
    version: shortDigest(file.text + (locked?.text ?? '')),
    warnings: [...new Set(warnings)].map((warning) => file.variables.hide(warning)),
  };
}

/** Makes `derive` run once for each snapshot, so that nobody has to keep a copy that goes stale. */
export const perSnapshot = <T>(derive: (snapshot: Snapshot) => T) => perObject(derive);

/** Each service's skills, by its id. An entry of `services` hides a hand-written skill of that id. */
export const skillsByService = perSnapshot(({ skills, services }) => {
  const byService = new Map<string, SkillConfig[]>();
  for (const skill of skills.values()) {
    const { id } = skill.service;
    if (services.has(id) && !skill.isImported) continue;
    if (!byService.has(id)) byService.set(id, []);
    byService.get(id)?.push(skill);
  }
  return byService;
});
