import { Mark } from '@mantine/core';
import { createContext, Fragment, use, useMemo } from 'react';
import { Phrase, visible, type PartView, type TextRange } from '../contract';

// A short phrase can match a million times, which is too many to highlight.
const MOST_MARKS = 500;

/** The phrase that was searched for, if any. */
export const PhraseContext = createContext<Phrase | undefined>(undefined);

export function placesOf(phrase: Phrase | undefined, text: string, isJson = false): TextRange[] {
  const places: TextRange[] = [];
  for (const place of phrase?.[isJson ? 'placesInJson' : 'placesIn'](text) ?? []) {
    if (places.push(place) === MOST_MARKS) break;
  }
  return places;
}

export function usePhrase(text: string | undefined): Phrase | undefined {
  return useMemo(() => (text ? new Phrase(text) : undefined), [text]);
}

export function usePlaces(text: string, isJson = false): TextRange[] {
  const phrase = use(PhraseContext);
  return useMemo(() => placesOf(phrase, text, isJson), [phrase, text, isJson]);
}

/** The matches that lie within a slice of the text, with offsets from the slice's start. */
export function placesWithin(places: TextRange[], from: number, length: number): TextRange[] {
  return places
    .map(({ start, end }) => ({
      start: Math.max(0, start - from),
      end: Math.min(length, end - from),
    }))
    .filter(({ start, end }) => start < end);
}

export type PlacesByPart = Map<PartView, TextRange[]>;

/** The matches in each text part. As in a search, a phrase may run from one part into the next. */
export function placesByPart(phrase: Phrase | undefined, parts: PartView[]): PlacesByPart {
  const texts = parts.filter((part) => part.kind === 'text');
  const places = placesOf(phrase, texts.map(({ text }) => text).join(' '));
  const byPart: PlacesByPart = new Map();
  let from = 0;
  for (const part of texts) {
    byPart.set(part, placesWithin(places, from, part.text.length));
    from += part.text.length + 1;
  }
  return byPart;
}

export function Marks({ text, places }: { text: string; places: TextRange[] }) {
  return (
    <>
      {places.map(({ start, end }, index) => (
        <Fragment key={start}>
          {text.slice(places[index - 1]?.end ?? 0, start)}
          <Mark>{text.slice(start, end)}</Mark>
        </Fragment>
      ))}
      {text.slice(places.at(-1)?.end ?? 0)}
    </>
  );
}

/** An untrusted name, with the search phrase highlighted. */
export function MarkedName({ children }: { children: string }) {
  const text = visible(children);
  return (
    <bdi className="wrapped">
      <Marks text={text} places={usePlaces(text)} />
    </bdi>
  );
}
