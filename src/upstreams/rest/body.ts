// Writes a request's body as JSON, a form, multipart, text or bytes.

import { randomUUID } from 'node:crypto';
import { BYTES_TYPE, type Body, type Field } from '../../catalog/file/rest-request.js';
import { isJsonObject, stringifyJson } from '../../platform/json/json.js';
import { asObject, ownValue } from '../../platform/json/loose-json.js';
import { standardBase64 } from '../../wire/files.js';
import { invalidInput } from '../adapter.js';
import type { HttpRequest } from '../transport/exchange.js';
import { isJsonType } from '../transport/reply.js';
import { encodedPairs, joinPairs, pairsOf, scalarText } from './styles.js';

const MEDIA_TYPE = /^[\w.+-]+\/[\w.+-]+(\s*;[\x20-\x7e]*)?$/;
// Each part of a form costs a hundred bytes or more, however small its value.
const MAX_FORM_PARTS = 10_000;

interface FormPart {
  name: string;
  content: string | Buffer;
  type?: string;
  filename?: string;
}

function bytesOf(field: string, value: unknown): Buffer {
  const text = typeof value === 'string' ? standardBase64(value) : undefined;
  if (text === undefined) throw invalidInput(field, 'expected bytes in base64');
  return Buffer.from(text, 'base64');
}

/** A file is its bytes in base64, or `{ bytes, name, mimeType }` as in A2A. */
function filePart(field: string, name: string, value: unknown, usualType = BYTES_TYPE): FormPart {
  const file = isJsonObject(value) ? value : { bytes: value };
  const type = scalarText(`${field}.mimeType`, file.mimeType ?? usualType);
  if (!MEDIA_TYPE.test(type)) throw invalidInput(`${field}.mimeType`, 'expected a media type');
  const filename = scalarText(`${field}.name`, file.name ?? name);
  return { name, filename, type, content: bytesOf(field, file.bytes) };
}

function partsOf(field: string, name: string, value: unknown, how: Field): FormPart[] {
  const items = [value].flat().filter((item) => item !== null);
  if (items.length > MAX_FORM_PARTS) {
    throw invalidInput(field, `expected at most ${MAX_FORM_PARTS} items`);
  }
  // A field whose schema says nothing takes a file, but other values too.
  const isFile = (item: unknown): boolean => typeof item === 'string' || 'bytes' in asObject(item);
  if (how.file && items.every(isFile)) {
    return items.map((item) => filePart(field, name, item, how.type));
  }
  if (how.style || how.explode !== undefined) {
    return pairsOf(field, name, value, how, String).map(([key, content]) => ({
      name: key,
      content,
    }));
  }
  if (how.type && isJsonType(how.type)) {
    return [{ name, type: how.type, content: stringifyJson(value) }];
  }
  return items.map((item) =>
    isJsonObject(item) || Array.isArray(item)
      ? { name, type: 'application/json', content: stringifyJson(item) }
      : { name, type: how.type, content: scalarText(field, item) },
  );
}

/** FormData is not used because it can set a Content-Type only on parts that are files. */
function multipart(parts: FormPart[], boundary: string): Buffer {
  const quoted = (text: string): string => `"${text.replace(/["\\\p{Cc}]/gu, encodeURIComponent)}"`;
  const chunks = parts.flatMap(({ name, filename, type, content }) => {
    const file = filename === undefined ? '' : `; filename=${quoted(filename)}`;
    const head = [
      `--${boundary}`,
      `Content-Disposition: form-data; name=${quoted(name)}${file}`,
      ...(type ? [`Content-Type: ${type}`] : []),
    ];
    return [`${head.join('\r\n')}\r\n\r\n`, content, '\r\n'];
  });
  return Buffer.concat([...chunks, `--${boundary}--\r\n`].map((chunk) => Buffer.from(chunk)));
}

/** Calls `write` for each of a form's fields that has a value. */
function eachField<T>(
  place: string,
  value: unknown,
  { fields = {}, otherFields = {}, soleField }: Body,
  write: (field: string, name: string, value: unknown, how: Field) => T[],
): T[] {
  if (soleField) return write(place, soleField, value, { file: true });
  if (!isJsonObject(value)) throw invalidInput(place, 'expected an object');
  return Object.entries(value).flatMap(([name, item]) => {
    return item === null
      ? []
      : write(`${place}.${name}`, name, item, ownValue(fields, name) ?? otherFields);
  });
}

/** OpenAPI says that an object in a form is written as JSON unless a style is given. */
function formPairs(field: string, name: string, value: unknown, how: Field) {
  const hasStyle = how.style !== undefined || how.explode !== undefined || how.type !== undefined;
  const asText = (item: unknown): unknown => (isJsonObject(item) ? stringifyJson(item) : item);
  return encodedPairs(field, name, hasStyle ? value : [value].flat().map(asText), how);
}

/** Throws an invalidParams error if the value, at `place` in the caller's data, does not fit. */
export function writeBody(body: Body, place: string, value: unknown): HttpRequest['body'] {
  const { type } = body;
  switch (body.as) {
    case 'json':
      return {
        type: (Array.isArray(value) && body.listType) || type,
        json: value,
      };
    case 'text':
      return { type, content: scalarText(place, value) };
    case 'bytes':
      return { type, content: bytesOf(place, value) };
    case 'form':
      return { type, content: joinPairs(eachField(place, value, body, formPairs), '&') };
    case 'multipart': {
      const boundary = randomUUID();
      const parts = eachField(place, value, body, partsOf);
      if (parts.length > MAX_FORM_PARTS) {
        throw invalidInput(place, `expected at most ${MAX_FORM_PARTS} values`);
      }
      // Services that stream an upload, such as Box and S3, ignore the fields that follow a file.
      parts.sort((one, other) => Number('filename' in one) - Number('filename' in other));
      return {
        type: `multipart/form-data; boundary=${boundary}`,
        content: multipart(parts, boundary),
      };
    }
  }
}
