ALTER TABLE projects ADD COLUMN delete_after_idle_days BIGINT;
