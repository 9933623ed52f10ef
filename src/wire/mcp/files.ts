// MCP's images, sounds and resources, to and from files.

import { isSpecType, type ContentBlock } from '@modelcontextprotocol/server';
import { isUtf8 } from 'node:buffer';
import { isJsonObject, stringifyJson, type JsonObject } from '../../platform/json/json.js';
import { fileSchema, MAX_FILE_LENGTHS, type FileContent } from '../files.js';

// Models take no SVG as an image.
const MEDIA = /^(image(?!\/svg)|audio)\//i;

const mediaKindOf = (mimeType = '') => MEDIA.exec(mimeType)?.[1]?.toLowerCase();

interface FileBlock {
  file: FileContent;
  /** The block without its content. Absent if the block can be rebuilt from the file alone. */
  frame?: JsonObject;
}

function nameInUri(uri: string): string | undefined {
  const last = URL.parse(uri)?.pathname.split('/').at(-1);
  if (!last || last.length > MAX_FILE_LENGTHS.name) return undefined;
  try {
    return decodeURIComponent(last);
  } catch {
    return last;
  }
}

function takeApart(block: JsonObject): { file: unknown; frame?: JsonObject } | undefined {
  const { type, mimeType, resource } = block;
  if (type === 'resource_link') {
    return { file: { name: block.name, mimeType, uri: block.uri }, frame: block };
  }
  if (type === 'image' || type === 'audio') {
    const isPlain = Object.keys(block).length === 3 && mediaKindOf(String(mimeType)) === type;
    const frame = isPlain ? undefined : { ...block, data: '' };
    return { file: { mimeType, bytes: block.data }, frame };
  }
  if (type !== 'resource' || !isJsonObject(resource) || typeof resource.uri !== 'string') return;
  const { text, blob } = resource;
  const about = { name: nameInUri(resource.uri), mimeType: resource.mimeType };
  const without = (key: string) => ({ ...block, resource: { ...resource, [key]: '' } });
  if (text === undefined) return { file: { ...about, bytes: blob }, frame: without('blob') };
  if (typeof text !== 'string' || !text.isWellFormed()) return;
  const bytes = Buffer.from(text).toString('base64');
  const file = { ...about, mimeType: about.mimeType ?? 'text/plain', bytes };
  return { file, frame: without('text') };
}

/** Undefined for a block of any other kind, and for a malformed one. */
export function fileOfBlock(block: JsonObject): FileBlock | undefined {
  const pieces = takeApart(block);
  if (pieces?.frame && !isSpecType.ContentBlock(pieces.frame)) return undefined;
  const file = pieces && fileSchema.safeParse(pieces.file).data;
  return file && { file, frame: pieces.frame };
}

function inFrame(frame: ContentBlock, { bytes }: FileContent): ContentBlock | undefined {
  if (bytes === undefined) return frame.type === 'resource_link' ? frame : undefined;
  if (frame.type === 'image' || frame.type === 'audio') return { ...frame, data: bytes };
  if (frame.type !== 'resource') return undefined;
  const content =
    'text' in frame.resource ? { text: Buffer.from(bytes, 'base64').toString() } : { blob: bytes };
  return { ...frame, resource: { ...frame.resource, ...content } };
}

function usualBlock(file: FileContent): ContentBlock {
  const { name, mimeType, bytes, uri } = file;
  if (uri !== undefined) {
    // Some clients would refuse the whole result for a link that is no URL.
    if (!URL.canParse(uri)) return { type: 'text', text: stringifyJson(file) };
    const label = name ?? nameInUri(uri) ?? uri.slice(0, MAX_FILE_LENGTHS.name);
    return { type: 'resource_link', uri, name: label, mimeType };
  }
  const type = mediaKindOf(mimeType);
  if (mimeType && (type === 'image' || type === 'audio')) return { type, data: bytes, mimeType };
  // A model can read text, but not a blob.
  const text = mimeType?.startsWith('text/') && Buffer.from(bytes, 'base64');
  const content = text && isUtf8(text) ? { text: text.toString() } : { blob: bytes };
  const label = `attachment:///${encodeURIComponent((name ?? 'file').toWellFormed())}`;
  return { type: 'resource', resource: { uri: label, mimeType, ...content } };
}

/** Any skill can write a `frame`, so it is used only if it is a block. */
export function blockOfFile(file: FileContent, frame: unknown): ContentBlock {
  const framed = frame !== undefined && isSpecType.ContentBlock(frame) && inFrame(frame, file);
  return framed || usualBlock(file);
}
