// A file, as every protocol carries it. Its bytes stay in base64, and its uri is never fetched.

import { z } from 'zod';

export type FileContent = { name?: string; mimeType?: string } & (
  { bytes: string; uri?: undefined } | { uri: string; bytes?: undefined }
);

export const MAX_FILE_LENGTHS = { name: 1024, mimeType: 255 };

// A file is checked in slices, because a copy of the whole costs several times the check itself.
const SLICE_LENGTH = 2 ** 16;
const decodedSlice = Buffer.allocUnsafeSlow((SLICE_LENGTH / 4) * 3);

/** Whether the text is whole groups of standard digits. Decoding is far quicker than a pattern. */
function areStandard(digits: string): boolean {
  // The decoder also takes URL-safe digits, and reads only a wide character's lower byte.
  const isAscii = Buffer.byteLength(digits) === digits.length;
  if (!isAscii || digits.includes('-') || digits.includes('_')) return false;
  // It skips every other character, which leaves the result short.
  let decodedBytes = 0;
  for (let at = 0; at < digits.length; at += SLICE_LENGTH) {
    decodedBytes += decodedSlice.write(digits.slice(at, at + SLICE_LENGTH), 'base64');
  }
  return decodedBytes === (digits.length / 4) * 3;
}

const LAST_GROUP = /^[A-Za-z0-9+/]{2}([A-Za-z0-9+/]{2}|[A-Za-z0-9+/]=|==)$/;

const isStandard = (text: string): boolean =>
  LAST_GROUP.test(text.slice(-4)) && areStandard(text.slice(0, -4));

/** Standard, padded base64, from that or the URL-safe kind, with or without padding and line breaks. */
export function standardBase64(written: string): string | undefined {
  if (isStandard(written)) return written;
  const text = written.replace(/[\r\n]+/g, '');
  if (isStandard(text)) return text;
  const padding = text.endsWith('==') ? 2 : Number(text.endsWith('='));
  const digits = text.slice(0, text.length - padding);
  const isBadlyPadded = padding > 0 && text.length % 4 !== 0;
  if (/[^\w+/-]/.test(digits) || digits.length % 4 === 1 || isBadlyPadded) return undefined;
  return Buffer.from(digits, 'base64').toString('base64');
}

/** Generated clients send an unset field as null, or as the empty string. */
function bounded(length: number) {
  const text = z.string().max(length, `expected at most ${length} characters`);
  return text.nullish().transform((sent) => sent || undefined);
}

export const fileFields = {
  name: bounded(MAX_FILE_LENGTHS.name),
  mimeType: bounded(MAX_FILE_LENGTHS.mimeType),
  // A `data:` uri holds a whole file.
  uri: bounded(Infinity),
  bytes: z
    .string()
    .transform(standardBase64)
    .pipe(z.string('expected base64'))
    .nullish()
    .transform((sent) => sent ?? undefined),
};

export const fileSchema = z
  .object(fileFields)
  .transform(({ name, mimeType, bytes, uri }, context): FileContent => {
    if (uri !== undefined && !bytes) return { name, mimeType, uri };
    if (uri === undefined && bytes !== undefined) return { name, mimeType, bytes };
    context.addIssue('expected either bytes or uri');
    return z.NEVER;
  });
