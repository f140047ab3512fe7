"""VolumeBinding's score: how much of the storage that a node offers the pod's new volumes would use."""

from collections import defaultdict

import numpy as np

from scheduler_core.cluster.arrays import Column, Rows
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.plugins.volumes.matching import Supply, pools_with_room


def capacity_scores(supplies: list[Supply], curve: Column, cluster: Cluster, rows: Rows) -> Column:
    """The mean over StorageClasses. On a node where any claim gets an existing volume, only such claims count."""
    has_existing = np.logical_or.reduce([supply.picks[rows] >= 0 for supply in supplies])
    by_class = defaultdict(list)
    for supply in supplies:
        by_class[supply.claim.class_name].append(supply)
    total, classes = np.zeros((2, len(rows)), np.int64)
    for alike in by_class.values():
        # As floats, since a hundred times a size can be too large for 64 bits.
        requested, capacity = np.zeros((2, len(rows)))
        for supply in alike:
            picks, pool = supply.picks[rows], _pool_capacity(supply, cluster)[rows]
            existing, provisioned = picks >= 0, ~has_existing & (pool >= 0)
            requested += (existing | provisioned) * float(supply.claim.size)
            capacity += np.array([*(volume.size for volume in supply.volumes), 0], float)[picks]
            capacity = np.where(provisioned, pool, capacity)  # Volumes of one class share the pool.
        percent = np.minimum(requested * 100 // np.maximum(capacity, 1), 100).astype(np.intp)
        total += curve[percent] * (requested > 0)
        classes += requested > 0
    mean: Column = (2 * total + classes) // (2 * np.maximum(classes, 1))  # Rounded to the nearest whole number.
    return mean


def _pool_capacity(supply: Supply, cluster: Cluster) -> Column:
    """-1 where the driver reports none. Of several pools kube-scheduler takes any, and Berth the largest."""
    capacity = np.full(len(cluster.nodes), -1, np.int64)
    for pool, nodes in pools_with_room(supply.claim, cluster) or ():
        np.maximum(capacity, pool.free_bytes(), out=capacity, where=nodes)
    return capacity
