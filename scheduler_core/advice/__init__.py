"""Fixes, what-if and policy preview: the engine, run on a copy of the cluster."""
