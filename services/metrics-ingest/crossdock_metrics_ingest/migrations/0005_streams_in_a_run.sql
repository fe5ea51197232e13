-- Each of a run's streams, once, so that a reader of one passes over runs without it. Null tells nothing.
ALTER TABLE console ADD stream_names text[];
