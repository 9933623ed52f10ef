import { Button, Group, NativeSelect, TextInput, type TextInputProps } from '@mantine/core';
import { useDebouncedCallback } from '@mantine/hooks';
import { useState, type PropsWithChildren } from 'react';
import type { Filters } from './use-filters';

interface FieldProps {
  filters: Filters;
  name: string;
  label: string;
}

export function FilterBar({ filters, children }: PropsWithChildren<{ filters: Filters }>) {
  return (
    <Group role="search" align="flex-end" gap="xs">
      {children}
      {filters.isFiltered && (
        <Button variant="subtle" px="xs" onClick={filters.clear}>
          Clear filters
        </Button>
      )}
    </Group>
  );
}

type TextFilterProps = FieldProps &
  Pick<TextInputProps, 'placeholder' | 'w' | 'leftSection'> & {
    /** Applies as it is typed. Not for a list whose every read is recorded. */
    live?: boolean;
  };

/** Applies on Enter, or on leaving the field. */
export function TextFilter({ filters, name, live, ...input }: TextFilterProps) {
  const applied = filters.values[name] ?? '';
  const [draft, setDraft] = useState({ text: applied, of: applied });
  // Back, or a link, changed the address.
  if (draft.of !== applied) {
    setDraft({ text: draft.text.trim() === applied ? draft.text : applied, of: applied });
  }

  function apply(text: string) {
    if (text === applied) return;
    filters.set({ [name]: text.trim() }, { replace: Boolean(live && applied) });
  }
  const applySoon = useDebouncedCallback(apply, 250);

  return (
    <TextInput
      type="search"
      dir="auto"
      w={160}
      placeholder="Exact id"
      {...input}
      value={draft.text}
      onChange={({ target }) => {
        setDraft({ text: target.value, of: applied });
        if (live) applySoon(target.value);
      }}
      onKeyDown={({ key, nativeEvent }) => {
        if (key === 'Enter' && !nativeEvent.isComposing) apply(draft.text);
      }}
      onBlur={() => !live && apply(draft.text)}
    />
  );
}

export interface Choice {
  value: string;
  label: string;
}

type ChoiceFilterProps = FieldProps & { choices: readonly (Choice | string)[] };

export function ChoiceFilter({ filters, name, label, choices }: ChoiceFilterProps) {
  const value = filters.values[name] ?? '';
  const known = [{ value: '', label: 'Any' }, ...choices];
  // A link may name what is no longer in the file; the field must still show what is applied.
  const isKnown = known.some((item) => (typeof item === 'string' ? item : item.value) === value);
  return (
    <NativeSelect
      w={160}
      label={label}
      data={isKnown ? known : [...known, value]}
      value={value}
      onChange={({ target }) => filters.set({ [name]: target.value })}
    />
  );
}
