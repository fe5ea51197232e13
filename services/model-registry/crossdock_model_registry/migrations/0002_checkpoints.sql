CREATE TABLE checkpoints (
    position bigint GENERATED ALWAYS AS IDENTITY,
    summary jsonb NOT NULL,
    id text COLLATE "C" GENERATED ALWAYS AS (summary ->> 'id') STORED PRIMARY KEY,
    team text GENERATED ALWAYS AS (summary ->> 'team') STORED NOT NULL,
    task_id text COLLATE "C" GENERATED ALWAYS AS (summary ->> 'task_id') STORED NOT NULL,
    attempt int GENERATED ALWAYS AS ((summary ->> 'attempt')::int) STORED NOT NULL
);
CREATE INDEX checkpoints_by_task ON checkpoints (task_id);

CREATE TABLE checkpoint_files (
    checkpoint_id text COLLATE "C" NOT NULL REFERENCES checkpoints ON DELETE CASCADE,
    team text NOT NULL,
    place text NOT NULL,
    path text COLLATE "C" NOT NULL,
    digest text COLLATE "C" NOT NULL,
    size bigint NOT NULL
);
CREATE INDEX checkpoint_files_by_checkpoint ON checkpoint_files (checkpoint_id);
CREATE INDEX checkpoint_files_by_digest ON checkpoint_files (digest);

-- A reason to keep a file, which need not have arrived yet. `holder` is the id of an attempt that is saving a
-- checkpoint, or 'lasting': the registry is not told when an artifact or a code snapshot falls out of use.
CREATE TABLE holds (
    team text NOT NULL,
    digest text COLLATE "C" NOT NULL,
    place text NOT NULL,
    holder text COLLATE "C" NOT NULL,
    held_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (team, digest, place, holder)
);
CREATE INDEX holds_of_attempts ON holds (holder) WHERE holder <> 'lasting';
INSERT INTO holds (team, digest, place, holder) SELECT team, digest, place, 'lasting' FROM files;

-- Files that may have no use left. Rows are only added and removed, so that adding one waits for no lock.
CREATE TABLE loose_files (
    position bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    team text NOT NULL,
    digest text COLLATE "C" NOT NULL,
    place text NOT NULL
);
