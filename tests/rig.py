"""A scheduler in virtual time, with an API whose every answer the test decides."""

import copy
from typing import NamedTuple

from scheduler_core.engine.ports import Reply, Result, always
from scheduler_core.engine.scheduler import Scheduler
from scheduler_core.policy.loading import parse_policy, read_policy
from tests.builders import decode


class Call(NamedTuple):
    verb: str
    name: str
    value: object
    done: object
    wanted: object = always


class ScriptedApi:
    can_bind = True

    def __init__(self):
        self.calls, self.open, self.events, self.writes = [], [], [], []

    def can_bind_in(self, namespace):
        return True

    def bind(self, pod, node, done):
        self._add(Call("bind", pod.name, node, done))

    def write_status(self, pod, update, urgent, done, wanted):
        self._add(Call("status", pod.name, update, done, wanted))

    def evict(self, victim, preemptor, done, wanted):
        self._add(Call("evict", victim.name, preemptor.name, done, wanted))

    def update(self, writes, done):
        """The value is the node for which a claim is marked, or the claim to which a volume is promised."""
        edited = writes[0].after
        self.writes += writes
        if edited.plural == "podgroups":
            self._add(Call("group", edited.name, edited.status, done))
            return
        claim_ref = getattr(edited.spec, "claim_ref", None)
        self._add(
            Call("update", edited.name, claim_ref.name if claim_ref else getattr(edited, "selected_node", None), done)
        )

    def emit(self, event):
        self.events.append(event)

    def _add(self, call):
        self.calls.append(call)
        self.open.append(call)


class Rig:
    """Every write succeeds, and a bind comes back through the watch, unless its verb is in `slow`."""

    def __init__(self, *manifests, policy=None, slow=(), observe=False, extender_api=None):
        self.now, self.api, self.slow = 1_000_000.0, ScriptedApi(), set(slow)
        self.manifests, self.decisions, self.pods, self.nodes, self.ledger = {}, [], {}, {}, {}
        self.scheduler = Scheduler(
            parse_policy(policy or read_policy("default")), self.api, lambda: self.now, 1, observe, None, extender_api
        )
        self.cluster = self.scheduler.cluster
        self.apply(*manifests)
        self.scheduler.lead()
        self.run()

    def apply(self, *manifests):
        """Tells the scheduler, without giving it a turn."""
        for manifest in manifests:
            self.manifests[manifest["kind"], manifest["metadata"]["name"]] = manifest
            self.scheduler.apply(decode(manifest))

    def put(self, *manifests):
        self.apply(*manifests)
        self.run()

    def edited(self, name, kind="Pod", **parts):
        manifest = copy.deepcopy(self.manifests[kind, name])
        return manifest | {part: manifest.get(part, {}) | fields for part, fields in parts.items()}

    def edit(self, name, kind="Pod", **parts):
        self.put(self.edited(name, kind, **parts))

    def delete(self, name, kind="Pod"):
        self.scheduler.remove(decode(self.manifests.pop((kind, name))))
        self.run()

    def wait(self, seconds):
        end = self.now + seconds
        while self.now < end:
            self.now = min(self.now + max(self.scheduler.idle_seconds(), 0.01), end)
            self.run()

    def answer(self, verb, result=Result.DONE, error=""):
        call = next(call for call in self.api.open if call.verb == verb)
        self.api.open.remove(call)
        call.done(Reply(result, error))
        if verb == "bind" and result is Result.DONE and ("Pod", call.name) in self.manifests:
            self.apply(self.edited(call.name, spec={"nodeName": call.value}))

    def run(self):
        while True:
            if prompt := [call.verb for call in self.api.open if call.verb not in self.slow]:
                self.answer(prompt[0])
            elif not self.scheduler.step():
                break
        self.report = report = self.scheduler.report()
        self.decisions += report.decisions
        self.pods |= {each.pod.name: each for each in report.pods}
        self.ledger |= {each.pod.name: each for each in report.ledger}
        self.nodes = {name: each for name, each in self.nodes.items() if name not in report.forgotten_nodes}
        self.nodes |= {each.name: each for each in report.nodes}

    def called(self, verb):
        return [(call.name, call.value) for call in self.api.calls if call.verb == verb]

    def node_of(self, name):
        return self.manifests["Pod", name]["spec"].get("nodeName")

    def statuses(self, name):
        return [update for pod, update in self.called("status") if pod == name]

    def tries(self, name):
        return [decision for decision in self.decisions if decision.pod.name == name]
