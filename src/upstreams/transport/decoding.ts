// How a reply's Content-Encoding and charset turn its bytes into text.

import iconv, { type DecoderStream } from 'iconv-lite';
import { pipeline, type Transform } from 'node:stream';
import zlib from 'node:zlib';
import { malformed } from '../failure.js';

const CHARSET = /;\s*charset\s*=\s*["']?([^\s"';]+)/i;
// iconv-lite takes these names too, and would turn any bytes into noise.
const NOT_A_CHARSET = /^(binary|base64|hex)$/;
// Some servers put a charset in Content-Encoding, or spell out that there is none.
const NOT_A_CODING = /^(|identity|none|binary|[78]bit|utf-?8|iso-8859-1)$/;
const NAMED_IN_LOG = /^(zstd|(x-)?compress|dcb|dcz|aes128gcm)$/;
const MAX_CODINGS = 3;
const ZLIB_METHOD = { mask: 0x0f, deflate: 8 };

const DECOMPRESSORS = new Map<string, (() => Transform) | undefined>([
  ['gzip', zlib.createGunzip],
  ['x-gzip', zlib.createGunzip],
  ['deflate', zlib.createInflate],
  ['br', zlib.createBrotliDecompress],
  // Node has this from 22.15.
  ['zstd', (zlib as { createZstdDecompress?: () => Transform }).createZstdDecompress],
]);

/** The codings that a Content-Encoding header lists, in the order to undo them. */
export function codingsOf(header: string | string[]): string[] {
  const names = String(header).toLowerCase().split(',');
  return names
    .map((name) => name.trim())
    .filter((name) => !NOT_A_CODING.test(name))
    .reverse();
}

function decompressorOf(coding: string): () => Transform {
  const create = DECOMPRESSORS.get(coding);
  if (create) return create;
  const name = NAMED_IN_LOG.test(coding) ? coding : 'unknown';
  const advice = coding === 'zstd' ? ' before Node.js 22.15' : '';
  throw malformed(
    `the reply's Content-Encoding is ${name}, which cannot be read${advice}; gzip, deflate and br can`,
  ).withCause(`Content-Encoding: ${coding}`);
}

export interface Decompression {
  input: Transform;
  output: Transform;
}

/** Streams that undo `codings`. Any error reaches `output`, and destroying that ends them all. */
export function decompression(codings: string[], firstBytes: Buffer): Decompression {
  if (codings.length > MAX_CODINGS) {
    throw malformed(`the reply is compressed over ${MAX_CODINGS} times`);
  }
  const creators = codings.map(decompressorOf);
  // Some servers send deflate without the zlib header that it should have.
  const hasZlibHeader = (firstBytes.readUint8() & ZLIB_METHOD.mask) === ZLIB_METHOD.deflate;
  if (codings[0] === 'deflate' && !hasZlibHeader) creators[0] = zlib.createInflateRaw;
  const streams = creators.map((create) => create());
  if (streams.length > 1) pipeline(streams, () => {});
  return { input: streams[0] as Transform, output: streams.at(-1) as Transform };
}

/** Reads the charset that a Content-Type names, or else UTF-8. It throws at bytes that do not fit. */
export function textDecoder(contentType: string, firstBytes: Buffer): DecoderStream {
  const charset = CHARSET.exec(contentType)?.[1]?.toLowerCase() ?? 'utf-8';
  if (NOT_A_CHARSET.test(charset) || !iconv.encodingExists(charset)) {
    throw malformed("the reply's charset is unknown").withCause(`Content-Type: ${contentType}`);
  }
  // Only its byte-order mark tells which way round plain UTF-16 is.
  const isBigEndian = /^utf-?16$/.test(charset) && firstBytes[0] === 0xfe;
  return iconv.getDecoder(isBigEndian ? 'utf-16be' : charset, { fatal: true });
}
