// Typed text is never dropped: a field either takes it, or makes its form refuse with a message.
// Mantine's searchable selects clear their text on blur, so the linter allows them nowhere.

import { TagsInput } from '@mantine/core';
import { useEffect, useRef } from 'react';
import { isPattern, matcherOf } from '../contract';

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
      limit={50}
      value={value}
    />
  );
}
