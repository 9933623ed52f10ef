// A file, as every protocol carries it. Its bytes stay in base64, and its uri is never fetched.

import { z } from 'zod';

export type FileContent = { name?: string; mimeType?: string } & (
  { bytes: string; uri?: undefined } | { uri: string; bytes?: undefined }
);

export const MAX_FILE_LENGTHS = { name: 1024, mimeType: 255 };

// A file is checked in slices, because a copy of the whole costs several times the check itself.
const SLICE_LENGTH = 2 ** 16;
const decodedSlice = Buffer.allocUnsafeSlow((SLICE_LENGTH / 4) * 3);

/** Decodes the text and encodes it again, which is many times quicker than matching a pattern. */
function isStandard(text: string): boolean {
  for (let at = 0; at < text.length; at += SLICE_LENGTH) {
    const slice = text.slice(at, at + SLICE_LENGTH);
    const length = decodedSlice.write(slice, 'base64');
    const isPaddedEarly = length < decodedSlice.length && at + SLICE_LENGTH < text.length;
    if (isPaddedEarly || decodedSlice.toString('base64', 0, length) !== slice) return false;
  }
  return true;
}

/** Standard, padded base64, from that or the URL-safe kind, with or without padding and line breaks. */
export function standardBase64(written: string): string | undefined {
  if (isStandard(written)) return written;
  const text = written.replace(/[\r\n]+/g, '');
  const padding = text.endsWith('==') ? 2 : Number(text.endsWith('='));
  const digits = text.slice(0, text.length - padding);
  const isWhole = text.length % 4 === 0;
  if (isWhole && !/[^A-Za-z0-9+/]/.test(digits)) return text;
  if (/[^\w+/-]/.test(digits) || digits.length % 4 === 1 || (padding && !isWhole)) return undefined;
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
