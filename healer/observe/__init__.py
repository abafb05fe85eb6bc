"""Pool, logs and saved files -> Snapshot."""
