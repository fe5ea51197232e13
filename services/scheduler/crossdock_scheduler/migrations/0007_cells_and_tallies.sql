-- What lets a list, a count or the names in use be had without reading every task. The leader fills `cells`,
-- `tallies` and `name_sets` from tasks that have come to rest. Until it has, a task has rows in `changed_tasks`,
-- and readers look at the task itself. So answers are exact at every moment.

-- A row for each change, only ever added, so that a change waits for nothing. A task's first row says how it
-- stands in `tallies`, which is nowhere if `project_id` is null.
CREATE TABLE changed_tasks (
    number bigint GENERATED ALWAYS AS IDENTITY,
    team text NOT NULL,
    task bigint NOT NULL, -- its `position`, here and in `cells`
    project_id text COLLATE "C",
    status text,
    param_names bigint,
    metric_names bigint
);
CREATE INDEX changed_tasks_by_task ON changed_tasks (team, task);
INSERT INTO changed_tasks (team, task) SELECT team, position FROM tasks ORDER BY position;

CREATE FUNCTION note_changed_task() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    IF TG_OP = 'INSERT' OR OLD.deleted_at IS NOT NULL THEN
        INSERT INTO changed_tasks (team, task) VALUES (NEW.team, NEW.position);
    ELSE
        INSERT INTO changed_tasks (team, task, project_id, status, param_names, metric_names)
        VALUES (OLD.team, OLD.position, OLD.project_id, OLD.status, OLD.param_names, OLD.metric_names);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER task_made AFTER INSERT ON tasks FOR EACH ROW EXECUTE FUNCTION note_changed_task();
-- A running task is never at rest, so it still has the row from its start.
CREATE TRIGGER task_changed AFTER UPDATE ON tasks FOR EACH ROW
WHEN (OLD.status <> 'running') EXECUTE FUNCTION note_changed_task();

-- A task's value in one column, as a sort orders it.
CREATE TABLE cells (
    heading bigint NOT NULL, -- a hash of the team and the column
    task bigint NOT NULL,
    rank int NOT NULL,
    number numeric NOT NULL,
    word text COLLATE "C" NOT NULL
) WITH (autovacuum_vacuum_insert_scale_factor = 0.02, autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX cells_in_order ON cells (heading, rank, number, word, task);
CREATE INDEX cells_by_task ON cells (task);

-- How many tasks are alike in these respects. A hash of names is 0 where there are none.
CREATE TABLE tallies (
    team text NOT NULL,
    project_id text COLLATE "C" NOT NULL,
    status text NOT NULL,
    param_names bigint NOT NULL,
    metric_names bigint NOT NULL,
    tasks bigint NOT NULL,
    active_at timestamptz,
    PRIMARY KEY (team, project_id, status, param_names, metric_names)
);
CREATE INDEX tallies_emptied ON tallies (team) WHERE tasks = 0;

CREATE TABLE name_sets (
    team text NOT NULL,
    hash bigint NOT NULL,
    names text[] NOT NULL,
    PRIMARY KEY (team, hash)
);

-- What `tallies` lacks: each changed task taken off where it stood, and added where it stands.
CREATE VIEW tally_changes AS
SELECT team, task, project_id, status, coalesce(param_names, 0) AS param_names,
       coalesce(metric_names, 0) AS metric_names, -1 AS tasks, NULL::timestamptz AS active_at
FROM (SELECT DISTINCT ON (team, task) * FROM changed_tasks ORDER BY team, task, number) AS earliest
WHERE project_id IS NOT NULL
UNION ALL
SELECT team, task, project_id, status, coalesce(param_names, 0), coalesce(metric_names, 0), 1, updated_at
FROM (SELECT DISTINCT team, task FROM changed_tasks) AS changed, LATERAL (
    SELECT project_id, status, param_names, metric_names, updated_at FROM tasks
    WHERE team = changed.team AND position = changed.task AND deleted_at IS NULL OFFSET 0
) AS present;

CREATE VIEW present_tallies AS
SELECT team, NULL::bigint AS task, project_id, status, param_names, metric_names, tasks, active_at FROM tallies
UNION ALL
SELECT * FROM tally_changes;
