"""A loop that decides nothing, which shows how fast the API server lets any scheduler be.

It deals the pending pods out to the nodes in turn. For a pod with a priority it first makes a preemption's requests: it
nominates the pod, and marks and deletes all of the node's pods but one. It writes no events, since Berth's trail a
burst. It reads its watch, since serving one costs the API server too.
"""

import asyncio
import itertools
import json
import sys
from collections import defaultdict
from pathlib import Path

import uvloop

from scheduler_core.sources.kube.client import STRATEGIC_PATCH, Client, Request
from scheduler_core.sources.kube.credentials import Credentials
from scheduler_core.sources.kube.target import Target

SENDERS = 32
PODS = "/api/v1/namespaces/default/pods"


async def listed(client, plural):
    document = json.loads(await client.get(f"/api/v1/{plural}"))
    return document["items"], document["metadata"]["resourceVersion"]


async def write_status(client, pod, **status):
    await client.send(Request("PATCH", f"{PODS}/{pod}/status", {"status": status}, STRATEGIC_PATCH))


async def preempt(client, pod, node, victims):
    await write_status(client, pod, nominatedNodeName=node, conditions=[{"type": "PodScheduled", "status": "False"}])
    for victim in victims:
        await write_status(client, victim, conditions=[{"type": "DisruptionTarget", "status": "True"}])
        await client.send(Request("DELETE", f"{PODS}/{victim}"))


async def send(client, placements, running):
    for pod, node in placements:
        name = pod["metadata"]["name"]
        if pod["spec"].get("priority"):
            await preempt(client, name, node, running[node][1:])
        binding = {"metadata": {"name": name}, "target": {"name": node}}
        await client.send(Request("POST", f"{PODS}/{name}/binding", binding))


async def watch(client, version):
    async for _ in client.stream(f"/api/v1/pods?watch=1&resourceVersion={version}"):
        pass


async def main(kubeconfig):
    credentials = Credentials(Target(kubeconfig))
    await credentials.load()
    with Client(credentials, silence_timeout=600) as client:
        nodes, _ = await listed(client, "nodes")
        pods, version = await listed(client, "pods")
        running = defaultdict(list)
        for pod in pods:
            running[pod["spec"].get("nodeName")].append(pod["metadata"]["name"])
        pending = [pod for pod in pods if "nodeName" not in pod["spec"]]
        placements = zip(pending, itertools.cycle(node["metadata"]["name"] for node in nodes))
        await asyncio.gather(watch(client, version), *(send(client, placements, running) for _ in range(SENDERS)))


if __name__ == "__main__":
    uvloop.run(main(Path(sys.argv[1])))
