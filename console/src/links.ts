import {
  PAGES,
  withQuery,
  type Query,
  type CallsQuery,
  type ChangesQuery,
  type SkillsQuery,
  type TasksQuery,
} from './contract';

export const linkTo = {
  account: (id: string) => withQuery(PAGES.account, { id }),
  skills: (query: SkillsQuery) => withQuery(PAGES.skills, query),
  calls: (query: CallsQuery) => withQuery(PAGES.calls, query),
  call: (id: string) => `${PAGES.calls}/${encodeURIComponent(id)}`,
  tasks: (query: TasksQuery) => withQuery(PAGES.tasks, query),
  /** `q` is a phrase to highlight in the task. */
  task: (id: string, q?: string) => withQuery(`${PAGES.tasks}/${encodeURIComponent(id)}`, { q }),
  approvals: (query: Query<'listApprovals'>) => withQuery(PAGES.approvals, query),
  approval: (id: string) => `${PAGES.approvals}/${encodeURIComponent(id)}`,
  changes: (query: ChangesQuery) => withQuery(PAGES.changes, query),
};
