-- How far each of this service's consumers has come, by its last word. It is kept at the source, so that the lag of
-- a consumer that is down is still known.
CREATE TABLE consumers (
    name text PRIMARY KEY,
    position bigint NOT NULL,
    heard_at timestamptz NOT NULL DEFAULT now()
);
