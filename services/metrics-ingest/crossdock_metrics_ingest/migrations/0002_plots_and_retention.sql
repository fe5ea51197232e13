ALTER TABLE tasks
    ADD plot_bytes bigint NOT NULL DEFAULT 0,               -- the sum of its plots' `cost`
    ADD plots_overflowed boolean NOT NULL DEFAULT false,    -- its console has been told that the oldest go
    ADD ended_at timestamptz,                               -- null until it ends, and again once it is reset
    ADD console_empty boolean NOT NULL DEFAULT false,       -- retention has deleted every line that it has had
    ADD expired_at timestamptz,                             -- when retention last deleted its console,
    ADD expired_lines bigint NOT NULL DEFAULT 0,            -- up to which line,
    ADD expired_attempt int NOT NULL DEFAULT 1;             -- and whose that line was
CREATE INDEX tasks_to_expire ON tasks (ended_at) WHERE ended_at IS NOT NULL AND NOT console_empty;

-- A plot can be read once none of its pieces is missing.
CREATE TABLE plots (
    position bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    task bigint NOT NULL REFERENCES tasks ON DELETE CASCADE,
    id text COLLATE "C" NOT NULL,
    kind text NOT NULL,
    format text NOT NULL,
    title text NOT NULL,
    series text NOT NULL,
    iteration bigint NOT NULL,
    time bigint NOT NULL,
    size int NOT NULL,
    cost int NOT NULL GENERATED ALWAYS AS (size + 1024) STORED, -- so that empty ones too have a limit
    attempt int NOT NULL,
    node int NOT NULL,
    missing int NOT NULL,
    begun_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (task, id)
);
CREATE INDEX plots_in_order ON plots (task, position);
CREATE INDEX plots_by_place ON plots (task, title, series, iteration);
CREATE INDEX plots_unfinished ON plots (begun_at) WHERE missing > 0;

CREATE TABLE plot_pieces (
    plot bigint NOT NULL REFERENCES plots ON DELETE CASCADE,
    number int NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (plot, number)
);
