-- `summary` is a DatasetState.
CREATE TABLE datasets (
    position bigint GENERATED ALWAYS AS IDENTITY,
    summary jsonb NOT NULL,
    id text COLLATE "C" GENERATED ALWAYS AS (summary ->> 'id') STORED PRIMARY KEY,
    team text GENERATED ALWAYS AS (summary ->> 'team') STORED NOT NULL,
    name text GENERATED ALWAYS AS (summary ->> 'name') STORED NOT NULL,
    version int GENERATED ALWAYS AS ((summary ->> 'version')::int) STORED NOT NULL,
    UNIQUE (team, name, version)
);

-- Which tasks took which datasets. A row outlives both, so that a model's lineage stays whole.
CREATE TABLE dataset_uses (
    team text NOT NULL,
    task_id text COLLATE "C" NOT NULL,
    dataset_id text COLLATE "C" NOT NULL,
    name text NOT NULL,
    version int NOT NULL,
    digest text COLLATE "C" NOT NULL,
    used_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (team, task_id, dataset_id)
);
