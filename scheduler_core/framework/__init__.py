"""What the engine and the plugins know of each other: the hooks, and what each hook returns."""
