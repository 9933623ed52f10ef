import { useSyncExternalStore } from 'react';
import { OUTCOME_PARAMETER, type Problem } from '../contract';

// Session storage belongs to one tab, and ends with it.
const TOKEN_KEY = 'ostiary.token';
const WANTED_KEY = 'ostiary.wanted';

/** Why the gateway refused a token, a session or a sign-in. */
export type CredentialRefusal = Pick<Problem, 'detail' | 'code'>;

interface TokenState {
  token: string | null;
  refusal?: CredentialRefusal;
  /**
   * Goes up whenever the credential changes, so that data read with an earlier one is discarded.
   */
  version: number;
}

let state: TokenState = { token: sessionStorage.getItem(TOKEN_KEY), version: 0 };
const listeners = new Set<() => void>();

function update(token: string | null, refusal?: CredentialRefusal): void {
  state = { token, refusal, version: state.version + 1 };
  for (const listener of listeners) listener();
}

function subscribe(listener: () => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

export function useTokenState(): TokenState {
  return useSyncExternalStore(subscribe, () => state);
}

export function currentTokenState(): TokenState {
  return state;
}

/** The token or key in what was pasted: itself, a link, or a header, even if a terminal wrapped it. */
export function findToken(pasted: string): string | undefined {
  return /eyJ[\w-]+\.[\w-]+\.[\w-]+|ost_\w{48}/.exec(pasted.replace(/\s/g, ''))?.[0];
}

export function signIn(token: string): void {
  sessionStorage.setItem(TOKEN_KEY, token);
  sessionStorage.removeItem(WANTED_KEY);
  update(token);
}

/** Removes the stored token, so that a reload does not sign in with it. */
export function unstoreToken(): void {
  sessionStorage.removeItem(TOKEN_KEY);
}

export function forgetCredential(refusal?: CredentialRefusal): void {
  unstoreToken();
  update(null, refusal);
}

/**
 * Remembers the current view. A sign-in link opens the first page, and is then sent on to this
 * view.
 */
export function rememberWantedView(): void {
  sessionStorage.setItem(WANTED_KEY, location.pathname + location.search);
}

/** Takes a link's token, or the outcome of a sign-in with the provider, out of the fragment. */
export function takeSignInFromAddress(): void {
  const fragment = new URLSearchParams(location.hash.slice(1));
  const [written, outcome] = [fragment.get('token'), fragment.get(OUTCOME_PARAMETER)];
  if (written === null && outcome === null) return;
  const here = location.pathname + location.search;
  const wanted = here === '/' ? sessionStorage.getItem(WANTED_KEY) : null;
  history.replaceState(history.state, '', wanted ?? here);

  if (written === null) {
    if (outcome === 'done') sessionStorage.removeItem(WANTED_KEY);
    return forgetCredential({ code: `sign_in_${outcome}`, detail: '' });
  }
  const token = findToken(written);
  if (token) signIn(token);
  else forgetCredential({ detail: 'The link does not hold a whole token.' });
}
