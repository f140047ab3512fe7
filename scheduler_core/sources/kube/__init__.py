"""A real cluster, through its API server. Only `target` and `permissions` are cheap to import."""
