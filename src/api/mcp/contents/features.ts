import type { FastifyRequest } from 'fastify';
import { maySee, type Caller } from '../../../calls/call.js';
import { scopeOf, type Scope } from '../scope.js';
import { resourceSkillsOf } from './resources.js';

const OF_LIST = { listChanged: true };

/** Clients ask only once, so this does not depend on the caller's plan, which may change. */
function capabilitiesAt(scope: Scope) {
  return {
    tools: OF_LIST,
    ...(resourceSkillsOf(scope).length > 0 && { resources: OF_LIST }),
    ...(scope.skills.some(({ prompts }) => prompts) && { prompts: OF_LIST }),
    ...(scope.skills.some(({ service }) => service.completes) && { completions: {} }),
  };
}

/** A service's endpoint has its own instructions, if the caller may use it. Others have the gateway's. */
function instructionsFor(caller: Caller, { service, skills }: Scope): string | undefined {
  const own = service?.instructions;
  if (own && skills.some((skill) => maySee(caller, skill))) return own;
  return caller.snapshot.description || undefined;
}

/** What an endpoint says of itself when a client connects. */
export function serverFeatures(request: FastifyRequest) {
  const scope = scopeOf(request);
  return {
    capabilities: capabilitiesAt(scope),
    instructions: instructionsFor(request.caller, scope),
  };
}
