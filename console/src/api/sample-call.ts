// A call that someone can paste to try the gateway.

import type { GatewayInfo, PartView } from '../contract';
import { api } from './client';

type Skill = GatewayInfo['skills'][number];

export interface SampleCall {
  skillId: string;
  pool: string;
  parts: PartView[];
  /** Whether it has values that the service may not know, such as an id. */
  isMadeUp: boolean;
}

const MOST_SKILLS_TRIED = 8;

/** A sample takes a number's minimum, and few services have anything with the id 0. */
function countingFromOne(_key: string, schema: Record<string, unknown> | null) {
  const isUnbounded = !Object.keys(schema ?? {}).some((key) => /imum$|^multipleOf$/.test(key));
  return schema?.type === 'integer' && isUnbounded ? { ...schema, minimum: 1 } : schema;
}

async function callOf({ id, pool }: Skill): Promise<SampleCall> {
  const { inputSchema, protocol } = await api.call('getSkill', { params: { id } });
  if (inputSchema === null && protocol !== 'rest') {
    return { skillId: id, pool, parts: [{ kind: 'text', text: 'Hello' }], isMadeUp: false };
  }
  const { sample } = await import('openapi-sampler');
  const schema = JSON.parse(JSON.stringify(inputSchema ?? {}), countingFromOne) as object;
  const options = { skipNonRequired: true, enablePatterns: true, quiet: true };
  const data = { ...(sample(schema, options, schema) as object) };
  const isMadeUp = Object.keys(data).length > 0;
  return { skillId: id, pool, parts: [{ kind: 'data', data }], isMadeUp };
}

/**
 * A call to one of the usable skills, or null if there is none. It will reach a real service, so it
 * goes to the default skill or one that changes nothing where it can, and then prefers one that
 * needs no values.
 */
export async function sampleCall(
  { skills, defaultSkill }: GatewayInfo,
  isUsable: (skill: Skill) => boolean,
): Promise<SampleCall | null> {
  const usable = skills.filter(isUsable);
  const preferred = [
    ...usable.filter(({ id }) => id === defaultSkill),
    ...usable.filter(({ readOnly }) => readOnly),
  ];
  const tried = (preferred.length > 0 ? preferred : usable).slice(0, MOST_SKILLS_TRIED);
  const calls: SampleCall[] = [];
  for (const skill of tried) {
    const call = await callOf(skill);
    if (!call.isMadeUp) return call;
    calls.push(call);
  }
  return calls[0] ?? null;
}
