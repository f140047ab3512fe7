"""Turns what extenders have answered into plugins, which last for one attempt.

The cycle, preemption and gangs then obey an extender, and decisions store its verdicts, without knowing of extenders.
"""

import dataclasses
from collections.abc import Hashable, Iterator, Sequence
from functools import partial

import numpy as np

from scheduler_core.cluster.arrays import Column, Mask, Rows, grown
from scheduler_core.cluster.changes import ChangeKind
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.engine.ports import ExtenderVerdict
from scheduler_core.engine.scheduling.gangs.demand import fitted
from scheduler_core.framework.arguments import Settings
from scheduler_core.framework.hooks import Filter, Score, VictimReview
from scheduler_core.framework.preemption import CandidateReview, Eviction
from scheduler_core.framework.results import MAX_SCORE, Rejection, Scores
from scheduler_core.objects.pod import Pod
from scheduler_core.policy.extenders import Extender
from scheduler_core.policy.policy import Policy
from scheduler_core.policy.profile import Profile

MAX_EXTENDER_SCORE = 10
MOST_REASONS = 10  # For one pod. An extender may put a node's own numbers in each of thousands of messages.


class ExtenderPlugin(Filter, Score):
    """One extender's verdicts on the members of a unit."""

    # An extender does not say what its verdicts depend on.
    retry_on = tuple(kind for kind in ChangeKind if kind not in (ChangeKind.POD_ADDED, ChangeKind.OBJECT))

    def __init__(self, name: str, weight: int = 0) -> None:
        super().__init__(Settings())
        self.name, self.weight = name, weight  # type: ignore[misc]
        self.rejections: dict[str, list[Rejection]] = {}  # By the pod's UID, as are the scores.
        self.scores: dict[str, Column] = {}

    def filter(self, pod: Pod, cluster: Cluster, infos: NodeInfos) -> Iterator[Rejection]:
        for rejection in self.rejections.get(pod.uid, ()):
            yield rejection._replace(nodes=fitted(rejection.nodes, cluster))

    def score(self, pod: Pod, cluster: Cluster, rows: Rows) -> Scores | None:
        if (scores := self.scores.get(pod.uid)) is None:
            return None
        raw = grown(scores, len(cluster.nodes))[rows]
        return Scores(raw, raw * (MAX_SCORE // MAX_EXTENDER_SCORE))


class ExtenderVeto(VictimReview):
    """Forbids the victims that an extender has refused. Once it is final, it allows only those that were agreed to."""

    def __init__(self) -> None:
        super().__init__(Settings())
        self.agreed: set[str] = set()  # UIDs.
        self.refused: set[str] = set()
        self.is_final = False

    def review_victims(self, eviction: Eviction, cluster: Cluster) -> list[Pod] | None:
        uids = {victim.uid for victim in eviction.victims}
        allowed = uids.isdisjoint(self.refused) and (uids <= self.agreed or not self.is_final)
        return eviction.victims if allowed else None


class Answers:
    """What the extenders have said of the nodes that were offered to them for a unit."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._offered: dict[str, Mask] = {}  # By the pod's UID.
        self._accepted: dict[str, Mask] = {}
        self._by_extender: dict[Extender, ExtenderPlugin] = {}
        self._not_offered = ExtenderPlugin("Extenders")
        self.has_refusals = False

    @property
    def plugins(self) -> list[ExtenderPlugin]:
        return [*self._by_extender.values(), self._not_offered]

    def add(self, pod: Pod, offered: Sequence[str], verdicts: Sequence[ExtenderVerdict]) -> None:
        nodes = self._cluster.nodes
        accepted = self._offered[pod.uid] = nodes.named(set(offered))
        for extender, refused, unresolvable, scores in verdicts:
            if extender not in self._by_extender:
                self._by_extender[extender] = ExtenderPlugin(f"Extender {extender.name}", extender.config.weight)
            plugin = self._by_extender[extender]
            if refused:
                plugin.rejections[pod.uid] = list(self._rejections(extender, refused, unresolvable))
                accepted, self.has_refusals = accepted & ~nodes.named(set(refused)), True
            if scores is not None:
                column = plugin.scores[pod.uid] = np.zeros(len(nodes), np.int64)
                known = [name for name in scores if name in nodes.row_of]
                column[[nodes.row_of[name] for name in known]] = [scores[name] for name in known]
        self._accepted[pod.uid] = accepted

    def covers(self, pod: Pod) -> bool:
        return pod.uid in self._offered

    def close_offer(self, pod: Pod, open_now: Mask) -> bool:
        """Keeps the pod off nodes that have come free since the call. Returns whether its open nodes have changed."""
        offered = fitted(self._offered[pod.uid], self._cluster)
        self._not_offered.rejections.pop(pod.uid, None)
        if np.count_nonzero(late := open_now & ~offered):
            reason = "node(s) came free only after the extenders were asked"
            self._not_offered.rejections[pod.uid] = [Rejection(late, reason, lambda row: "")]
        return not np.array_equal(offered, open_now)

    def accepts(self, pod: Pod, row: int) -> bool:
        return self.covers(pod) and bool(fitted(self._accepted[pod.uid], self._cluster)[row])

    def signature(self, pod: Pod) -> Hashable:
        """Equal for pods that the extenders accept on the same nodes."""
        return np.packbits(self._accepted[pod.uid]).tobytes() if self.covers(pod) else None

    def _rejections(self, extender: Extender, refused: dict[str, str], unresolvable: set[str]) -> Iterator[Rejection]:
        nodes, other = self._cluster.nodes, f"node(s) were refused by the extender {extender.name}"
        groups: dict[tuple[str, bool], set[str]] = {}
        for name, message in refused.items():
            helps = name not in unresolvable
            is_listed = message and ((message, helps) in groups or len(groups) < MOST_REASONS)
            groups.setdefault((message if is_listed else other, helps), set()).add(name)

        def detail(reason: str, row: int) -> str:
            message = refused.get(nodes.names[row], "")
            return "" if message == reason else message

        for (reason, helps), names in groups.items():
            yield Rejection(nodes.named(names), reason, partial(detail, reason), eviction_helps=helps)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class PolicyWithAnswers(Policy):
    """Pods that got different verdicts get different profiles, so that nothing takes them to be alike."""

    answers: Answers
    veto: ExtenderVeto
    candidate_review: CandidateReview | None
    _extended: dict[Hashable, Profile] = dataclasses.field(init=False, default_factory=dict)

    @classmethod
    def of(cls, policy: Policy, answers: Answers, veto: ExtenderVeto, review: CandidateReview | None) -> Policy:
        fields = {field.name: getattr(policy, field.name) for field in dataclasses.fields(Policy) if field.init}
        return cls(**fields, answers=answers, veto=veto, candidate_review=review)

    def profile_for(self, pod: Pod) -> Profile:
        profile = super().profile_for(pod)
        plugins = self.answers.plugins
        if not (self.veto.refused or self.candidate_review or any(each.rejections or each.scores for each in plugins)):
            return profile  # Like pods share their searches for victims by profile.
        if (key := (profile, self.answers.signature(pod))) not in self._extended:
            self._extended[key] = dataclasses.replace(
                profile,
                filters=[*profile.filters, *(plugin for plugin in plugins if plugin.rejections)],
                scorers=[*profile.scorers, *((plugin, plugin.weight) for plugin in plugins if plugin.scores)],
                victim_reviews=[*profile.victim_reviews, *([self.veto] if self.veto.refused else [])],
                candidate_review=self.candidate_review,
            )
        return self._extended[key]
