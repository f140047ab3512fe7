"""Kubernetes objects, reduced to the fields that bear on scheduling and on how controllers make pods.

What is not declared here is never decoded, so a secret in `env`, a command or an annotation cannot reach a record.
Objects are never changed once made, which lets threads and copies of the cluster share them.
"""
