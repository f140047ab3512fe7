"""The scheduling cycle: filtering and scoring the nodes for a pod, and preemption when none fits."""
