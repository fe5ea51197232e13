-- The relay's whole turn in one round trip: notes that all up to `sent` is published, numbers what has been committed
-- since, and returns what is to be published next.
CREATE FUNCTION next_to_publish(sent bigint, delay float8, most int) RETURNS SETOF outbox
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    state outbox_state;
    added int;
BEGIN
    SELECT * INTO state FROM outbox_state FOR UPDATE;
    sent := greatest(state.published, sent);
    UPDATE outbox SET sequence = state.numbered + place FROM (
        SELECT id, row_number() OVER (ORDER BY id) AS place FROM outbox
        WHERE sequence IS NULL AND created_at <= clock_timestamp() - make_interval(secs => delay)
        ORDER BY id LIMIT most
    ) AS fresh WHERE outbox.id = fresh.id;
    GET DIAGNOSTICS added = ROW_COUNT;
    IF added > 0 OR sent > state.published THEN
        UPDATE outbox_state SET numbered = numbered + added, published = sent;
    END IF;
    RETURN QUERY SELECT * FROM outbox WHERE sequence > sent ORDER BY sequence LIMIT most;
END $$;
