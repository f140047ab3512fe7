"""Fixes, what-if and policy preview on the live cache: how they are asked for, and the tasks that answer."""
