-- The customers who are signed in to the portal. Signing out deletes the row.
CREATE TABLE portal_sessions (
  id           uuid PRIMARY KEY,           -- recorded with each change, as a token's jti is
  digest       text NOT NULL UNIQUE,       -- SHA-256 of the cookie, which is not kept
  account      text COLLATE "C" NOT NULL,
  subject      text COLLATE "C" NOT NULL,
  key_id       text COLLATE "C",           -- the API key that they signed in with, or else
  issuer       text,                       -- the issuer that they signed in at,
  claims       text,                       -- and the claims that the configuration uses, as JSON
  signed_in_at timestamptz(3) NOT NULL,
  expires_at   timestamptz(3) NOT NULL
);
CREATE INDEX portal_sessions_by_owner ON portal_sessions (account, subject);
CREATE INDEX portal_sessions_by_expiry ON portal_sessions (expires_at);

-- Set only on a key that a customer made in the portal. Each sign-in of its owner moves it on.
ALTER TABLE api_keys ADD pauses_at timestamptz(3);
CREATE INDEX api_keys_by_owner ON api_keys (account, subject) WHERE pauses_at IS NOT NULL;
