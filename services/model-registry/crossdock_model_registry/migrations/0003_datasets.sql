CREATE TABLE dataset_names (
    team text NOT NULL,
    name text NOT NULL,
    last_version int NOT NULL,
    PRIMARY KEY (team, name)
);

-- `summary` is a DatasetState.
CREATE TABLE datasets (
    position bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    summary jsonb NOT NULL,
    id text COLLATE "C" GENERATED ALWAYS AS (summary ->> 'id') STORED PRIMARY KEY,
    team text GENERATED ALWAYS AS (summary ->> 'team') STORED NOT NULL,
    name text GENERATED ALWAYS AS (summary ->> 'name') STORED NOT NULL,
    version int GENERATED ALWAYS AS ((summary ->> 'version')::int) STORED NOT NULL,
    UNIQUE (team, name, version)
);
CREATE INDEX datasets_newest_first ON datasets (team, position);

-- `dataset` is a position in `datasets`, with no foreign key, which would be checked for each of 100,000 rows.
-- `number` counts a dataset's files from 0, in order of path.
CREATE TABLE dataset_files (
    dataset bigint NOT NULL,
    number int NOT NULL,
    path text COLLATE "C" NOT NULL,
    digest text COLLATE "C" NOT NULL,
    size bigint NOT NULL,
    PRIMARY KEY (dataset, number)
);
CREATE INDEX dataset_files_by_digest ON dataset_files (digest);

-- Which tasks took which datasets. A row outlives both, so that a model's lineage stays whole.
CREATE TABLE dataset_uses (
    team text NOT NULL,
    task_id text COLLATE "C" NOT NULL,
    dataset_id text COLLATE "C" NOT NULL,
    name text NOT NULL,
    version int NOT NULL,
    digest text COLLATE "C" NOT NULL,
    used_at timestamptz NOT NULL DEFAULT now(),
    -- The task asked for the name's newest version.
    as_newest boolean NOT NULL DEFAULT false,
    position bigint GENERATED ALWAYS AS IDENTITY,
    PRIMARY KEY (team, task_id, dataset_id)
);
CREATE INDEX dataset_uses_by_dataset ON dataset_uses (dataset_id, position);
