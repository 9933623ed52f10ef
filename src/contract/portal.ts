// What the customer portal's page and the gateway agree on.

/** Each is below `publicUrl`. */
export const PORTAL_PATHS = {
  home: '/portal',
  signIn: '/portal/sign-in',
  signInAtIssuer: '/portal/sign-in/issuer',
  callback: '/portal/callback',
  signOut: '/portal/sign-out',
};
