"""A loop that decides nothing and only binds, which shows how fast the API server lets any scheduler be.

It deals the pending pods out to the nodes in turn. It reads its watch, since serving one costs the API server too.
"""

import asyncio
import itertools
import json
import sys
from pathlib import Path

import uvloop

from scheduler_core.sources.kube.client import Client, Request
from scheduler_core.sources.kube.credentials import Credentials
from scheduler_core.sources.kube.target import Target

SENDERS = 32


async def listed(client, path):
    document = json.loads(await client.get(f"/api/v1/{path}"))
    return [item["metadata"]["name"] for item in document["items"]], document["metadata"]["resourceVersion"]


async def send(client, placements):
    for pod, node in placements:
        binding = {"metadata": {"name": pod}, "target": {"name": node}}
        await client.send(Request("POST", f"/api/v1/namespaces/default/pods/{pod}/binding", binding))


async def watch(client, version):
    async for _ in client.stream(f"/api/v1/pods?watch=1&resourceVersion={version}"):
        pass


async def main(kubeconfig):
    credentials = Credentials(Target(kubeconfig))
    await credentials.load()
    with Client(credentials, silence_timeout=600) as client:
        nodes, _ = await listed(client, "nodes")
        pods, version = await listed(client, "pods?fieldSelector=spec.nodeName%3D")
        placements = zip(pods, itertools.cycle(nodes))
        await asyncio.gather(watch(client, version), *(send(client, placements) for _ in range(SENDERS)))


if __name__ == "__main__":
    uvloop.run(main(Path(sys.argv[1])))
