// Warnings about likely mistakes and risks in `auth` and `operators`.

import type { JsonObject } from '../../platform/json/json.js';
import type { SettingProblem } from '../../platform/validation.js';
import { authPath, type OperatorsConfig } from '../file/auth-schema.js';
import type { ConfigFile } from '../file/read-file.js';

interface WrittenIssuer {
  audience?: unknown;
  planMap?: JsonObject;
}

interface Written {
  auth?: WrittenIssuer | WrittenIssuer[];
  operators?: { roles: JsonObject };
}

const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

const valuesUnder = (path: string[], entries?: JsonObject) =>
  Object.entries(entries ?? {}).map(([key, value]) => ({ path: [...path, key], value }));

/** A claim's value may have commas, as a directory's group names do, so they are not split. */
function listsWithoutBrackets({ auth, operators }: Written): SettingProblem[] {
  const lists = [auth ?? []].flat().flatMap(({ audience, planMap }, at, entries) => {
    const path = authPath(entries, at);
    return [...valuesUnder(path, { audience }), ...valuesUnder([...path, 'planMap'], planMap)];
  });
  const message =
    "this is one value with a comma in it. For several, write brackets: [a, b]. For one: ['a, b']";
  return [...lists, ...valuesUnder(['operators', 'roles'], operators?.roles)]
    .filter(({ value }) => typeof value === 'string' && value.includes(','))
    .map(({ path }) => ({ path, message }));
}

function signInWithoutTls(operators?: OperatorsConfig): SettingProblem[] {
  if (!operators) return [];
  const isExposed = ({ protocol, hostname }: URL): boolean =>
    protocol === 'http:' && !LOOPBACK.test(hostname);
  const message = 'is not https, so whoever is on the network can act as an operator';
  return (['issuer', 'url'] as const)
    .filter((key) => isExposed(new URL(operators[key])))
    .map((key) => ({ path: ['operators', key], message }));
}

export function authWarnings({ written, settings }: ConfigFile): SettingProblem[] {
  return [...listsWithoutBrackets(written as Written), ...signInWithoutTls(settings.operators)];
}
