"""Kubernetes objects, reduced to the fields that bear on scheduling.

What is not declared here is never decoded, so secrets in `env`, commands and annotations cannot reach a record.
Objects are never changed once made, which lets threads and copies of the cluster share them.
"""
