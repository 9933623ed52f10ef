import type { FastifyRequest } from 'fastify';
import { maySee } from '../../../calls/call.js';
import { scopeOf } from '../scope.js';
import { bringersOf } from './resources.js';

/**
 * What an endpoint offers besides tools. Clients ask only once, so this does not depend on the
 * caller's plan, which may change.
 */
export function contentCapabilities(request: FastifyRequest, ofList: object) {
  const scope = scopeOf(request);
  const has = (isOffered: boolean, capability: object) => (isOffered ? capability : undefined);
  return {
    resources: has(bringersOf(scope).length > 0, ofList),
    prompts: has(
      scope.skills.some(({ prompts }) => prompts),
      ofList,
    ),
    completions: has(
      scope.skills.some(({ service }) => service.completes),
      {},
    ),
  };
}

/** On a service's endpoint its own instructions, if the caller may use it, and else the gateway's. */
export function instructionsFor(request: FastifyRequest): string | undefined {
  const { caller } = request;
  const { service, skills } = scopeOf(request);
  const own = service?.instructions;
  if (own && skills.some((skill) => maySee(caller, skill))) return own;
  return caller.snapshot.description || undefined;
}
