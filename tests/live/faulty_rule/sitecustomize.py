"""With this folder on its PYTHONPATH, a process has a rule that raises for pods with the label `faulty`."""

from scheduler_core.plugins.node_resources_fit import NodeResourcesFit

sound_filter = NodeResourcesFit.filter


def faulty_filter(plugin, pod, cluster, infos):
    if "faulty" in pod.labels:
        raise ZeroDivisionError("a bug in a rule")
    return sound_filter(plugin, pod, cluster, infos)


NodeResourcesFit.filter = faulty_filter
