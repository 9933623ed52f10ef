// Stores once whatever a service's schemas repeat. In the lock, `{ "$shared": NAME }` stands for the
// entry NAME of the service's `shared`. Nothing outside the file sees these references, and after
// reading, the definitions that use an entry all hold the same object.

import { hash } from 'node:crypto';
import { UserError } from '../../platform/errors.js';
import { isJsonObject, stringifyJson, type JsonObject } from '../../platform/json/json.js';

// An object with fewer characters of JSON is easier to read where it is used.
const SHORTEST_SHARED = 120;
const SCHEMA_KEYS = ['inputSchema', 'outputSchema'];
const NAMED_MEMBERS = /^(properties|\$defs|definitions)$/;

/** An object in a schema. Objects with the same JSON are one Part. */
class Part {
  /** How many places hold it, where those within a repeated object count once. */
  uses = 0;
  /** Set if it is shared. */
  name?: string;

  constructor(
    readonly id: number,
    /** The property or definition in which it was first met. */
    readonly label: string,
    readonly length: number,
    /** Its fields, with a Part for each object in them. */
    readonly fields: JsonObject,
  ) {}

  toJSON(): unknown {
    return this.name === undefined ? this.fields : { $shared: this.name };
  }
}

function isReference(value: JsonObject): value is { $shared: string } {
  return typeof value.$shared === 'string' && Object.keys(value).length === 1;
}

function partsIn(value: unknown): Part[] {
  if (value instanceof Part) return [value];
  return Array.isArray(value) ? value.flatMap(partsIn) : [];
}

/** The JSON of an object's own fields, with `standIn` for each object in them. */
function outline(fields: JsonObject, standIn: (part: Part) => unknown): string {
  const replace = (value: unknown): unknown => {
    if (value instanceof Part) return { part: standIn(value) };
    return Array.isArray(value) ? value.map(replace) : value;
  };
  return stringifyJson(Object.entries(fields).map(replace));
}

class Parts {
  private readonly byOutline = new Map<string, Part>();

  /** The value with a Part for each object. `key` is the one that the value has in its parent. */
  add(value: unknown, label: string, key = ''): unknown {
    if (Array.isArray(value)) return value.map((item) => this.add(item, label));
    if (!isJsonObject(value)) return value;
    const hasNames = NAMED_MEMBERS.test(key);
    const entries = Object.entries(value).map(([name, field]) => [
      name,
      hasNames ? this.add(field, name) : this.add(field, `${label}.${name}`, name),
    ]);
    return this.partFor(Object.fromEntries(entries) as JsonObject, label);
  }

  /** A schema that itself looks like a reference is shared too: no entry is read as one. */
  get shared(): Part[] {
    return [...this.byOutline.values()].filter(
      ({ uses, length, fields }) => (uses > 1 && length >= SHORTEST_SHARED) || isReference(fields),
    );
  }

  private partFor(fields: JsonObject, label: string): Part {
    const identity = outline(fields, ({ id }) => id);
    const known = this.byOutline.get(identity);
    if (known) return known;
    const inner = partsIn(Object.values(fields));
    for (const each of inner) each.uses++;
    const length = inner.reduce((sum, each) => sum + each.length, outline(fields, () => 0).length);
    const part = new Part(this.byOutline.size, label, length, fields);
    this.byOutline.set(identity, part);
    return part;
  }
}

/**
 * A name is the part's label, with a digest where several have that label. The digest leaves out
 * the objects within, so that a change to one schema does not rename all those that contain it.
 */
function giveNames(parts: Part[]): void {
  const labels = new Map<string, number>();
  for (const { label } of parts) labels.set(label, (labels.get(label) ?? 0) + 1);
  const taken = new Set<string>();
  for (const part of parts) {
    const own = outline(part.fields, ({ fields }) => Object.keys(fields));
    const digest = hash('sha256', own).slice(0, 6);
    const wanted = labels.get(part.label) === 1 ? part.label : `${part.label}#${digest}`;
    part.name = wanted;
    for (let number = 2; taken.has(part.name); number++) part.name = `${wanted}-${number}`;
    taken.add(part.name);
  }
}

/** A service's entry in the form that is written. It is only fit to be turned into JSON. */
export function withSharedSchemas(service: { definitions: { name: string }[] }): JsonObject {
  const parts = new Parts();
  const definitions = service.definitions.map((definition) => {
    const stored: JsonObject = { ...definition };
    for (const key of SCHEMA_KEYS) {
      stored[key] = parts.add(stored[key], `${definition.name}.${key}`);
      if (stored[key] instanceof Part) stored[key].uses++;
    }
    return stored;
  });
  const { shared } = parts;
  if (shared.length === 0) return service;
  giveNames(shared);
  shared.sort((one, other) => Number(one.label > other.label) - Number(one.label < other.label));
  const entries = shared.map(({ name, fields }) => [name, fields]);
  return { ...service, definitions, shared: Object.fromEntries(entries) };
}

/** Undoes withSharedSchemas, in place, on what was parsed. Other damage is left for validation. */
export function expandSharedSchemas(service: unknown, path: string): void {
  if (!isJsonObject(service) || !Array.isArray(service.definitions)) return;
  const waiting = new Map(isJsonObject(service.shared) ? Object.entries(service.shared) : []);
  const expanded = new Map<string, unknown>();

  function expandWithin(value: unknown): unknown {
    if (Array.isArray(value)) return value.map(expand);
    if (!isJsonObject(value)) return value;
    for (const key in value) if (typeof value[key] === 'object') value[key] = expand(value[key]);
    return value;
  }

  function expand(value: unknown): unknown {
    if (!isJsonObject(value) || !isReference(value)) return expandWithin(value);
    const name = value.$shared;
    if (expanded.has(name)) return expanded.get(name);
    const entry = waiting.get(name);
    if (!waiting.delete(name)) {
      throw new UserError(`${path}: the shared schema "${name}" is missing, or contains itself.`);
    }
    expanded.set(name, expandWithin(entry));
    return expanded.get(name);
  }

  for (const definition of service.definitions.filter(isJsonObject)) {
    for (const key of SCHEMA_KEYS) if (key in definition) definition[key] = expand(definition[key]);
  }
  delete service.shared;
}
