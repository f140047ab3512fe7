"""Writing the status of pods that wait."""
