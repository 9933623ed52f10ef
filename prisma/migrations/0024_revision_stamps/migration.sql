-- Each value that a counter in gateway_state takes gets a random stamp. After a failover or a
-- restore the same values are given out again with other stamps, which tells a replica that the
-- database has gone back. A value from before this migration has no stamp.
CREATE TABLE revision_stamps (
  counter  text,  -- the name of its column in gateway_state
  revision bigint,
  stamp    uuid NOT NULL DEFAULT gen_random_uuid(),
  PRIMARY KEY (counter, revision)
);

-- A trigger, so that no writer can forget the stamp. Its argument is the counter.
CREATE FUNCTION stamp_revision() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO public.revision_stamps (counter, revision)
  VALUES (TG_ARGV[0], (to_jsonb(NEW) ->> TG_ARGV[0])::bigint)
  ON CONFLICT (counter, revision) DO UPDATE SET stamp = excluded.stamp;
  RETURN NULL;
END $$;

CREATE TRIGGER stamp_key_revision AFTER UPDATE ON gateway_state FOR EACH ROW
  WHEN (OLD.key_revision <> NEW.key_revision) EXECUTE FUNCTION stamp_revision('key_revision');
CREATE TRIGGER stamp_policy_revision AFTER UPDATE ON gateway_state FOR EACH ROW
  WHEN (OLD.policy_revision <> NEW.policy_revision) EXECUTE FUNCTION stamp_revision('policy_revision');
CREATE TRIGGER stamp_reloads AFTER UPDATE ON gateway_state FOR EACH ROW
  WHEN (OLD.reloads <> NEW.reloads) EXECUTE FUNCTION stamp_revision('reloads');
