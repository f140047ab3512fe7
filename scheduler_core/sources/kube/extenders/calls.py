"""The four verbs, with kube-scheduler's rules for the order of extenders and for those that fail."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TypeVar

import msgspec

from scheduler_core.engine.ports import Answered, Done, ExtenderError, ExtenderVerdict, Reply, Result, Victims
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.policy.extenders import Extender
from scheduler_core.sources.kube import clients, pod_writes
from scheduler_core.sources.kube.client import ApiError
from scheduler_core.sources.kube.extenders import wire
from scheduler_core.sources.kube.extenders.transport import CallFailed, ExtenderTransport
from scheduler_core.sources.kube.extenders.whole_objects import WholeNodes, gather_in_batches, whole_pod
from scheduler_core.sources.kube.write_queue import RateLimitedClient, WriteQueue

log = logging.getLogger(__name__)

T = TypeVar("T")

READ_BACK_SECONDS = 0.5


class ExtenderCalls:
    """The queues run only while this process leads, and end every open call when it stops."""

    def __init__(self, calls: WriteQueue, binds: WriteQueue) -> None:
        self._calls, self._binds = calls, binds
        self._transports: dict[str, ExtenderTransport] = {}  # By the extender's name.
        self._failing: set[tuple[str, str]] = set()  # An extender's name and verb, so that an outage is logged once.
        self._nodes = WholeNodes()

    def judge(
        self,
        filtering: Sequence[Extender],
        prioritizing: Sequence[Extender],
        pod: Pod,
        nodes: Sequence[Node],
        done: Answered[tuple[list[ExtenderVerdict], list[Extender]]],
    ) -> None:
        self._put(pod, partial(self._judge, filtering, prioritizing, pod, nodes), done)

    def preempt(
        self,
        extenders: Sequence[Extender],
        pod: Pod,
        candidates: dict[str, Victims],
        done: Answered[tuple[dict[str, set[str]], list[Extender]]],
    ) -> None:
        self._put(pod, partial(self._preempt, extenders, pod, candidates), done)

    def bind(self, extender: Extender, pod: Pod, node: str, done: Done) -> None:
        self._binds.put(pod.namespace, partial(self._bind, extender, pod, node), done)

    def _put(self, pod: Pod, ask: Callable[[RateLimitedClient], Awaitable[T]], done: Answered[T]) -> None:
        """The cluster's client only fetches what is to be sent."""
        answers: list[T] = []

        async def send(client: RateLimitedClient) -> Reply:
            try:
                answers.append(await ask(client))
            except ExtenderError as error:
                return Reply(Result.FAILED, str(error))
            except ApiError as error:
                return Reply(Result.FAILED, f"Cannot fetch the objects that the extender is to be sent: {error}")
            return pod_writes.DONE

        self._calls.put(pod.namespace, send, lambda reply: done(answers[0] if answers else ExtenderError(reply.error)))

    async def _judge(
        self,
        filtering: Sequence[Extender],
        prioritizing: Sequence[Extender],
        pod: Pod,
        nodes: Sequence[Node],
        client: RateLimitedClient,
    ) -> tuple[list[ExtenderVerdict], list[Extender]]:
        verdicts = {each: ExtenderVerdict(each, {}, set(), None) for each in (*filtering, *prioritizing)}
        by_name = all(extender.config.node_cache_capable for extender in verdicts)
        whole_nodes = {} if by_name else await self._nodes.get(nodes, client)
        whole, left, failed = await _existing_pod(pod, client), [node.name for node in nodes], []

        def arguments(extender: Extender) -> dict[str, object]:
            if extender.config.node_cache_capable:
                return {"Pod": whole, "Nodes": None, "NodeNames": left}
            items = [whole_nodes[name] for name in left if name in whole_nodes]
            return {"Pod": whole, "Nodes": {"metadata": {}, "items": items}, "NodeNames": None}

        async def prioritize(extender: Extender) -> None:
            read = partial(wire.priorities, offered=left)
            try:
                scores = await self._call(extender, extender.config.prioritize_verb, arguments(extender), read, client)
                verdicts[extender] = verdicts[extender]._replace(scores=scores)
            except CallFailed:  # Whether or not it is ignorable, the other scores decide.
                failed.append(extender)

        for extender in filtering:
            if not left:
                break
            verb, config = extender.config.filter_verb, extender.config
            read = partial(wire.filter_result, offered=left, by_name=config.node_cache_capable)
            try:
                refused, unresolvable = await self._call(extender, verb, arguments(extender), read, client)
            except CallFailed as failure:
                failed.append(_if_ignorable(extender, failure))
            else:
                verdicts[extender] = ExtenderVerdict(extender, refused, unresolvable, None)
                left = [name for name in left if name not in refused]
        if len(left) > 1:
            await asyncio.gather(*map(prioritize, prioritizing))
        return list(verdicts.values()), failed

    async def _preempt(
        self, extenders: Sequence[Extender], pod: Pod, candidates: dict[str, Victims], client: RateLimitedClient
    ) -> tuple[dict[str, set[str]], list[Extender]]:
        whole, failed = await _existing_pod(pod, client), []
        on_node = {name: {one.uid: one for one in (*each.pods, *each.others)} for name, each in candidates.items()}
        kept = {name: {victim.uid for victim in each.pods} for name, each in candidates.items()}

        async def victims_on(name: str, by_uid: bool) -> dict[str, object]:
            victims = [each for uid, each in on_node[name].items() if uid in kept[name]]
            listed = [{"UID": each.uid} if by_uid else await whole_pod(each, client) for each in victims]
            return {"Pods": list(filter(None, listed)), "NumPDBViolations": candidates[name].broken_budgets}

        for extender in extenders:
            if not kept:
                break
            by_uid = extender.config.node_cache_capable
            by_node = dict(zip(kept, await gather_in_batches(victims_on(name, by_uid) for name in kept), strict=True))
            arguments = {
                "Pod": whole,
                "NodeNameToVictims": None if by_uid else by_node,
                "NodeNameToMetaVictims": by_node if by_uid else None,
            }
            read = partial(wire.preemption_result, offered={name: on_node[name] for name in kept})
            try:
                kept = await self._call(extender, extender.config.preempt_verb, arguments, read, client)
            except CallFailed as failure:
                failed.append(_if_ignorable(extender, failure))
        return kept, failed

    async def _bind(self, extender: Extender, pod: Pod, node: str, client: RateLimitedClient) -> Reply:
        """Only the API server knows whether the pod is bound, whatever the extender has answered."""
        arguments = {"PodName": pod.name, "PodNamespace": pod.namespace, "PodUID": pod.uid, "Node": node}
        try:
            await self._call(extender, extender.config.bind_verb, arguments, wire.binding_result, client)
            problem, may_still_bind = "reported success, and did not bind the pod", True
        except CallFailed as failure:
            if extender.config.ignorable:
                return await pod_writes.bind(pod, node, client)
            problem, may_still_bind = str(failure), failure.may_have_acted
        # Until then the pod keeps its room, which a late bind would otherwise take from another pod.
        until = time.monotonic() + (clients.SERVER_TIMEOUT_SECONDS if may_still_bind else 0)
        while (live := await pod_writes.read_back(pod, client, insist=True)) and live.pending:
            if time.monotonic() >= until:
                return Reply(Result.FAILED, f"The extender {extender.name} {problem}")
            await asyncio.sleep(READ_BACK_SECONDS)
        return pod_writes.settled(live, node)

    async def _call(
        self, extender: Extender, verb: str, arguments: object, read: Callable[[bytes], T], client: RateLimitedClient
    ) -> T:
        if not client.may_send():  # Even a filter may hand out devices, so only a leader calls.
            raise CallFailed("was not called, since this scheduler no longer leads")
        if (transport := self._transports.get(extender.name)) is None or transport.extender is not extender:
            transport = self._transports[extender.name] = ExtenderTransport(extender)
        try:
            answer = read(await transport.post(verb, msgspec.json.encode(arguments)))
        except CallFailed as failure:
            if (extender.name, verb) not in self._failing:
                self._failing.add((extender.name, verb))
                log.warning("The extender %s %s", extender.name, failure)
            raise
        self._failing.discard((extender.name, verb))
        return answer


async def _existing_pod(pod: Pod, client: RateLimitedClient) -> msgspec.Raw:
    if (whole := await whole_pod(pod, client)) is None:
        raise ExtenderError(f"Pod {pod.key} was deleted")
    return whole


def _if_ignorable(extender: Extender, failure: CallFailed) -> Extender:
    if not extender.config.ignorable:
        raise ExtenderError(f"The extender {extender.name} {failure}") from None
    return extender
