"""A cluster in memory, for the demo and for opening a dump. The engine cannot tell it from a real one."""
