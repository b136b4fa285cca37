"""Where the logs live: one protocol, on Redis, Postgres or SQLite."""
