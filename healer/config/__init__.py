"""Reading the files that an admin writes: settings and policies."""
