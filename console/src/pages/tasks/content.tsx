import { Button, Paper, Stack } from '@mantine/core';
import { useMemo, useState } from 'react';
import type { PartView } from '../../api/shared';
import { formatCount } from '../../format/numbers';

// A reply may be megabytes long, which takes a browser seconds to lay out.
const FIRST_CHARACTERS = 20_000;

function LongText({ text, isCode }: { text: string; isCode?: boolean }) {
  const [isWhole, setWhole] = useState(false);
  const shown = isWhole ? text : text.slice(0, FIRST_CHARACTERS);
  return (
    <div>
      {isCode ? (
        <pre className="code">{shown}</pre>
      ) : (
        <div className="prose" dir="auto">
          {shown}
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
  return <LongText text={text} isCode />;
}

function joinTexts(parts: PartView[], separator: string): PartView[] {
  const joined: PartView[] = [];
  for (const part of parts) {
    const last = joined.at(-1);
    if (last?.kind === 'text' && part.kind === 'text') last.text += separator + part.text;
    else joined.push({ ...part });
  }
  return joined;
}

/** `runOn` is for a reply, which a stream may have broken even inside a word. */
export function Parts({ parts, runOn }: { parts: PartView[]; runOn?: boolean }) {
  return (
    <Stack gap="xs">
      {joinTexts(parts, runOn ? '' : '\n').map((part, index) =>
        part.kind === 'text' ? (
          <LongText key={index} text={part.text} />
        ) : (
          <Paper key={index} p="sm">
            <Json value={part.data} />
          </Paper>
        ),
      )}
    </Stack>
  );
}
