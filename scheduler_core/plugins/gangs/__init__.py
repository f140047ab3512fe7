"""GangScheduling: the ways to join a gang, the three PodGroup APIs, and an index of each gang's members."""
