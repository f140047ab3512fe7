"""The controllers of kube-controller-manager, as far as they decide which pods exist."""
