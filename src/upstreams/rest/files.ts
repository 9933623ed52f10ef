// Puts the files of a caller's message into the request body of an imported operation.

import { isUtf8 } from 'node:buffer';
import { BYTES_TYPE, type Body } from '../../catalog/file/rest-request.js';
import type { SkillConfig } from '../../catalog/file/skill-schema.js';
import { applicableSchemas } from '../../catalog/json-schema/references.js';
import { isJsonObject, parseJsonObject, type JsonObject } from '../../platform/json/json.js';
import { asObject } from '../../platform/json/loose-json.js';
import { dataPart, type FilePart, type Part } from '../../wire/parts.js';
import { invalidInput, refuseFiles, soleData, textOf, unusableFile } from '../adapter.js';

/** The key in a file part's metadata that names the form field for the file. */
const FORM_FIELD = 'ostiary/field';

interface Upload {
  /** The file's index in the message's parts. */
  at: number;
  bytes: string;
  part: FilePart;
}

const fileFieldsOf = ({ fields = {} }: Body): string[] =>
  Object.keys(fields).filter((name) => fields[name]?.file);

/** The media types of the files that a REST skill takes. */
export function fileTypesOf({ request }: SkillConfig): string[] {
  const body = request?.body;
  if (body?.as === 'multipart') return fileFieldsOf(body).length > 0 ? ['*/*'] : [];
  if (body?.as !== 'bytes' && body?.as !== 'text') return [];
  return [body.type === BYTES_TYPE ? '*/*' : body.type];
}

/** The schemas that apply at a path of properties, through compositions and references. */
function schemasAt(root: JsonObject, path: string[]): JsonObject[] {
  const step = (schemas: JsonObject[], name: string): JsonObject[] => {
    const fields = schemas.map(({ properties }) => asObject(properties)[name]);
    return applicableSchemas(root, fields);
  };
  return path.reduce(step, applicableSchemas(root, [root]));
}

function wholeBody({ as }: Body, first: Upload, second: Upload | undefined): string {
  if (second) throw unusableFile(second.at, 'this skill takes only one');
  if (as === 'bytes') return first.bytes;
  const bytes = Buffer.from(first.bytes, 'base64');
  if (!isUtf8(bytes)) throw unusableFile(first.at, 'this skill takes only text in UTF-8');
  return bytes.toString();
}

/** A list of files or a single one, as the schema at `path` wants. */
function valueOfFiles(uploads: Upload[], schema: JsonObject, path: string[]): unknown {
  const files = uploads.map(({ bytes, part: { file } }) => {
    return { bytes, name: file.name, mimeType: file.mimeType };
  });
  const types = schemasAt(schema, path).flatMap(({ type }) => type);
  if (types.includes('array')) return files;
  if (files.length === 1) return files[0];
  throw invalidInput('message.parts', `expected one file for ${path.at(-1)}; got ${files.length}`);
}

function formWith(
  uploads: Upload[],
  given: JsonObject,
  body: Body,
  schema: JsonObject,
): JsonObject {
  const free = fileFieldsOf(body).filter((name) => !Object.hasOwn(given, name));
  const byField = new Map<string, Upload[]>();
  for (const upload of uploads) {
    const { at, part } = upload;
    const asked = part.metadata?.[FORM_FIELD] ?? (free.length === 1 ? free[0] : undefined);
    const field = free.find((name) => name === asked);
    if (free.length === 0) throw unusableFile(at, 'data.body already has every file');
    if (field === undefined) {
      const place = `message.parts[${at}].metadata["${FORM_FIELD}"]`;
      throw invalidInput(place, `expected one of ${free.join(', ')}`);
    }
    const files = byField.get(field) ?? [];
    files.push(upload);
    byField.set(field, files);
  }
  const entries = [...byField].map(([field, files]): [string, unknown] => {
    return [field, valueOfFiles(files, schema, ['body', field])];
  });
  return { ...given, ...Object.fromEntries(entries) };
}

/** Returns one data part with the files under `body`. Throws if the body cannot take a file. */
export function withFilesInBody(skill: SkillConfig, parts: Part[]): Part[] {
  const body = skill.request?.body;
  if (!body || fileTypesOf(skill).length === 0) return refuseFiles(parts);
  const uploads = parts.flatMap((part, at): Upload[] => {
    if (part.kind !== 'file') return [];
    if (part.file.bytes !== undefined) return [{ at, bytes: part.file.bytes, part }];
    throw unusableFile(at, 'this skill needs its bytes, and the gateway fetches no uri');
  });
  const [first, second] = uploads;
  if (!first) return parts;

  const fields = soleData(parts) ?? parseJsonObject(textOf(parts).trim()) ?? {};
  if (body.as !== 'multipart' || body.soleField) {
    if (fields.body !== undefined) throw unusableFile(first.at, 'data.body is given too');
    const whole = body.soleField
      ? valueOfFiles(uploads, skill.inputSchema ?? {}, ['body'])
      : wholeBody(body, first, second);
    return [dataPart({ ...fields, body: whole })];
  }
  const given = fields.body ?? {};
  if (!isJsonObject(given)) throw invalidInput('data.body', 'expected an object');
  return [dataPart({ ...fields, body: formWith(uploads, given, body, skill.inputSchema ?? {}) })];
}
