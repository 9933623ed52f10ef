import { Button, Group, NativeSelect, TextInput, type TextInputProps } from '@mantine/core';
import { useDebouncedCallback } from '@mantine/hooks';
import { IconSearch } from '@tabler/icons-react';
import { useState, type PropsWithChildren } from 'react';
import { useSearchParams } from 'react-router';
import { holdsSecret, SECRET_REFUSAL } from '../contract';
import { credentialIdOf } from '../keys/credential-id';
import { findToken } from '../session/token';
import { useRefusal } from '../components/fields';

type Values<Key extends string> = Partial<Record<Key, string>>;

export interface Filters<Key extends string = string> {
  values: Values<Key>;
  cursor: string | undefined;
  isFiltered: boolean;
  /** An empty value drops its filter. Any change goes back to the first page. */
  set(this: void, changes: Values<string>, options?: { replace: boolean }): void;
  clear(this: void): void;
  /** Reads the first page again. */
  repeat(this: void): void;
}

/** A view's filters. They live in the address, under the names that the admin API gives them. */
export function useFilters<const Key extends string>(keys: readonly Key[]): Filters<Key> {
  const [search, setSearch] = useSearchParams();
  const given = keys.flatMap((key) => (search.get(key) ? [[key, search.get(key)]] : []));
  return {
    values: Object.fromEntries(given) as Values<Key>,
    cursor: search.get('cursor') || undefined,
    isFiltered: given.length > 0,
    set(changes, options) {
      // Read the address itself, because two fields can change before React renders again.
      const next = new URLSearchParams(location.search);
      const before = next.toString();
      for (const [key, value] of Object.entries(changes)) {
        if (value) next.set(key, value);
        else next.delete(key);
      }
      if (next.toString() === before) return;
      next.delete('cursor');
      setSearch(next, options);
    },
    clear: () => setSearch({}),
    repeat() {
      const next = new URLSearchParams(location.search);
      next.delete('cursor');
      setSearch(next, { replace: !search.has('cursor') });
    },
  };
}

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

const isSecret = (text: string): boolean => holdsSecret(text) || findToken(text) !== undefined;

/** Applies on Enter or on blur. A key or a token is never applied, as it would enter the address. */
export function TextFilter({ filters, name, live, ...input }: TextFilterProps) {
  const applied = filters.values[name] ?? '';
  const [draft, setDraft] = useState({ text: applied, of: applied });
  // The address has changed, for example by Back or a link, so the field follows it.
  if (draft.of !== applied) {
    setDraft({ text: draft.text.trim() === applied ? draft.text : applied, of: applied });
  }

  function apply(text: string) {
    if (text === applied || isSecret(text)) return;
    filters.set({ [name]: text.trim() }, { replace: Boolean(live && applied) });
  }
  const applySoon = useDebouncedCallback(apply, 250);
  const refusal = useRefusal(isSecret(draft.text) && SECRET_REFUSAL);

  async function edit(text: string) {
    setDraft({ text, of: applied });
    if (live) applySoon(text);
    const id = name === 'credential' && (await credentialIdOf(text));
    if (!id) return;
    setDraft({ text: id, of: applied });
    apply(id);
  }

  return (
    <TextInput
      type="search"
      dir="auto"
      w={160}
      placeholder="Exact id"
      {...input}
      {...refusal}
      value={draft.text}
      onChange={({ target }) => void edit(target.value)}
      onKeyDown={({ key, nativeEvent }) => {
        if (key !== 'Enter' || nativeEvent.isComposing) return;
        if (draft.text.trim() === applied) filters.repeat();
        else apply(draft.text);
      }}
      onBlur={() => apply(draft.text)}
    />
  );
}

/** The field for a list's search parameter, `q`. */
export function SearchFilter(props: Omit<TextFilterProps, 'name' | 'label'>) {
  return <TextFilter name="q" label="Search" leftSection={<IconSearch size={16} />} {...props} />;
}

export interface Choice {
  value: string;
  label: string;
}

type ChoiceFilterProps = FieldProps & {
  choices: readonly (Choice | string)[];
  /** What it means to choose none. */
  placeholder?: string;
};

export function ChoiceFilter({
  filters,
  name,
  label,
  choices,
  placeholder = 'Any',
}: ChoiceFilterProps) {
  const value = filters.values[name] ?? '';
  const known = [{ value: '', label: placeholder }, ...choices];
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
