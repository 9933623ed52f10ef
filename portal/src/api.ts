import { useCallback, useEffect, useState } from 'preact/hooks';
import { PORTAL_PATHS, type Page, type Problem } from './contract';

export const root = document.getElementById('root')!;
/** The path of `publicUrl`. */
export const BASE = root.dataset.base ?? '';

/** Rejects with an error whose message is fit to show. */
export async function request<Reply>(path: string, init: RequestInit = {}): Promise<Reply> {
  const headers = { accept: 'application/json' };
  const reply = await fetch(`${BASE}${PORTAL_PATHS.api}/${path}`, { ...init, headers }).catch(() =>
    Promise.reject(new Error('The server cannot be reached. Check your connection.')),
  );
  if (reply.status === 401) location.assign(BASE + PORTAL_PATHS.signIn);
  const body: unknown = await reply.json().catch(() => undefined);
  if (reply.ok) return body as Reply;
  if (reply.status === 500) throw new Error('Something went wrong on the server.');
  throw new Error((body as Problem | undefined)?.detail ?? `The server answered ${reply.status}.`);
}

export interface Loaded<Data> {
  data?: Data;
  error?: Error;
  reload: () => void;
}

/** Reads a path, and again every `refreshMs` while the tab is visible. */
export function useData<Data>(path: string, refreshMs?: number): Loaded<Data> {
  const [state, setState] = useState<Omit<Loaded<Data>, 'reload'>>({});
  const reload = useCallback(() => {
    request<Data>(path).then(
      (data) => setState({ data }),
      (error: Error) => setState(({ data }) => ({ data, error })),
    );
  }, [path]);
  useEffect(() => {
    reload();
    if (!refreshMs) return;
    const timer = setInterval(() => document.hidden || reload(), refreshMs);
    return () => clearInterval(timer);
  }, [reload, refreshMs]);
  return { ...state, reload };
}

/** Reads a list's first page. `more` is set while there is another to add. */
export function usePages<Item>(path: string): Loaded<Item[]> & { more?: () => void } {
  const [cursor, setCursor] = useState('');
  const [earlier, setEarlier] = useState<Item[]>([]);
  const { data, error, reload } = useData<Page<Item>>(cursor ? `${path}?cursor=${cursor}` : path);
  // Until the new page has come, `data` is still the page that led to it.
  const page = data?.next === cursor ? undefined : data;
  const items = [...earlier, ...(page?.items ?? [])];
  const next = page?.next;
  function more() {
    setEarlier(items);
    setCursor(next ?? '');
  }
  return {
    data: items.length > 0 || (page && !next) ? items : undefined,
    error,
    reload,
    more: next ? more : undefined,
  };
}
