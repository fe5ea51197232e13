-- A row for each task that was made with an Idempotency-Key. It commits with its task, so a refused request
-- leaves none. Keys are hashed, since people make them from whatever they have at hand.
CREATE TABLE request_digests (
    team text NOT NULL,
    key_digest bytea NOT NULL,
    request_digest bytea NOT NULL,
    task_id text COLLATE "C" NOT NULL REFERENCES tasks DEFERRABLE INITIALLY DEFERRED,
    PRIMARY KEY (team, key_digest)
);
