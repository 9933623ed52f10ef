// The session that the gateway keeps for someone who signed in with the identity provider. It is
// in a cookie, which all tabs share and no script can read.

import { SIGN_IN_PATHS, type SignInState } from '../contract';
import { currentTokenState, forgetCredential, unstoreToken } from './token';

const SIGN_OUT_MS = 5000;

export async function readSignInState(signal: AbortSignal): Promise<SignInState> {
  const response = await fetch(SIGN_IN_PATHS.session, { signal });
  if (!response.ok) throw new Error(`The gateway answered HTTP ${response.status}.`);
  return (await response.json()) as SignInState;
}

/**
 * Ends the session on every replica, and forgets this tab's token. Throws if the session could not
 * be ended.
 */
export async function signOut(): Promise<void> {
  unstoreToken();
  // With keepalive, it goes through even if the tab is closed at once.
  const options = { method: 'DELETE', keepalive: true, signal: AbortSignal.timeout(SIGN_OUT_MS) };
  const response = await fetch(SIGN_IN_PATHS.session, options).catch(() => null);
  // Signing out of a token succeeds even if the gateway cannot be reached.
  if (!response?.ok && currentTokenState().token === null) {
    throw new Error('You are still signed in: the gateway could not end the session. Try again.');
  }
  forgetCredential();
}
