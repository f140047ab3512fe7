"""The scheduler: its objects, rules, loop, sources and records."""
