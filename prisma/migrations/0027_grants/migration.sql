-- What people have allowed OAuth clients to do. No code or token is stored: those are sealed, and name
-- their row. A row stays for as long as its calls do, so that the ledger's `credential` can be looked up.
CREATE TABLE grants (
  id           text COLLATE "C" PRIMARY KEY,
  account      text COLLATE "C" NOT NULL,
  subject      text COLLATE "C" NOT NULL,
  client       text NOT NULL,               -- the client_id, which is the ledger's `client`
  client_name  text NOT NULL,
  resource     text NOT NULL,               -- a path below publicUrl; empty for the whole gateway
  services     text[] NOT NULL,             -- empty for all
  read_only    boolean NOT NULL,
  key_ids      text[] NOT NULL,             -- the key that made it, then each key that it was rotated to
  issuer       text,                        -- or else the issuer at which the person signed in
  claims       text,                        -- as JSON, those of the issuer's claims that the file uses
  created_at   timestamptz(3) NOT NULL,
  until        timestamptz(3),              -- the end of the latest key, or of the sign-in
  revoked_at   timestamptz(3),              -- its id is then in revoked_tokens too, which replicas follow
  last_used_at timestamptz(3),
  generation   integer NOT NULL DEFAULT 0,  -- numbers the latest refresh token; 0 until the code is used
  rotations    timestamptz(3)[] NOT NULL DEFAULT '{}'  -- when recent ones were used, latest first
);
CREATE INDEX grants_by_account ON grants (account, created_at, id);
CREATE INDEX grants_by_creation ON grants (created_at, id);
