"""The state folder: the SQLite state, the audit log and the recordings."""
