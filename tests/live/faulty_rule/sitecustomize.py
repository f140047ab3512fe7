"""With this folder on its PYTHONPATH, a process has a rule that raises for pods with the label `faulty`."""

from scheduler_core.plugins.node_resources_fit import NodeResourcesFit

sound_reject = NodeResourcesFit.filter


def faulty_reject(plugin, pod, cluster):
    if "faulty" in pod.labels:
        raise ZeroDivisionError("a bug in a rule")
    return sound_reject(plugin, pod, cluster)


NodeResourcesFit.filter = faulty_reject
