"""Chooses the racks, zones or other domains in which to try a gang, the best first."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scheduler_core.cluster.arrays import Column, Mask
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.engine.scheduling.gangs.demand import Among, Demand, LikeMembers, fitted
from scheduler_core.framework.gangs import Topology

MOST_PREFERRED_TRIED = 8  # A preference is not worth a trial in every domain.
MOST_SHOWN = 5


class DomainRoom(NamedTuple):
    label: str
    value: str
    required: bool
    room_for: int  # Of the waiting members that ask for this topology, by their resources alone.
    members: int


def choices(demand: Demand, cluster: Cluster, emptied: Mask | None = None) -> Iterator[Among]:
    """There is always at least one, so that a gang which fits nowhere is still judged where it comes nearest."""
    topologies = dict.fromkeys(topology for group in demand.groups for topology in group.topologies)
    outermost_first = sorted(topologies, key=lambda topology: (not topology.whole_gang, not topology.required))

    def within(among: Among, left: list[Topology]) -> Iterator[Among]:
        if not left:
            yield among
            return
        groups = [group for group in demand.groups if left[0] in group.topologies]
        before = {group: fitted(among.get(group, cluster.nodes.present), cluster) for group in groups}
        slots = {group: group.slots(cluster, _fitted(emptied, cluster)) * before[group] for group in groups}
        domains = _Domains(left[0].label, slots, demand, cluster)
        if emptied is not None:
            domains.prefer_free_room([group.slots(cluster) * before[group] for group in groups])
        for nodes in domains.required() if left[0].required else domains.preferred():
            yield from within(among | {group: before[group] & nodes for group in groups}, left[1:])

    return within({}, outermost_first)


def nearest_domains(demand: Demand, cluster: Cluster) -> list[DomainRoom]:
    """For each topology that the gang asks for, the domains that have room for the most of its members."""
    found = []
    for topology in dict.fromkeys(topology for group in demand.groups for topology in group.topologies):
        slots = {group: group.slots(cluster) for group in demand.groups if topology in group.topologies}
        members = sum(len(group.pods) for group in slots)
        for row, held in _Domains(topology.label, slots, demand, cluster).roomiest(MOST_SHOWN):
            value = cluster.nodes[row].labels[topology.label]
            found.append(DomainRoom(topology.label, value, topology.required, held, members))
    return found


def _fitted(mask: Mask | None, cluster: Cluster) -> Mask | None:
    return None if mask is None else fitted(mask, cluster)


class _Domains:
    """The values of one node label. The arrays have an item for each, and item 0 stands for nodes without the label."""

    def __init__(self, label: str, slots: dict[LikeMembers, Column], demand: Demand, cluster: Cluster) -> None:
        column = self._column = cluster.nodes.label(label)
        self._codes = column.codes.copy()
        self._room = np.array([column.sum_by_value(each) for each in slots.values()])  # For each group and domain.
        self._room[:, 0] = 0
        self._free_room = self._room  # Without the room that pods would have to leave.
        self._wanted = np.array([[len(group.pods)] for group in slots])
        others = len(demand.pods) - int(self._wanted.sum())
        self._needed = max(demand.gang.missing - others, 1)
        placements = (cluster.placed.by_uid[uid] for uid in demand.gang.members.placed)
        self._in_use = sorted({int(self._codes[placement.row]) for placement in placements} - {0})

    def prefer_free_room(self, slots: list[Column]) -> None:
        """Of domains that could hold as many members, those go first in which the fewest need other pods to leave."""
        self._free_room = np.array([self._column.sum_by_value(each) for each in slots])

    def required(self) -> Iterator[Mask]:
        """First the tightest domains that hold all members, and then the roomiest that hold the minimum."""
        held = self._held(self._wanted)
        ranked = self._ranked(self._wanted)
        for code in [code for code in ranked if held[code] >= self._needed] or ranked[:1] or [-1]:
            yield self._codes == code

    def preferred(self) -> Iterator[Mask]:
        if not self._in_use:
            held = self._held(self._wanted)
            for code in self._ranked(self._wanted)[:MOST_PREFERRED_TRIED]:
                if held[code] == self._wanted.sum():
                    yield self._codes == code
        if fewest := self._fewest():
            yield np.isin(self._codes, fewest)
        yield np.ones(len(self._codes), bool)

    def roomiest(self, count: int) -> list[tuple[int, int]]:
        """The row of one node of each domain, and how many members the domain holds."""
        held = self._held(self._wanted)
        return [(int((self._codes == code).argmax()), int(held[code])) for code in self._ranked(self._wanted)[:count]]

    def _fewest(self) -> list[int]:
        """Beside the domains in use, the roomiest until the rest of the members fit in one, and then the tightest."""
        chosen = list(self._in_use)
        wanted = np.maximum(self._wanted - self._room[:, chosen].sum(axis=1, keepdims=True), 0)
        while wanted.any():
            held = self._held(wanted)
            held[chosen] = 0
            if not held.any():
                return []
            best = int(np.lexsort((self._spare(wanted), -held))[0])
            chosen.append(best)
            wanted = np.maximum(wanted - self._room[:, [best]], 0)
        return chosen

    def _held(self, wanted: Column) -> Column:
        held: Column = np.minimum(self._room, wanted).sum(axis=0)
        return held

    def _spare(self, wanted: Column) -> Column:
        spare: Column = (self._room - wanted).min(axis=0)
        return spare

    def _ranked(self, wanted: Column) -> list[int]:
        exists = np.bincount(self._codes, minlength=self._room.shape[1]) > 0
        held_as_it_is = np.minimum(self._free_room, wanted).sum(axis=0)
        order = np.lexsort((self._spare(wanted), -held_as_it_is, -self._held(wanted))).tolist()
        return [code for code in order if code and exists[code]]
