// How the console and the command line lay out a request for the person who has to approve it.
// Whatever the service will get is shown, in a form that the caller cannot disguise.

import type { ApprovalView, PartView } from '../schemas/index.js';
import { MASKED } from '../phrases/rules.js';
import { escaped } from '../wording.js';
import { fileFacts } from './files.js';

// Characters that draw nothing, reorder their neighbours, or pass for a plain space.
export const UNSEEN = /(?![ \n\t])[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{DI}\u2800]/gu;
// Text that would pass for another type of value, or whose ends could not be seen.
const AMBIGUOUS = /^(true|false|null|[-+.\d][-+.\deE]*|\[]|\{}|)$|^[\s"]|\s$/;
const LONGEST_JSON_TEXT = 4000;

/** A line of an outline. One without a value heads the deeper lines that follow it. */
export interface OutlineLine {
  depth: number;
  label: string;
  value?: string;
}

export interface Section {
  title: string;
  fields: OutlineLine[];
}

type Request = Pick<ApprovalView, 'parts' | 'metadata'>;
type Exactly = (value: unknown) => string | undefined;

export const withUnseenEscaped = (text: string): string => text.replace(UNSEEN, escaped);

const shown = (text: string): string => (AMBIGUOUS.test(text) ? JSON.stringify(text) : text);

const labelOf = (key: string): string => (/^[\w$./-]+$/.test(key) ? key : JSON.stringify(key));

/** The object that a text spells, unless parsing would lose something, such as a repeated key. */
function objectIn(text: string): object | undefined {
  if (text.length > LONGEST_JSON_TEXT || !/^\s*\{\s*"/.test(text)) return undefined;
  try {
    const parsed = JSON.parse(text) as object;
    const compact = text.replace(/("(?:[^"\\]|\\.)*")|\s+/g, '$1');
    return JSON.stringify(parsed) === compact ? parsed : undefined;
  } catch {
    return undefined;
  }
}

function contentOf(part: PartView): [title: string, content: object] {
  if (part.kind === 'data') return ['Arguments', part.data];
  if (part.kind === 'text') {
    const fields = objectIn(part.text);
    return fields ? ['Arguments, sent as text', fields] : ['Message', { text: part.text }];
  }
  const { bytes, ...described } = part.file;
  return [
    'File',
    bytes === undefined ? described : { ...described, size: fileFacts({ bytes })[0] },
  ];
}

/** `exactly` gives the digits of an object that stands for a long number, and otherwise nothing. */
export function sectionsOf({ parts, metadata }: Request, exactly: Exactly): Section[] {
  function fieldsOf(container: object, depth = 0): OutlineLine[] {
    return Object.entries(container).flatMap(([key, item]: [string, unknown]) => {
      const label = Array.isArray(container) ? `#${Number(key) + 1}` : labelOf(key);
      if (typeof item === 'string') return { depth, label, value: shown(item) };
      const digits = exactly(item);
      const inner = item && typeof item === 'object' && !digits ? fieldsOf(item, depth + 1) : [];
      if (inner.length === 0) return { depth, label, value: digits ?? JSON.stringify(item) };
      return [{ depth, label }, ...inner];
    });
  }

  const contents = (parts ?? []).flatMap((part) =>
    part.metadata ? [contentOf(part), ['Its metadata', part.metadata] as const] : [contentOf(part)],
  );
  if (metadata) contents.push(['Metadata', metadata]);
  return contents.map(([title, content]) => ({ title, fields: fieldsOf(content) }));
}

/** What the person who approves cannot take at face value. */
export function cautionsAbout({ parts }: Request, sections: Section[]): string[] {
  const texts = sections.flatMap(({ fields }) =>
    fields.flatMap(({ label, value = '' }) => [label, value]),
  );
  return [
    texts.some((text) => text.includes(MASKED)) &&
      `A mask hides what the caller wrote at ${MASKED}. The service gets ${MASKED} there too, ` +
        'unless the mask no longer applies when the request runs.',
    texts.some((text) => text.search(UNSEEN) !== -1) &&
      'It has characters that are invisible or reorder text. They are shown as codes, such as \\u200b.',
    parts?.some(({ kind }) => kind === 'file') &&
      'It has a file, whose content rules and masks do not read.',
  ].filter((caution) => typeof caution === 'string');
}
