-- A verified copy of a file. `place` names a store (see places.py) and `key` the bytes in it.
CREATE TABLE files (
    team text NOT NULL,
    digest text COLLATE "C" NOT NULL,
    place text NOT NULL,
    key text NOT NULL,
    size bigint NOT NULL,
    -- The bytes no longer match the digest. The next upload of the file replaces them.
    damaged boolean NOT NULL DEFAULT false,
    -- When a client last sent the file or was told that it need not: it may be about to refer to it.
    wanted_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (team, digest, place)
);

-- A file on its way in parts. The store itself knows which parts have arrived.
CREATE TABLE uploads (
    id text COLLATE "C" PRIMARY KEY,
    team text NOT NULL,
    digest text COLLATE "C" NOT NULL,
    place text NOT NULL,
    key text NOT NULL,
    size bigint NOT NULL,
    part_size bigint NOT NULL,
    handle text NOT NULL,
    -- It can no longer become a file. The row goes once its bytes have.
    abandoned boolean NOT NULL DEFAULT false,
    touched_at timestamptz NOT NULL DEFAULT now()
);
CREATE UNIQUE INDEX one_upload_of_a_file ON uploads (team, digest, place, size) WHERE NOT abandoned;

CREATE TABLE model_names (
    team text NOT NULL,
    name text NOT NULL,
    last_version int NOT NULL,
    PRIMARY KEY (team, name)
);

CREATE TABLE models (
    position bigint GENERATED ALWAYS AS IDENTITY,
    summary jsonb NOT NULL,
    details jsonb NOT NULL,
    id text COLLATE "C" GENERATED ALWAYS AS (summary ->> 'id') STORED PRIMARY KEY,
    team text GENERATED ALWAYS AS (summary ->> 'team') STORED NOT NULL,
    name text GENERATED ALWAYS AS (summary ->> 'name') STORED NOT NULL,
    version int GENERATED ALWAYS AS ((summary ->> 'version')::int) STORED NOT NULL,
    project text GENERATED ALWAYS AS (summary ->> 'project') STORED NOT NULL,
    task_id text COLLATE "C" GENERATED ALWAYS AS (summary ->> 'task_id') STORED,
    parent text COLLATE "C" GENERATED ALWAYS AS (summary ->> 'parent') STORED,
    UNIQUE (team, name, version)
);
CREATE INDEX models_newest_first ON models (team, position);
CREATE INDEX models_by_project ON models (team, project, position);
CREATE INDEX models_by_task ON models (task_id, position);
CREATE INDEX models_by_parent ON models (parent);
CREATE INDEX models_by_tag ON models USING gin ((summary -> 'tags'));

CREATE TABLE model_files (
    model_id text COLLATE "C" NOT NULL REFERENCES models ON DELETE CASCADE,
    path text COLLATE "C" NOT NULL,
    digest text COLLATE "C" NOT NULL,
    size bigint NOT NULL
);
CREATE INDEX model_files_by_model ON model_files (model_id);
CREATE INDEX model_files_by_digest ON model_files (digest);
