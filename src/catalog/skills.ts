// Gathers the hand-written and imported skills, and checks their ids, tool names and pools.

import { UserError } from '../platform/errors.js';
import { invalidSettings, problemLine, type SettingProblem } from '../platform/validation.js';
import { expectedOneOf } from './file/file-schema.js';
import { lockPathBeside, type Lock } from './lock/lock-file.js';
import { poolsOf } from './file/names.js';
import type { ConfigFile } from './file/read-file.js';
import { servicesOf, type PlacedSkill } from './services.js';
import type { SkillConfig } from './file/skill-schema.js';

function handWritten({ settings }: ConfigFile): PlacedSkill[] {
  return [...settings.skills].map(([id, skill]) => ({
    skill,
    label: `skills.${id}`,
    pathOf: (key) => ['skills', id, key],
  }));
}

function problemsAmong(skills: PlacedSkill[], pools: string[]): SettingProblem[] {
  const problems: SettingProblem[] = [];
  const [labelsById, toolNames] = [new Map<string, string>(), new Set<string>()];
  const promptOwners = new Map<string, string>();
  for (const placed of skills) {
    const { id, pool, prompts, mcpName = id } = placed.skill;
    const complain = (key: string, message: string) =>
      problems.push({ path: placed.pathOf(key), message });
    if (!pools.includes(pool))
      complain('pool', expectedOneOf('a pool that some plan has', pools, pool));
    if (labelsById.has(id)) {
      const both = `${labelsById.get(id)} and ${placed.label}`;
      complain('prefix', `${both} both have the id ${id}. Change the prefix, or exclude one`);
    } else if (toolNames.has(mcpName)) {
      complain('mcpName', `expected a name of its own; "${mcpName}" is taken`);
    }
    for (const name of prompts?.definitions.map((each) => prompts.prefix + each.name) ?? []) {
      const other = promptOwners.get(name);
      if (other) complain('prefix', `${other} and ${placed.label} both have the prompt ${name}`);
      promptOwners.set(name, placed.label);
    }
    labelsById.set(id, placed.label);
    toolNames.add(mcpName);
  }
  return problems;
}

/** Throws a UserError unless the lock has every service, as the file now has it. */
export function requireFit(file: ConfigFile, lock: Lock | undefined): void {
  const path = lockPathBeside(file.path);
  const misfits = servicesOf(file).flatMap((service) => {
    const message = service.misfit(lock?.get(service.id));
    return message ? `  ${problemLine({ path: ['services', service.id], message })}` : [];
  });
  if (misfits.length === 0) return;
  const lines = lock
    ? [`${path} does not fit ${file.path}:`, ...misfits]
    : [`${path} does not exist.`];
  throw new UserError([...lines, 'Run "ostiary sync", and review what it prints.'].join('\n'));
}

/** The skills by id. A service whose lock entry is stale gives none. Throws a UserError. */
export function allSkills(file: ConfigFile, lock: Lock | undefined): Map<string, SkillConfig> {
  const placed = handWritten(file);
  const problems: SettingProblem[] = [];
  let isComplete = true;
  for (const service of servicesOf(file)) {
    const locked = lock?.get(service.id);
    if (!locked || service.misfit(locked)) {
      isComplete = false;
      continue;
    }
    const names = [...service.imported(locked), ...locked.leftOut].map(({ name }) => name);
    problems.push(...service.unmatched('skills', [...service.entry.skills.keys()], names));
    placed.push(...service.skills(locked));
  }
  problems.push(...problemsAmong(placed, poolsOf(file.settings)));

  const skills = new Map(placed.map(({ skill }) => [skill.id, skill]));
  const { defaultSkill } = file.settings;
  if (isComplete && defaultSkill !== undefined && !skills.has(defaultSkill)) {
    const message = expectedOneOf('a skill', [...skills.keys()], defaultSkill);
    problems.push({ path: ['defaultSkill'], message });
  }
  if (problems.length > 0) throw invalidSettings(file.path, problems);
  return skills;
}
