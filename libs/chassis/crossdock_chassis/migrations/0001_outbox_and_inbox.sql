-- The relay sets `sequence` after the commit, so that a rollback leaves no gap.
CREATE TABLE outbox (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    sequence bigint UNIQUE,
    subject text NOT NULL,
    -- As it is published, but for `sequence`.
    message json NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX outbox_unnumbered ON outbox (id) WHERE sequence IS NULL;
CREATE INDEX outbox_age ON outbox USING brin (created_at);

CREATE TABLE outbox_state (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    numbered bigint NOT NULL,
    published bigint NOT NULL CHECK (published <= numbered)
);
INSERT INTO outbox_state (numbered, published) VALUES (0, 0);

-- The last message of each source whose effects are committed.
CREATE TABLE inbox (
    source text PRIMARY KEY,
    position bigint NOT NULL DEFAULT 0
);

CREATE TABLE dead_letters (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    source text NOT NULL,
    message jsonb NOT NULL,
    error text NOT NULL,
    failed_at timestamptz NOT NULL DEFAULT now()
);
