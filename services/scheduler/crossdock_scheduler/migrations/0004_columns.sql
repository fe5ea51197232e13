-- Parameters and metrics by their full names, so that a sorted list unpacks neither `spec` nor `metrics`.
-- The functions call only built-in ones, since a restore from a dump runs them with no search path.

-- {"Args/lr": "0.001"}
CREATE FUNCTION parameters_by_name(spec jsonb) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (
        SELECT jsonb_object_agg(section.key || '/' || entry.key, coalesce(entry.value ->> 'value', 'None'))
        FROM jsonb_each(spec -> 'parameters') AS section, jsonb_each(section.value) AS entry
    );
END $$;

-- {"loss/train": [last, min, max]}. A single value hides a series of the same name.
CREATE FUNCTION metrics_by_name(metrics jsonb) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (
        SELECT jsonb_object_agg(name, figures) FROM (
            SELECT title.key || '/' || series.key,
                jsonb_build_array(series.value -> 'last', series.value -> 'min', series.value -> 'max')
            FROM jsonb_each(metrics -> 'series') AS title, jsonb_each(title.value) AS series
            UNION ALL
            SELECT key, jsonb_build_array(value, value, value) FROM jsonb_each(metrics -> 'values')
        ) AS named (name, figures)
    );
END $$;

-- Most tasks of a project have the same names. To list those in use, one task of each hash is read.
CREATE FUNCTION hash_of_names(named jsonb) RETURNS bigint LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    RETURN hashtextextended(ARRAY(SELECT jsonb_object_keys(named))::text, 0);
END $$;

ALTER TABLE tasks
    ADD param_values jsonb GENERATED ALWAYS AS (parameters_by_name(spec)) STORED,
    ADD param_names bigint GENERATED ALWAYS AS (hash_of_names(parameters_by_name(spec))) STORED,
    ADD metric_values jsonb GENERATED ALWAYS AS (metrics_by_name(metrics)) STORED,
    ADD metric_names bigint GENERATED ALWAYS AS (hash_of_names(metrics_by_name(metrics))) STORED;
