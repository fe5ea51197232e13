-- A run's words, as console_search.py says. A search passes over a run that lacks one of its own. Null tells nothing.
ALTER TABLE console ADD vocabulary bytea;
