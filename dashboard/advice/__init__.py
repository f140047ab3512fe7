"""Fixes, what-if and policy preview on the pages and in the API."""
