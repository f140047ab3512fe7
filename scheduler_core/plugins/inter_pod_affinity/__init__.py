"""Pod affinity and anti-affinity: the terms that pods carry, and the plugin that holds pods to them."""
