// Finds what a set of masks matches in a short text. Every mask searches the original text, so the
// order of masks does not matter, and matches that overlap become one.

import { LRUCache } from 'lru-cache';
import type { RE2JS } from 're2js';
import { isMaskName, type MaskName } from '../../catalog/file/mask-patterns.js';
import { compilePattern } from '../../catalog/rules/operators.js';
import { MASKED } from '../../contract/phrases/rules.js';
import { decodingsOf, type Decoding } from './escapes.js';
import { NAMED_FINDERS, type MatchSpan } from './named.js';
import type { Work } from './work.js';

export interface Masks {
  named: MaskName[];
  patterns: RE2JS[];
  /** Whether a pattern may match a string inside JSON, and yet not the JSON that holds it. */
  hasAnchors: boolean;
  /** The entries that have matched so far. */
  matched: Set<string>;
}

const compiled = new LRUCache<string, Omit<Masks, 'matched'>>({ max: 256 });

/** The entries of rules' `mask`, ready for one message or reply. Undefined if there are none. */
export function masksOf(entries: readonly string[]): Masks | undefined {
  if (entries.length === 0) return undefined;
  const key = JSON.stringify(entries);
  let masks = compiled.get(key);
  if (!masks) {
    const distinct = [...new Set(entries)];
    const sources = distinct.filter((entry) => !isMaskName(entry));
    masks = {
      named: distinct.filter(isMaskName),
      patterns: sources.map((source) => compilePattern(source)),
      hasAnchors: sources.some((source) => /(?<!\[)\^|\$|\\[Az]/.test(source)),
    };
    compiled.set(key, masks);
  }
  const { named, patterns, hasAnchors } = masks;
  return { named, patterns, hasAnchors, matched: new Set() };
}

function* matchesOf(pattern: RE2JS, text: string, from: number): Work<MatchSpan[]> {
  const spans: MatchSpan[] = [];
  // A test is several times quicker than a search, and most text has no match.
  if (pattern.test(text)) {
    const matcher = pattern.matcher(text);
    for (let isFound = matcher.find(from); isFound; isFound = matcher.find()) {
      const [start, end] = [matcher.start(), matcher.end()];
      // What was masked before, such as a request that a service repeats, is not masked again.
      const around = text.slice(Math.max(0, end - MASKED.length), start + MASKED.length);
      if (end > start && !around.includes(MASKED)) spans.push({ start, end });
      yield 0;
    }
  }
  yield 0;
  return spans;
}

function merged(spans: MatchSpan[]): MatchSpan[] {
  const result: MatchSpan[] = [];
  for (const span of spans.sort((one, other) => one.start - other.start)) {
    const last = result.at(-1);
    if (last && span.start < last.end) last.end = Math.max(last.end, span.end);
    else result.push(span);
  }
  return result;
}

/** The matches of the built-in masks, in a text that has no escapes. */
export function namedMatches({ named, matched }: Masks, text: string, from = 0): MatchSpan[] {
  const spans: MatchSpan[] = [];
  for (const name of named) {
    const find = NAMED_FINDERS[name];
    for (let span = find(text, from); span; span = find(text, span.end)) {
      spans.push(span);
      matched.add(name);
    }
  }
  return spans;
}

/**
 * The matches from this place on, in order, and the text with all of its escapes read. A match never
 * takes part of an escape, so JSON inside the text keeps its strings whole.
 */
export function* findMatches(
  masks: Masks,
  text: string,
  from: number,
): Work<{ spans: MatchSpan[]; plain: Decoding }> {
  const decodings = decodingsOf(text);
  const plain = decodings.at(-1)!;
  const found = namedMatches(masks, plain.text, plain.placeOf(from));
  // A backslash may be just that, as in a Windows path, so patterns search every decoding.
  for (const pattern of masks.patterns) {
    for (const decoding of decodings) {
      for (const match of yield* matchesOf(pattern, decoding.text, decoding.placeOf(from))) {
        const [start, end] = [decoding.offsetOf(match.start), decoding.offsetOf(match.end)];
        const first = plain.placeOf(start);
        const isInCharacterCode = /\\u[\da-f]{0,3}$/i.test(
          text.slice(plain.offsetOf(first), start),
        );
        if (isInCharacterCode) continue;
        found.push({ start: first, end: plain.placeOf(end - 1) + 1 });
        masks.matched.add(pattern.pattern());
      }
    }
  }
  const spans = merged(found).map(({ start, end }) => ({
    start: Math.max(from, plain.offsetOf(start)),
    end: plain.offsetOf(end),
  }));
  return { spans, plain };
}
