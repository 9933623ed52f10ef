// Turns the schemas of an operation's arguments into one self-contained JSON Schema 2020-12.

import { schemaProblem } from '../../catalog/json-schema/input-schema.js';
import { allowFields } from '../../catalog/json-schema/lenient-schema.js';
import { mapSchema, portableSchema } from '../../catalog/json-schema/portable-schema.js';
import { isJsonObject, stringifyJson, type JsonObject } from '../../platform/json/json.js';
import { asEntries, asList, asObject } from '../../platform/json/loose-json.js';
import { Unusable, type OpenApiDocument } from './document.js';
import { asFlag, withValidKeywords } from './keywords.js';

// Each schema is stored in the lock and sent to MCP clients. An operation over either bound is left
// out.
const MAX_SCHEMA_LENGTH = 2 ** 18;
const MAX_REFERENCES = 500;
// A schema this short is easier to read repeated than under `$defs`.
const SHORT_LENGTH = 300;
export const TEXT_TYPE = /^text\/|[/+-](json|xml|yaml|ndjson|jsonl|graphql|sql|jwt)\b/i;

/** The keywords that count beside a `$ref`. Before OpenAPI 3.1, any others are ignored. */
const BESIDE_REFERENCE = /^(\$ref|title|description|default|examples|deprecated|nullable)$/;

export function fileDescription({ description }: JsonObject): string {
  const lead = typeof description === 'string' ? `${description}\n` : '';
  return `${lead}A file: its bytes in base64, or an object with those and the file's name.`;
}

const FILE = {
  type: ['string', 'object'],
  contentEncoding: 'base64',
  properties: {
    bytes: { type: 'string', contentEncoding: 'base64' },
    name: { type: 'string' },
    mimeType: { type: 'string' },
  },
  required: ['bytes'],
  additionalProperties: false,
};

/** The first example of a parameter or a media type. */
export function exampleOf({ example, examples }: JsonObject): unknown {
  return example ?? asObject(asEntries(examples)[0]?.[1]).value;
}

export function isBinary({ type, format, contentMediaType, contentEncoding }: JsonObject): boolean {
  if (type === 'file' || format === 'binary') return true;
  return (
    typeof contentMediaType === 'string' && !contentEncoding && !TEXT_TYPE.test(contentMediaType)
  );
}

/** Lists a schema and the members of its compositions, such as `allOf`, following references. */
export function membersOf(
  document: OpenApiDocument,
  schema: unknown,
  keywords = ['allOf'],
  seen = new Set<unknown>(),
): JsonObject[] {
  if (!isJsonObject(schema) || seen.has(schema.$ref ?? schema)) return [];
  seen.add(schema.$ref ?? schema);
  const own = document.follow(schema);
  const members = keywords.flatMap((keyword) => asList(own[keyword]));
  return [own, ...members.flatMap((member) => membersOf(document, member, keywords, seen))];
}

function readOnlyNames(document: OpenApiDocument, schema: unknown): string[] {
  const isReadOnly = (property: unknown): boolean =>
    (isJsonObject(property) && asFlag(property.readOnly)) ||
    membersOf(document, property).some(({ readOnly }) => asFlag(readOnly));
  return membersOf(document, schema)
    .flatMap(({ properties }) => asEntries(properties))
    .flatMap(([name, property]) => (isReadOnly(property) ? [name] : []));
}

/** Rewrites OpenAPI's own keywords in one subschema. `portableSchema` handles the rest. */
function inJsonSchemaTerms(schema: JsonObject, path: string[]): JsonObject {
  if (schema['x-nullable'] === true) schema.nullable = true;
  if (!Array.isArray(schema.examples)) {
    schema.examples = schema.example === undefined ? undefined : [schema.example];
  }
  // With a discriminator several members may match, which `oneOf` would reject.
  if (schema.discriminator && schema.oneOf && !schema.anyOf) {
    [schema.anyOf, schema.oneOf] = [schema.oneOf, undefined];
  }
  const valid = withValidKeywords(schema);
  // Draft 3's `required: true` means something only in a property.
  if (typeof valid.required === 'boolean' && path.at(-2) !== 'properties') delete valid.required;
  return valid;
}

interface Referenced {
  name: string;
  uses: number;
  schema: JsonObject;
}

class Conversion {
  private readonly referenced = new Map<string, Referenced>();
  private readonly definitions = new Map<string, JsonObject>();

  constructor(
    private readonly document: OpenApiDocument,
    private readonly hasFiles: boolean,
  ) {}

  of(original: JsonObject): JsonObject {
    const root = this.translate(original);
    // Translating an entry may add more to the map, and the loop visits those too.
    for (const [reference, entry] of this.referenced) {
      const target = this.document.target(reference);
      entry.schema = this.translate(isJsonObject(target) ? target : target ? {} : { not: {} });
    }
    const schema = this.inline(root);
    if (this.definitions.size > 0) schema.$defs = Object.fromEntries(this.definitions);
    return portableSchema(schema);
  }

  /** Converts a schema to JSON Schema, and counts its references without resolving them. */
  private translate(original: JsonObject): JsonObject {
    const originalAt = (path: string[]): unknown =>
      path.reduce<unknown>((parent, key) => (parent as JsonObject)[key], original);
    const translated = mapSchema(original, (schema, path) => {
      if (this.hasFiles && isBinary(schema))
        return { ...FILE, description: fileDescription(schema) };
      if (schema.properties || schema.required || schema.allOf) {
        // A member of allOf may require what another declares.
        const whole = originalAt(path.at(-2) === 'allOf' ? path.slice(0, -2) : path);
        omit(schema, readOnlyNames(this.document, whole));
      }
      return this.withLoneReference(inJsonSchemaTerms(schema, path));
    });
    return mapSchema(translated, ({ $ref }) => {
      if (typeof $ref === 'string') this.count($ref);
    });
  }

  private withLoneReference(schema: JsonObject): JsonObject {
    const { $ref, ...others } = schema;
    if (typeof $ref !== 'string') return schema;
    const entries = Object.entries(schema);
    const harmless = entries.filter(([keyword]) => BESIDE_REFERENCE.test(keyword));
    if (harmless.length === entries.length || !this.document.usesJsonSchema) {
      return Object.fromEntries(harmless);
    }
    return { ...others, allOf: [{ $ref }, ...asList(others.allOf)] };
  }

  private count(reference: string): void {
    const known = this.referenced.get(reference);
    if (known) return void known.uses++;
    if (this.referenced.size === MAX_REFERENCES) {
      throw new Unusable(`its arguments refer to over ${MAX_REFERENCES} schemas`);
    }
    const lastStep = reference.replace(/^.*[/#]|\.(json|ya?ml)$|\?.*/gi, '');
    const wanted = lastStep.replace(/[^\w.-]+/g, '_') || 'schema';
    const taken = new Set([...this.referenced.values()].map(({ name }) => name));
    let name = wanted;
    for (let number = 2; taken.has(name); number++) name = `${wanted}_${number}`;
    this.referenced.set(reference, { name, uses: 1, schema: {} });
  }

  /** Inlines references, except long ones that are used twice, as one in every cycle is. */
  private inline(translated: JsonObject): JsonObject {
    return mapSchema(translated, ({ $ref, ...beside }) => {
      const entry = typeof $ref === 'string' ? this.referenced.get($ref) : undefined;
      if (!entry) return undefined;
      const { name, uses, schema } = entry;
      if (uses === 1 || isShortAndAlone(schema)) return { ...this.inline(schema), ...beside };
      if (!this.definitions.has(name)) {
        this.definitions.set(name, {});
        this.definitions.set(name, this.inline(schema));
      }
      return { $ref: `#/$defs/${name}`, ...beside };
    });
  }
}

function isShortAndAlone(schema: JsonObject): boolean {
  const text = stringifyJson(schema);
  return text.length <= SHORT_LENGTH && !text.includes('"$ref"');
}

function omit(schema: JsonObject, names: string[]): void {
  if (names.length === 0) return;
  const { properties, required } = schema;
  if (isJsonObject(properties)) for (const name of names) delete properties[name];
  // A caller may send back an object that it has read, and services ignore the read-only fields.
  allowFields(schema, names);
  if (Array.isArray(required)) {
    schema.required = asList(required).filter((name) => !names.includes(name as string));
  }
}

/** `hasFiles` says that binary strings are a form's files. Throws Unusable. */
export function inputSchemaOf(
  document: OpenApiDocument,
  schema: JsonObject,
  { hasFiles = false },
): JsonObject {
  const converted = new Conversion(document, hasFiles).of(schema);
  if (stringifyJson(converted).length > MAX_SCHEMA_LENGTH) {
    throw new Unusable(`the schema of its arguments is over ${MAX_SCHEMA_LENGTH / 1024} KiB`);
  }
  const problem = schemaProblem(converted);
  if (problem) throw new Unusable(`the schema of its arguments is invalid: ${problem}`);
  return converted;
}
