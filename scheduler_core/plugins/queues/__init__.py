"""Shares a cluster between teams: a tree of queues with weights, guarantees and limits."""
