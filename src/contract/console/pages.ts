/** The console's addresses. Its router and the server that answers a reload both read this. */
export const PAGES = {
  overview: '/',
  skills: '/skills',
  plans: '/plans',
  rules: '/rules',
  approvals: '/approvals',
  approval: '/approvals/:id',
  accounts: '/accounts',
  // The id goes in the query, where `/`, `%` and `..` mean nothing to a browser or a proxy.
  account: '/account',
  calls: '/calls',
  call: '/calls/:id',
  tasks: '/tasks',
  task: '/tasks/:id',
  changes: '/changes',
  seals: '/seals',
  webhooks: '/webhooks',
} as const;
