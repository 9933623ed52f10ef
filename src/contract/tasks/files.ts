// How operators are shown a task's parts and files.

import type { A2aTask, FileView, PartView } from '../schemas/index.js';
import { countOf } from '../wording.js';

/** Worked out from the length of the base64, which is always padded. */
function sizeOf(bytes: string): string {
  const padding = bytes.endsWith('==') ? 2 : Number(bytes.endsWith('='));
  const size = (bytes.length / 4) * 3 - padding;
  if (size < 1000) return countOf(size, 'byte');
  return size < 999_950 ? `${(size / 1e3).toFixed(1)} kB` : `${(size / 1e6).toFixed(1)} MB`;
}

/** A `data:` uri is shown without its content. */
export function shownUri({ uri }: FileView): string | undefined {
  return uri?.replace(/^(data:[^,]*,).*/is, '$1…');
}

/** Its type, and its size or where it is. */
export function fileFacts(file: FileView): string[] {
  const { mimeType, bytes } = file;
  const extent = bytes === undefined ? shownUri(file) : sizeOf(bytes);
  return [mimeType, extent].filter((fact) => fact !== undefined);
}

export function describeFile(file: FileView): string {
  return `[file: ${[file.name ?? 'no name', ...fileFacts(file)].join(', ')}]`;
}

/** A line for each part. `writeData` gives a data part's JSON. */
export function partsAsText(parts: PartView[], writeData: (data: object) => string): string {
  const lines = parts.map((part) => {
    if (part.kind === 'file') return describeFile(part.file);
    return part.kind === 'text' ? part.text : writeData(part.data);
  });
  return lines.join('\n');
}

export type StoredFile = FileView & { bytes: string };

/** The files whose bytes the task holds, oldest first. Downloads number them from 1. */
export function storedFiles({ history = [] }: A2aTask): StoredFile[] {
  return history
    .flatMap(({ parts }) => parts)
    .flatMap((part) => (part.kind === 'file' ? part.file : []))
    .filter((file): file is StoredFile => file.bytes !== undefined);
}

/** A name that is safe to save under: no folder, and nothing that hides its extension. */
export function nameToSave({ name = '' }: FileView): string {
  const safe = name.replace(/[/\\\p{Cc}\p{Bidi_Control}\p{Cs}]/gu, '_').replace(/^\.+/, '');
  return safe || 'file';
}
