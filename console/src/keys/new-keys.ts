// The only copies of keys that were just made. They are kept outside every page and outside the
// session, so that neither Back nor a sign-out can lose one. Rotating one's own key signs out.

import { useSyncExternalStore } from 'react';
import { api } from '../api/client';
import { NameSet, type GatewayInfo, type NewKey, type RotatedKey } from '../contract';

export interface UnsavedKey {
  made: NewKey | RotatedKey;
  publicUrl: string;
  /** The skill to name in a sample call, or null. Never rejects. */
  skill: Promise<string | null>;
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

const MOST_SKILLS_TRIED = 5;

/** A skill that the key may use and that takes plain text, if one is quickly found. */
async function skillToTry(made: NewKey, { skills, defaultPlan, defaultSkill }: GatewayInfo) {
  const [account, { items: plans }] = await Promise.all([
    api.find('getAccount', { params: { id: made.account } }),
    api.call('listPlans'),
  ]);
  const plan = account?.planSource === 'assigned' ? account.plan : (made.plan ?? defaultPlan);
  const pools = plans.find(({ name }) => name === plan)?.pools.map(({ pool }) => pool) ?? [];
  const covered = new NameSet(made.skills ?? ['*']);
  const usable = skills
    .filter(({ id, pool }) => pools.includes(pool) && covered.has(id))
    .sort((one, other) => Number(other.id === defaultSkill) - Number(one.id === defaultSkill));
  for (const { id } of usable.slice(0, MOST_SKILLS_TRIED)) {
    const { inputSchema, protocol } = await api.call('getSkill', { params: { id } });
    if (inputSchema === null && protocol !== 'rest') return id;
  }
  return null;
}

/** Shows the key that the request makes, until the admin says that it is stored. */
export async function showOnce(request: Promise<NewKey>, gateway: GatewayInfo): Promise<NewKey> {
  requestsUnderWay++;
  const made = await request.finally(() => requestsUnderWay--);
  const skill = made.role ? Promise.resolve(null) : skillToTry(made, gateway).catch(() => null);
  update([...unsaved, { made, publicUrl: gateway.publicUrl, skill }]);
  return made;
}

export function useUnsavedKey(): UnsavedKey | undefined {
  return useSyncExternalStore(subscribe, () => unsaved[0]);
}

export function forgetKey(key: UnsavedKey): void {
  update(unsaved.filter((other) => other !== key));
}
