// Models' APIs refuse a tool that has an argument named `ids[]` or `$top`. Such an argument is listed
// under another name, and a call may use either.

import { shortDigest } from '../../catalog/lock/lock-file.js';
import { GatewayError } from '../../platform/errors.js';
import type { JsonObject } from '../../platform/json/json.js';

const MAX_LENGTH = 64;
const ACCEPTED = /^[\w.-]{1,64}$/;

/** The listed name of each argument that has one, by its own name. */
export type ListedNames = Map<string, string>;

function readable(name: string): string {
  const unaccented = name.normalize('NFKD').replace(/\p{M}/gu, '');
  const inWords = unaccented.replaceAll('<', ' lt ').replaceAll('>', ' gt ');
  return inWords.match(/[\w.-]+/g)?.join('_') ?? '';
}

/** A name that would be empty, too long or ambiguous ends in a digest. Order makes no difference. */
export function listedNamesOf(names: string[]): ListedNames {
  const listed: ListedNames = new Map();
  for (const name of names.filter((each) => !ACCEPTED.test(each))) {
    let wanted = readable(name);
    const isTaken = (): boolean =>
      names.some((other) => other !== name && readable(other) === wanted);
    while (!ACCEPTED.test(wanted) || isTaken()) {
      const ending = `_${shortDigest(name + wanted).slice(0, 8)}`;
      wanted = (wanted || 'argument').slice(0, MAX_LENGTH - ending.length) + ending;
    }
    listed.set(name, wanted);
  }
  return listed;
}

function renamed(input: JsonObject, names: Map<string, string>): JsonObject {
  const entries = Object.entries(input);
  return Object.fromEntries(entries.map(([name, value]) => [names.get(name) ?? name, value]));
}

/** The arguments under their listed names. Calls that differ only in spelling are equal in this form. */
export function asListed(input: JsonObject, names: ListedNames): JsonObject {
  return names.size === 0 ? input : renamed(input, names);
}

/** The arguments as the service names them. Throws if one is given under both of its names. */
export function asOwn(input: JsonObject, names: ListedNames): JsonObject {
  if (names.size === 0) return input;
  for (const [own, listed] of names) {
    if (!Object.hasOwn(input, own) || !Object.hasOwn(input, listed)) continue;
    throw new GatewayError(
      'invalidParams',
      `data.${listed}: is also given as ${own}; give only one`,
    );
  }
  return renamed(input, new Map([...names].map(([own, listed]) => [listed, own])));
}

/** Makes an error about an argument use the listed name, unless the caller used the argument's own. */
export function inCallersTerms(error: GatewayError, input: JsonObject, names: ListedNames) {
  if (error.kind !== 'invalidParams') return error;
  for (const [own, listed] of names) {
    const field = `data.${own}`;
    const rest = error.detail.slice(field.length);
    if (!error.detail.startsWith(field) || !/^[.:]/.test(rest) || Object.hasOwn(input, own))
      continue;
    return new GatewayError(error.kind, `data.${listed}${rest}`, error);
  }
  return error;
}
