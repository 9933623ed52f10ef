// Typed text is never dropped: a field either takes it, or makes its form refuse with a message.
// Mantine's searchable selects clear their text on blur, so the linter allows them nowhere.

import { TagsInput, type ComboboxItem } from '@mantine/core';
import { useEffect, useRef } from 'react';
import { fold, formatCount, isPattern, matcherOf } from '../contract';

/**
 * Props for an input whose text cannot be taken while there is a `problem`. The message shows
 * under the input, and the browser's own validation refuses to submit the form.
 */
export function useRefusal(problem: string | false | undefined) {
  const ref = useRef<HTMLInputElement>(null);
  useEffect(() => ref.current?.setCustomValidity(problem || ''), [problem]);
  return { ref, error: problem };
}

interface ChoicesInputProps {
  label: string;
  description: string;
  /** What one choice is called, such as "skill". */
  noun: string;
  /** What it means to choose none. */
  whenEmpty: string;
  choices: string[];
  value: string[];
  onChange: (value: string[]) => void;
}

const MOST_OFFERED = 50;

function offered(choices: string[], search: string): ComboboxItem[] {
  const wanted = fold(search.trim());
  const matches = choices.filter((choice) => fold(choice).includes(wanted));
  const items = matches.slice(0, MOST_OFFERED).map((value) => ({ value, label: value }));
  const label = `${formatCount(matches.length - items.length)} more: type to narrow the list`;
  return matches.length > items.length ? [...items, { value: '', label, disabled: true }] : items;
}

/** Several of `choices`, or patterns for them. Typed text is added on Enter, a comma or blur. */
export function ChoicesInput({ noun, whenEmpty, choices, value, ...input }: ChoicesInputProps) {
  const unknown = value.find((text) => !choices.some(matcherOf(text)));
  const problem = unknown && isPattern(unknown) ? `No ${noun} matches` : `There is no ${noun}`;
  const refusal = useRefusal(unknown && `${problem} ${JSON.stringify(unknown)}.`);
  return (
    <TagsInput
      {...input}
      {...refusal}
      acceptValueOnBlur
      // By default, text that differs from a chosen value only in case is dropped.
      isDuplicate={(text, chosen) => chosen.includes(text)}
      placeholder={value.length === 0 ? whenEmpty : undefined}
      data={choices}
      filter={({ search }) =>
        offered(
          choices.filter((choice) => !value.includes(choice)),
          search,
        )
      }
      value={value}
    />
  );
}
