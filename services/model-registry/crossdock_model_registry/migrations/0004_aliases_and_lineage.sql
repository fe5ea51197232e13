ALTER TABLE models
    -- An Origin, if a task made it.
    ADD origin jsonb,
    -- How often an endpoint has been about to take it: see deleting.py. Any older model may be in use.
    ADD claims bigint NOT NULL DEFAULT 1,
    ADD base_id text COLLATE "C" GENERATED ALWAYS AS (summary -> 'adapter' ->> 'base_id') STORED REFERENCES models;
ALTER TABLE models ALTER claims SET DEFAULT 0;
CREATE INDEX models_by_base ON models (base_id) WHERE base_id IS NOT NULL;
CREATE INDEX models_by_digest ON models ((summary ->> 'digest'));
CREATE INDEX models_by_source ON models (lower(summary -> 'source' ->> 'uri'));

-- What lineage needs of a model that is gone. Its id is never used again.
CREATE TABLE deleted_models (
    id text COLLATE "C" PRIMARY KEY,
    team text NOT NULL,
    name text NOT NULL,
    version int NOT NULL,
    summary jsonb NOT NULL,
    origin jsonb,
    deleted_by text NOT NULL,
    deleted_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (team, name, version)
);

-- `move` is an AliasMove. Rows are only added.
CREATE TABLE alias_moves (
    position bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    move jsonb NOT NULL,
    id text COLLATE "C" GENERATED ALWAYS AS (move ->> 'id') STORED NOT NULL,
    team text GENERATED ALWAYS AS (move ->> 'team') STORED NOT NULL,
    name text GENERATED ALWAYS AS (move ->> 'name') STORED NOT NULL,
    alias text GENERATED ALWAYS AS (move ->> 'alias') STORED NOT NULL,
    revision int GENERATED ALWAYS AS ((move ->> 'revision')::int) STORED NOT NULL,
    UNIQUE (team, id),
    UNIQUE (team, name, alias, revision)
);

CREATE TABLE aliases (
    -- Orders the list, and stays when the alias moves, so that paging misses none.
    position bigint GENERATED ALWAYS AS IDENTITY,
    team text NOT NULL,
    name text NOT NULL,
    alias text NOT NULL,
    model_id text COLLATE "C" NOT NULL REFERENCES models,
    last_move bigint NOT NULL REFERENCES alias_moves,
    PRIMARY KEY (team, name, alias)
);
CREATE INDEX aliases_by_model ON aliases (model_id);
