"""What each pool of nodes has, uses and wastes, and which nodes the cluster could do without."""
