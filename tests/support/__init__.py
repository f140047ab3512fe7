"""Real servers for tests, all on loopback."""
