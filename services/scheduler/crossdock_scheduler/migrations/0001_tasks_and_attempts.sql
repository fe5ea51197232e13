CREATE TABLE installation (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    id text NOT NULL
);
INSERT INTO installation (id) VALUES (left(gen_random_uuid()::text, 8));

-- `document` is JSON kept as text, since jsonb would lose the order of a template's keys.
CREATE TABLE setups (
    revision int PRIMARY KEY,
    file text NOT NULL,
    document text NOT NULL,
    applied_by text NOT NULL,
    applied_at timestamptz NOT NULL DEFAULT now()
);
INSERT INTO setups VALUES (0, '', '{}', '');

CREATE TABLE launchers (
    cluster text PRIMARY KEY,
    seen_at timestamptz NOT NULL,
    problem text,
    most_nodes int NOT NULL
);

CREATE TABLE projects (
    id text COLLATE "C" PRIMARY KEY,
    position bigint GENERATED ALWAYS AS IDENTITY,
    team text NOT NULL,
    name text NOT NULL,
    description text NOT NULL DEFAULT '',
    system_tags jsonb NOT NULL DEFAULT '[]',
    output_uri text,
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (team, name)
);

-- `spec` is a TaskSpec. What is searched or published is copied out of it, so that a change of status
-- never reads or rewrites it.
CREATE TABLE tasks (
    id text COLLATE "C" PRIMARY KEY,
    position bigint GENERATED ALWAYS AS IDENTITY,
    version int NOT NULL DEFAULT 1,
    team text NOT NULL,
    "user" text NOT NULL,
    project_id text COLLATE "C" NOT NULL REFERENCES projects,
    spec jsonb NOT NULL,
    name text GENERATED ALWAYS AS (spec ->> 'name') STORED,
    project text GENERATED ALWAYS AS (spec ->> 'project') STORED,
    type text GENERATED ALWAYS AS (spec ->> 'type') STORED,
    parent text GENERATED ALWAYS AS (spec ->> 'parent') STORED,
    tags jsonb GENERATED ALWAYS AS (spec -> 'tags') STORED,
    system_tags jsonb GENERATED ALWAYS AS (spec -> 'system_tags') STORED,
    priority int GENERATED ALWAYS AS ((spec ->> 'priority')::int) STORED,
    status text NOT NULL DEFAULT 'draft'
        CHECK (status IN ('draft', 'queued', 'pending', 'running', 'completed', 'failed', 'aborted')),
    reason text,
    stage text,
    failure jsonb,
    warnings jsonb NOT NULL DEFAULT '[]',
    queue text,
    cluster text,
    -- What admission knows of it, as JSON, from when it was enqueued.
    ask text,
    metrics jsonb NOT NULL DEFAULT '{}',
    models jsonb NOT NULL DEFAULT '{}',
    artifacts jsonb NOT NULL DEFAULT '{}',
    runtime jsonb NOT NULL DEFAULT '{}',
    traceparent text,
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now(),
    enqueued_at timestamptz,
    started_at timestamptz,
    ended_at timestamptz,
    -- A deleted task keeps an emptied row: its attempts still count as use, and its id is not given again.
    deleted_at timestamptz,
    CHECK ((status = 'failed') = (failure IS NOT NULL))
);
CREATE INDEX tasks_by_team ON tasks (team, position);
CREATE INDEX tasks_by_project ON tasks (project_id, position);
CREATE INDEX tasks_unfinished ON tasks (team, queue) WHERE status IN ('queued', 'pending', 'running');
CREATE VIEW visible_tasks AS SELECT * FROM tasks WHERE deleted_at IS NULL;

-- The leading scheduler keeps the queued tasks in memory, and takes from here which of them came or went.
CREATE TABLE backlog_changes (task_id text COLLATE "C" NOT NULL);
CREATE FUNCTION note_backlog_change() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    INSERT INTO backlog_changes VALUES (NEW.id);
    RETURN NULL;
END $$;
CREATE TRIGGER backlog_changed AFTER UPDATE OF status ON tasks FOR EACH ROW
WHEN (OLD.status <> NEW.status AND 'queued' IN (OLD.status, NEW.status)) EXECUTE FUNCTION note_backlog_change();

-- Whoever hands out room holds this row's lock. `passes` tells a scheduler that another has taken changes.
CREATE TABLE admission (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    passes bigint NOT NULL DEFAULT 0,
    promises jsonb NOT NULL DEFAULT '[]'
);
INSERT INTO admission DEFAULT VALUES;

CREATE TABLE attempts (
    id text COLLATE "C" PRIMARY KEY,
    task_id text COLLATE "C" NOT NULL REFERENCES tasks,
    number int NOT NULL,
    -- The task's, when the attempt was made: use stays where it was booked.
    team text NOT NULL,
    "user" text NOT NULL,
    project text NOT NULL,
    queue text,
    cluster text,
    resources jsonb NOT NULL,
    nodes int NOT NULL DEFAULT 1,
    gpu_type text,
    -- A node's GPUs, rounded up to what its cluster can hand out.
    gpu_share float8,
    -- On all its nodes together.
    gpu float8 GENERATED ALWAYS AS (coalesce(gpu_share, (resources ->> 'gpu')::float8, 0) * nodes) STORED,
    cpu float8 GENERATED ALWAYS AS (coalesce((resources ->> 'cpu')::float8, 0) * nodes) STORED,
    memory float8 GENERATED ALWAYS AS (coalesce((resources ->> 'memory')::float8, 0) * nodes) STORED,
    time_limit float8,
    -- These are fixed at placement, so that a later set-up does not change a placed attempt.
    placement text,
    ask text,
    priority int,
    target int,
    preemptible boolean,
    grace float8 NOT NULL DEFAULT 0,
    start_deadline float8 NOT NULL DEFAULT 0,
    fault_retries int NOT NULL DEFAULT 0,
    -- The waiting tasks whose room it fills, and to which it yields.
    passed text[] NOT NULL DEFAULT '{}',
    traceparent text NOT NULL,
    job text,
    job_state text,
    job_reason text,
    rendered text,
    claimant text,
    node text,
    outcome text,
    failure jsonb,
    -- The failure from a runner that the cluster interrupted, or whose command it may have killed.
    reported jsonb,
    abort_reason text,
    -- Set once Crossdock itself preempts or withdraws it.
    move_reason text,
    overdue boolean NOT NULL DEFAULT false,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    -- When its cluster gave it a node. Hours are counted from here to `ended_at`.
    node_at timestamptz,
    started_at timestamptz,
    heard_at timestamptz,
    checkpoint_step bigint,
    checkpointed_at timestamptz,
    stop_by timestamptz,
    ended_at timestamptz,
    released_at timestamptz,
    UNIQUE (task_id, number),
    CHECK ((outcome IS NULL) = (ended_at IS NULL)),
    CHECK (released_at IS NULL OR ended_at IS NOT NULL)
);
CREATE UNIQUE INDEX one_live_attempt_per_task ON attempts (task_id) WHERE ended_at IS NULL;
CREATE INDEX attempts_holding_room ON attempts (cluster) WHERE released_at IS NULL;
CREATE INDEX attempts_released ON attempts (released_at) WHERE released_at IS NOT NULL;

CREATE TABLE spans (
    trace_id text,
    span_id text,
    parent_id text,
    name text NOT NULL,
    service text NOT NULL,
    team text NOT NULL,
    started_at timestamptz NOT NULL,
    ended_at timestamptz,
    error text,
    attributes jsonb NOT NULL,
    -- Set on a task's stages, of which one at most is open.
    stage_of text,
    PRIMARY KEY (trace_id, span_id)
);
CREATE INDEX spans_by_parent ON spans (trace_id, parent_id);
CREATE UNIQUE INDEX one_open_stage_per_task ON spans (stage_of) WHERE ended_at IS NULL;
