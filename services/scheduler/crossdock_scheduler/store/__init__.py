"""The scheduler's SQL, by noun. Lock a task before its attempts."""
