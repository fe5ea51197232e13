-- A stint is an attempt's time on its nodes. Ended ones are summed into the two `booked_` tables, so that a report
-- need not read every attempt. They wait here first: ending an attempt must not lock a row that others share.
CREATE TABLE unbooked_stints (
    position bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- -1 takes back a stint whose attempt has changed since.
    sign int NOT NULL,
    team text NOT NULL,
    "user" text NOT NULL,
    project text NOT NULL,
    cluster text NOT NULL,
    queue text,
    gpu_type text,
    gpu float8 NOT NULL,
    cpu float8 NOT NULL,
    node_at timestamptz NOT NULL,
    ended_at timestamptz NOT NULL
);

CREATE FUNCTION note_stint() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    INSERT INTO unbooked_stints (sign, team, "user", project, cluster, queue, gpu_type, gpu, cpu, node_at, ended_at)
    SELECT * FROM (VALUES
        (-1, OLD.team, OLD."user", OLD.project, OLD.cluster, OLD.queue, OLD.gpu_type, OLD.gpu, OLD.cpu,
            OLD.node_at, OLD.ended_at),
        (1, NEW.team, NEW."user", NEW.project, NEW.cluster, NEW.queue, NEW.gpu_type, NEW.gpu, NEW.cpu,
            NEW.node_at, NEW.ended_at)
    ) AS stint (sign, team, "user", project, cluster, queue, gpu_type, gpu, cpu, node_at, ended_at)
    WHERE cluster IS NOT NULL AND node_at < ended_at;
    RETURN NULL;
END $$;
CREATE TRIGGER stint_added AFTER INSERT ON attempts FOR EACH ROW
WHEN (NEW.ended_at IS NOT NULL) EXECUTE FUNCTION note_stint();
CREATE TRIGGER stint_changed AFTER UPDATE ON attempts FOR EACH ROW
WHEN (
    coalesce(OLD.ended_at, NEW.ended_at) IS NOT NULL
    AND (OLD.node_at, OLD.ended_at, OLD.team, OLD."user", OLD.project, OLD.cluster, OLD.queue, OLD.gpu_type,
        OLD.gpu, OLD.cpu)
    IS DISTINCT FROM (NEW.node_at, NEW.ended_at, NEW.team, NEW."user", NEW.project, NEW.cluster, NEW.queue,
        NEW.gpu_type, NEW.gpu, NEW.cpu)
) EXECUTE FUNCTION note_stint();

INSERT INTO unbooked_stints (sign, team, "user", project, cluster, queue, gpu_type, gpu, cpu, node_at, ended_at)
SELECT 1, team, "user", project, cluster, queue, gpu_type, gpu, cpu, node_at, ended_at
FROM attempts WHERE cluster IS NOT NULL AND node_at < ended_at;

-- All that the booked sums lack.
CREATE VIEW open_stints AS
SELECT sign, team, "user", project, cluster, queue, gpu_type, gpu, cpu, node_at, ended_at FROM unbooked_stints
UNION ALL
SELECT 1, team, "user", project, cluster, queue, gpu_type, gpu, cpu, node_at, ended_at FROM attempts
WHERE released_at IS NULL AND ended_at IS NULL AND cluster IS NOT NULL AND node_at IS NOT NULL;

-- Days are in UTC. A missing queue or type of GPU is ''.
CREATE TABLE booked_days (
    day date,
    team text,
    "user" text,
    project text,
    cluster text,
    queue text,
    gpu_type text,
    seconds numeric NOT NULL,
    gpu_seconds numeric NOT NULL,
    cpu_seconds numeric NOT NULL,
    PRIMARY KEY (day, team, "user", project, cluster, queue, gpu_type)
);

-- How use changed in the `step` seconds from `began`, which counts seconds since 1970. A stint raises it where it
-- begins and lowers it where it ends, so it touches two rows of each step however long it is.
CREATE TABLE booked_changes (
    step int,
    began bigint,
    cluster text,
    team text,
    gpu numeric NOT NULL,
    cpu numeric NOT NULL,
    -- Each change times the seconds from `began` to it.
    gpu_moment numeric NOT NULL,
    cpu_moment numeric NOT NULL,
    PRIMARY KEY (step, began, cluster, team)
);
