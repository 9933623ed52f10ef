import { PAGES, type CallsQuery, type ChangesQuery, type TasksQuery } from './shared';

export type Query = Record<string, unknown>;

/** `path`, with the parameters that have a value. */
export function withQuery(path: string, query: Query = {}): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== '');
  const search = new URLSearchParams(given.map(([key, value]) => [key, String(value)]));
  return search.size > 0 ? `${path}?${search}` : path;
}

export const linkTo = {
  account: (id: string) => withQuery(PAGES.account, { id }),
  calls: (query: CallsQuery) => withQuery(PAGES.calls, query),
  tasks: (query: TasksQuery) => withQuery(PAGES.tasks, query),
  task: (id: string) => `${PAGES.tasks}/${encodeURIComponent(id)}`,
  changes: (query: ChangesQuery) => withQuery(PAGES.changes, query),
};
