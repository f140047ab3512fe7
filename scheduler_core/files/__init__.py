"""Reading what people have: dumps of a cluster, and manifests that were never applied.

Bytes become documents (`documents`), documents become entries (`entries`), and entries become the objects that an API
server would have stored (`dump`).
"""
