"""What a change to the cluster would lead to."""
