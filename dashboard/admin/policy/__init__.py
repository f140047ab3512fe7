"""Editing, comparing and activating policy revisions."""
