-- The pipeline or sweep that a task waits for. Until that has ended, admission passes the task over.
ALTER TABLE tasks ADD paused_for text;
CREATE OR REPLACE VIEW visible_tasks AS SELECT * FROM tasks WHERE deleted_at IS NULL;
CREATE TRIGGER resumed AFTER UPDATE OF paused_for ON tasks FOR EACH ROW
WHEN (NEW.status = 'queued' AND OLD.paused_for IS NOT NULL) EXECUTE FUNCTION note_backlog_change();

ALTER TABLE attempts ADD paused boolean NOT NULL DEFAULT false;
