// What the console and the admin listener agree on, for signing in with OpenID Connect.

export const SIGN_IN_PATHS = { start: '/sign-in', callback: '/callback', session: '/session' };

/** What `GET /session` tells a browser that has no token. */
export interface SignInState {
  isSignedIn: boolean;
  /** Null without `operators`. */
  provider: { host: string; signInUrl: string } | null;
}

/** A sign-in ends at the console's first page, with its outcome in the fragment under this name. */
export const OUTCOME_PARAMETER = 'sign-in';

/** The URL carries only one of these codes, so that a link cannot put its own text on the page. */
export type SignInFailure = 'stale' | 'denied' | 'refused' | 'no_role' | 'unavailable';
