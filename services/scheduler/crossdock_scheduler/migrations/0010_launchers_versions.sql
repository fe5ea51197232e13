ALTER TABLE launchers ADD version text;
