"""Dynamic resource allocation. `dynamic_resources.py` is the plugin, and docs/devices.md lists the other files."""
