"""A KubeSchedulerConfiguration, checked and turned into profiles of plugins."""
