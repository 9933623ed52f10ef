import { Button } from '@mantine/core';
import { useMemo, useState } from 'react';
import { formatCount, type TextRange } from '../contract';
import { Marks, placesWithin, usePlaces } from './marked';

// A reply may be megabytes long, which takes a browser seconds to lay out.
const SHOWN_CHARACTERS = 20_000;
const CHARACTERS_BEFORE_MATCH = 1000;

interface LongTextProps {
  text: string;
  /** The ranges to highlight. */
  places?: TextRange[];
  isCode?: boolean;
}

/**
 * Shows only the start of a long text, or the part around its first match, until more is asked for.
 */
export function LongText({ text, places = [], isCode }: LongTextProps) {
  const [isWhole, setWhole] = useState(false);
  const [first] = places;
  const isMatchLate = !isWhole && first !== undefined && first.end > SHOWN_CHARACTERS;
  const from = isMatchLate ? Math.max(0, first.start - CHARACTERS_BEFORE_MATCH) : 0;
  const shown = isWhole ? text : text.slice(from, from + SHOWN_CHARACTERS);
  const content = (
    <>
      {from > 0 && '…'}
      <Marks text={shown} places={placesWithin(places, from, shown.length)} />
    </>
  );
  return (
    <div>
      {isCode ? (
        <pre className="code">{content}</pre>
      ) : (
        <div className="prose" dir="auto">
          {content}
        </div>
      )}
      {shown.length < text.length && (
        <Button variant="default" size="xs" mt="xs" onClick={() => setWhole(true)}>
          Show all {formatCount(text.length)} characters
        </Button>
      )}
    </div>
  );
}

export function Json({ value }: { value: unknown }) {
  const text = useMemo(() => JSON.stringify(value, null, 2), [value]);
  return <LongText text={text} places={usePlaces(text, true)} isCode />;
}
