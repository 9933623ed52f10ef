// Reads a plan or an account in the same way, since either can hold overrides.

import { NOTHING_SET, type AccountView, type ChangeView, type PlanView } from '../contract';
import { api } from './client';

export type Owner = { plan: string } | { account: string };

/**
 * A plan or account with its state when it was read. `view` is undefined if the gateway does not
 * know it.
 */
export interface Holder {
  owner: Owner;
  view: PlanView | AccountView | undefined;
}

const CHECK_MS = 10_000;

export function etagOf({ view }: Holder): string {
  return view?.etag ?? NOTHING_SET;
}

export async function readAgain({ owner }: Holder): Promise<Holder> {
  const signal = AbortSignal.timeout(CHECK_MS);
  const view = await ('plan' in owner
    ? api.find('getPlan', { params: owner, signal })
    : api.find('getAccount', { params: { id: owner.account }, signal }));
  return { owner, view };
}

export async function lastChangeTo({ owner }: Holder): Promise<ChangeView | undefined> {
  const signal = AbortSignal.timeout(CHECK_MS);
  if ('account' in owner) {
    const action = 'account.update,account.override.set,account.override.delete';
    return (await api.call('listChanges', { query: { ...owner, action, limit: 1 }, signal }))
      .items[0];
  }
  const action = 'plan.override.set,plan.override.delete';
  const { items } = await api.call('listChanges', { query: { action }, signal });
  return items.find(({ target }) => target?.startsWith(`${owner.plan}/`));
}
