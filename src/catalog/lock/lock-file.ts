// ostiary.lock.json: what each service offered at the last `ostiary sync`.
// - Callers see only what it holds, whatever a service says later.
// - The same descriptions give the same bytes, on any machine.
// - It holds no address, header, argument or variable of the configuration.

import { hash } from 'node:crypto';
import { renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import { revealed } from '../../contract/wording.js';
import { UserError } from '../../platform/errors.js';
import {
  isJsonObject,
  parseJson,
  stringifyJson,
  type JsonObject,
} from '../../platform/json/json.js';
import { asEntries } from '../../platform/json/loose-json.js';
import { validate } from '../../platform/validation.js';
import type { Definition } from './definitions.js';
import { expandSharedSchemas, withSharedSchemas } from './shared-schemas.js';
import { readText } from '../file/read-file.js';
import { restRequestSchema } from '../file/rest-request.js';

// Format 1 is the same without shared schemas, and is still read.
const FORMAT = 2;
const SPREAD_REFERENCE = /\{\n +("\$shared": ".*")\n +\}/g;
const ABOUT = 'Written by "ostiary sync". Review it, and keep it in version control.';

const jsonObject = z.custom<JsonObject>(isJsonObject, 'expected an object');

const definition = z.strictObject({
  name: z.string().min(1),
  title: z.string().optional(),
  description: z.string().optional(),
  tags: z.array(z.string()).optional(),
  annotations: jsonObject.optional(),
  icons: z.array(jsonObject).optional(),
  _meta: jsonObject.optional(),
  request: restRequestSchema.optional(),
  inputSchema: jsonObject.refine(({ type }) => type === 'object', 'expected type: object'),
  outputSchema: jsonObject.optional(),
}) satisfies z.ZodType<Definition>;

/** Parsing also puts the keys in their order. */
export const lockedService = z.strictObject({
  /** A digest of the keys that decide what the description says. */
  source: z.string(),
  include: z.array(z.string()),
  exclude: z.array(z.string()),
  /** The default base URL, relative to the OpenAPI document's. */
  base: z.string().optional(),
  leftOut: z.array(z.strictObject({ name: z.string(), reason: z.string() })),
  definitions: z.array(definition),
  instructions: z.string().optional(),
  prompts: z
    .strictObject({
      include: z.array(z.string()),
      definitions: z.array(z.looseObject({ name: z.string() })),
    })
    .optional(),
  resources: z
    .strictObject({
      include: z.array(z.string()),
      templates: z.array(z.looseObject({ uriTemplate: z.string() })),
    })
    .optional(),
  /** Whether the server completes the arguments of these prompts and templates. */
  completes: z.literal(true).optional(),
});

export type LockedService = z.output<typeof lockedService>;
export type Lock = ReadonlyMap<string, LockedService>;

const lockSchema = z.strictObject({
  about: z.string().optional(),
  format: z.literal([1, FORMAT], `expected ${FORMAT}; another version of Ostiary wrote this file`),
  services: z.record(z.string(), lockedService),
});

export function lockPathBeside(configPath: string): string {
  return join(dirname(configPath), 'ostiary.lock.json');
}

export function shortDigest(text: string): string {
  return hash('sha256', text).slice(0, 12);
}

/** Undefined if there is none. Throws a UserError if it is damaged. */
export function readLock(
  path: string,
): { lock: Lock; text: string; isOldFormat: boolean } | undefined {
  try {
    const text = readText(path);
    if (text === undefined) return undefined;
    const stored = parseLock(text, path);
    if (isJsonObject(stored) && stored.format === FORMAT) {
      for (const [, service] of asEntries(stored.services)) expandSharedSchemas(service, path);
    }
    const { format, services } = validate(lockSchema, stored, path);
    return { lock: new Map(Object.entries(services)), text, isOldFormat: format !== FORMAT };
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    const firstLines = error.message.split('\n', 6).map(revealed).join('\n');
    throw new UserError(`${firstLines}\nRestore it, or delete it and run "ostiary sync".`);
  }
}

function parseLock(text: string, path: string): unknown {
  try {
    return parseJson(text, Infinity);
  } catch (error) {
    if (/^<{7} /m.test(text)) throw new UserError(`${path} has a merge conflict in it.`);
    throw new UserError(`${path} is not valid JSON: ${(error as Error).message}`);
  }
}

/** Compares by code units, so that the order is the same in every locale. */
export function inOrder(one: string, other: string): number {
  return one < other ? -1 : Number(one > other);
}

/** Writes atomically: a reader sees the old file or the new one, even after a crash. */
export function writeLock(path: string, lock: Lock): void {
  const sorted = [...lock].sort(([one], [other]) => inOrder(one, other));
  const services = Object.fromEntries(sorted.map(([id, each]) => [id, withSharedSchemas(each)]));
  const spread = stringifyJson({ about: ABOUT, format: FORMAT, services }, 2);
  const json = spread.replace(SPREAD_REFERENCE, '{ $1 }');
  const draft = `${path}.${process.pid}.tmp`;
  try {
    writeFileSync(draft, `${json.split('\n').map(revealed).join('\n')}\n`, { flush: true });
    renameSync(draft, path);
  } catch (error) {
    rmSync(draft, { force: true });
    throw new UserError(`${path} cannot be written: ${(error as Error).message}`);
  }
}
