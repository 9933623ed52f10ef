import { useSearchParams } from 'react-router';

type Values<Key extends string> = Partial<Record<Key, string>>;

export interface Filters<Key extends string = string> {
  values: Values<Key>;
  cursor: string | undefined;
  isFiltered: boolean;
  /** An empty value drops its filter. Any change goes back to the first page. */
  set(this: void, changes: Values<string>, options?: { replace: boolean }): void;
  clear(this: void): void;
}

/** A view's filters. They live in the address, under the names that the admin API gives them. */
export function useFilters<const Key extends string>(keys: readonly Key[]): Filters<Key> {
  const [search, setSearch] = useSearchParams();
  const given = keys.flatMap((key) => (search.get(key) ? [[key, search.get(key)]] : []));
  return {
    values: Object.fromEntries(given) as Values<Key>,
    cursor: search.get('cursor') ?? undefined,
    isFiltered: given.length > 0,
    set(changes, options) {
      // Read afresh: leaving one field and using the next can both come before a render.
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
  };
}
