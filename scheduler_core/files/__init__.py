"""Reading what people have: dumps of a cluster, and manifests that were never applied.

Paths become bytes (`inputs`), and bytes become JSON documents (`documents`). The objects in those (`entries`) are
sorted by kind (`contents`) and decoded (`dump`).
"""
