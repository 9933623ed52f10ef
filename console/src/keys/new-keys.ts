// The only copies of keys that were just made. They are kept outside every page and outside the
// session, so that neither Back nor a sign-out can lose one. Rotating one's own key signs out.

import { useSyncExternalStore } from 'react';
import { api } from '../api/client';
import { sampleCall, type SampleCall } from '../api/sample-call';
import { NameSet, type GatewayInfo, type NewKey, type RotatedKey } from '../contract';

export interface UnsavedKey {
  made: NewKey | RotatedKey;
  publicUrl: string;
  /** Never rejects. */
  call: Promise<SampleCall | null>;
}

let unsaved: UnsavedKey[] = [];
let requestsUnderWay = 0;
const listeners = new Set<() => void>();

function update(keys: UnsavedKey[]): void {
  unsaved = keys;
  for (const listener of listeners) listener();
}

function subscribe(listener: () => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

// Makes the browser ask before it reloads, closes or leaves the console.
window.addEventListener('beforeunload', (event) => {
  if (unsaved.length + requestsUnderWay > 0) event.preventDefault();
});

/** A call that the key may make, if there is one. */
async function callToTry(made: NewKey, gateway: GatewayInfo) {
  const [account, { items: plans }] = await Promise.all([
    api.find('getAccount', { params: { id: made.account } }),
    api.call('listPlans'),
  ]);
  const plan =
    account?.planSource === 'assigned' ? account.plan : (made.plan ?? gateway.defaultPlan);
  const pools = plans.find(({ name }) => name === plan)?.pools.map(({ pool }) => pool) ?? [];
  const covered = new NameSet(made.skills ?? ['*']);
  return sampleCall(gateway, ({ id, pool }) => pools.includes(pool) && covered.has(id));
}

/** Shows the key that the request makes, until the admin says that it is stored. */
export async function showOnce(request: Promise<NewKey>, gateway: GatewayInfo): Promise<NewKey> {
  requestsUnderWay++;
  const made = await request.finally(() => requestsUnderWay--);
  const call = made.role ? Promise.resolve(null) : callToTry(made, gateway).catch(() => null);
  update([...unsaved, { made, publicUrl: gateway.publicUrl, call }]);
  return made;
}

export function useUnsavedKey(): UnsavedKey | undefined {
  return useSyncExternalStore(subscribe, () => unsaved[0]);
}

export function forgetKey(key: UnsavedKey): void {
  update(unsaved.filter((other) => other !== key));
}
