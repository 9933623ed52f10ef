// The text that a search covers: all that a reader can see in a task, but never a file's bytes.

import { shownUri } from '../../contract/tasks/files.js';
import type { Phrase, TextRange } from '../../contract/tasks/phrase.js';
import { joinPieces } from '../../contract/tasks/turns.js';
import { isJsonObject, stringifyJson, type JsonObject } from '../../platform/json/json.js';
import type { Task, Turn } from '../../tasks/task.js';
import type { Part } from '../../wire/parts.js';

const CONTEXT_CHARACTERS = 60;
// A match can include any amount of white space, so its excerpt needs a bound.
const LONGEST_MATCH = 2000;

/** The unit of search: a match never spans two passages. */
type Passage = string | JsonObject | undefined;

/** The parts of each of a turn's artifacts, and of its question. */
export function repliesIn({ artifacts, question }: Turn): Part[][] {
  const made = artifacts.map(({ parts, isStreamedInPieces }) =>
    isStreamedInPieces ? (joinPieces(parts) as Part[]) : parts,
  );
  return question ? [...made, question.parts] : made;
}

/** All the text parts form one passage, joined by spaces. */
function* passagesIn(parts: Part[]): Generator<Passage> {
  yield parts.flatMap((part) => (part.kind === 'text' ? part.text : [])).join(' ');
  for (const part of parts) {
    if (part.kind === 'data') yield part.data;
    if (part.kind === 'file') yield* [part.file.name, part.file.mimeType, shownUri(part.file)];
  }
  // A list shows text and data on one line, so a phrase may run from one into the other.
  if (parts.length > 1 && parts.some(({ kind }) => kind === 'data')) {
    const shown = parts.filter((part) => part.kind !== 'file');
    yield shown
      .map((part) => (part.kind === 'text' ? part.text : stringifyJson(part.data)))
      .join(' ');
  }
}

/** Messages and replies come first, as they make the best excerpts. */
function* passagesOf(task: Task): Generator<Passage> {
  const { turns } = task;
  for (const turn of turns) {
    yield* passagesIn(turn.message.parts);
    yield* passagesIn(repliesIn(turn).flat());
  }
  yield* [task.reason, task.turns.at(-1)?.cause];
  for (const { message, artifacts, question } of turns) {
    yield message.metadata;
    for (const { name } of artifacts) yield name;
    for (const said of [message, ...artifacts, question]) {
      for (const { metadata } of said?.parts ?? []) yield metadata;
    }
  }
}

/** JSON with a space wherever indenting would put some. Real indents could be many times its size. */
function spaced(value: unknown): string {
  const within = (open: string, items: string[], close: string): string =>
    items.length === 0 ? open + close : `${open} ${items.join(', ')} ${close}`;
  if (Array.isArray(value)) return within('[', value.map(spaced), ']');
  if (!isJsonObject(value)) return stringifyJson(value);
  const fields = Object.entries(value).map(([key, item]) => `${spaced(key)}: ${spaced(item)}`);
  return within('{', fields, '}');
}

function around(text: string, [first]: Iterable<TextRange>): string | undefined {
  if (!first) return undefined;
  const end = Math.min(first.end, first.start + LONGEST_MATCH);
  return excerpt(text, first.start - CONTEXT_CHARACTERS, end + CONTEXT_CHARACTERS);
}

function matchIn(passage: string | JsonObject, phrase: Phrase): string | undefined {
  if (typeof passage === 'string') return around(passage, phrase.placesIn(passage));
  const inJson = (json: string) => around(json, phrase.placesInJson(json));
  // A task shows its data indented, and a list shows it compact.
  return inJson(spaced(passage)) ?? inJson(stringifyJson(passage));
}

/** The first match with some text on each side, or null. */
export function firstMatch(task: Task, phrase: Phrase): string | null {
  for (const passage of passagesOf(task)) {
    const match = passage && matchIn(passage, phrase);
    if (match) return match;
  }
  return null;
}

/** A slice that splits no character, with an ellipsis where text was left out. */
export function excerpt(text: string, start: number, end: number): string {
  const isInsidePair = (at: number): boolean => (text.codePointAt(at - 1) ?? 0) > 0xffff;
  const [from = 0, to = 0] = [Math.max(0, start), end].map((at) => at + Number(isInsidePair(at)));
  // Copied, because a slice would keep the whole of a large text in memory.
  const kept = [...text.slice(from, to)].join('');
  return (from > 0 ? '…' : '') + kept + (to < text.length ? '…' : '');
}
