"""What someone who is limited to namespaces may read."""
