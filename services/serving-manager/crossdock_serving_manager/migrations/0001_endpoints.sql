-- An endpoint changes as a whole, with its replicas, under its row's lock.
-- `record` is records.StoredEndpoint; the other columns are there to find it by.
CREATE TABLE endpoints (
    id text COLLATE "C" PRIMARY KEY,
    position bigint GENERATED ALWAYS AS IDENTITY,
    team text NOT NULL,
    name text NOT NULL,
    task_ids text[] NOT NULL,
    -- When its plan changes with no news, such as at the end of a pause.
    review_at timestamptz,
    record jsonb NOT NULL,
    UNIQUE (team, name)
);
CREATE INDEX endpoints_by_task ON endpoints USING gin (task_ids);
CREATE INDEX endpoints_to_review ON endpoints (review_at) WHERE review_at IS NOT NULL;
