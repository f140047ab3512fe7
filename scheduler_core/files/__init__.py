"""Reading what people have: dumps of a cluster, and manifests that were never applied.

Bytes become documents (`documents`), documents become entries (`entries`), and entries become objects (`dump`).
Nothing is admitted here: what an API server would make of a manifest is the business of `simulation`.
"""
