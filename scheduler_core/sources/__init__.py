"""Where a cluster comes from: a real API server, or the in-memory sandbox."""
