-- What the client last uploaded to each path of the file host. The bytes are in Crossdock's store.
CREATE TABLE paths (
    team text NOT NULL,
    path text NOT NULL,
    content jsonb NOT NULL,
    PRIMARY KEY (team, path)
);

-- The client's models, which exist before their files do and may get others. Each set of files is one of Crossdock's.
CREATE TABLE models (
    team text NOT NULL,
    id text NOT NULL,
    revision integer NOT NULL,
    stated jsonb NOT NULL,
    versions text[] NOT NULL,  -- The ids of Crossdock's models, oldest first.
    PRIMARY KEY (team, id)
);
CREATE INDEX ON models USING gin (versions);
CREATE INDEX ON models USING hash ((stated ->> 'uri'));
CREATE INDEX ON models ((stated ->> 'task_id')) WHERE versions = '{}';

-- The names under which the client has linked models to tasks.
CREATE TABLE model_links (
    team text NOT NULL,
    task_id text NOT NULL,
    kind text NOT NULL CHECK (kind IN ('input', 'output')),
    name text NOT NULL,
    model_id text NOT NULL,
    position bigint GENERATED ALWAYS AS IDENTITY,
    PRIMARY KEY (task_id, kind, name)
);
CREATE INDEX ON model_links (model_id);
