"""The longest step of the event loop while nodes and pods are listed: `uv run python -m benchmarks.relist`.

Berth's own client, watchers and scheduler read gzipped pages from a server on loopback, in another process. The objects
are as wordy as kubectl's. A step is the CPU time of one turn of the loop, with the collector set as in a worker.
"""

import argparse
import asyncio
import gc
import gzip
import json
import multiprocessing
import tempfile
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import uvloop

from benchmarks.engine import Acceptor
from benchmarks.explain import PODS_PER_SERVICE, node, pod
from scheduler_core.engine.scheduler import Scheduler
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.policy.loading import load_policy
from scheduler_core.sources.kube.client import Client
from scheduler_core.sources.kube.credentials import Credentials
from scheduler_core.sources.kube.drift import DriftCheck
from scheduler_core.sources.kube.listing import PAGE_SIZE
from scheduler_core.sources.kube.target import Target
from scheduler_core.sources.kube.watcher import Watcher


def make_server(nodes, pods, generation):
    """Each time that `generation` rises, every object has a new version and every pod another node."""

    def item(plural, index):
        if plural == "nodes":
            made = node(index)
        else:
            host = f"node-{(index + generation.value) % nodes:05}"
            made = pod(f"app-{index // PODS_PER_SERVICE}", index, "1", nodeName=host)
        made["metadata"]["resourceVersion"] = str(generation.value + 1)
        return made

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            url = urlsplit(self.path)
            plural, query = url.path.rpartition("/")[2], parse_qs(url.query)
            if "watch" in query:
                time.sleep(3600)
            start, total = int(query.get("continue", ["0"])[0]), nodes if plural == "nodes" else pods
            items = [item(plural, index) for index in range(start, min(start + PAGE_SIZE, total))]
            if "PartialObjectMetadataList" in self.headers["Accept"]:
                items = [{"metadata": each["metadata"]} for each in items]
            metadata = {"resourceVersion": "9", "continue": str(start + PAGE_SIZE) if start + PAGE_SIZE < total else ""}
            body = gzip.compress(json.dumps({"metadata": metadata, "items": items}).encode(), 1)
            self.send_response(200)
            self.send_header("Content-Encoding", "gzip")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    return ThreadingHTTPServer(("127.0.0.1", 0), Handler)


async def measure(name, work):
    task, steps = asyncio.ensure_future(work), []
    while not task.done():
        before = time.thread_time()
        await asyncio.sleep(0)
        steps.append(time.thread_time() - before)
    task.result()
    busy = sum(step for step in steps if step > 0.0002)  # Shorter turns only wait for the server.
    print(f"{name:<28} {max(steps) * 1000:15.0f} {busy:6.2f}", flush=True)


async def run(kubeconfig, generation):
    async def listed():
        while not all(watcher.version for watcher in watchers):
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.2)  # The list is freed after it is applied.

    def list_again():
        for watcher in watchers:
            watcher.list_again()
        return listed()

    async def check():
        for watcher in watchers:
            assert not await DriftCheck(watcher)._missed_objects()

    credentials, scheduler = Credentials(Target(kubeconfig)), Scheduler(load_policy("default"), Acceptor(), time.time)
    await credentials.load()
    with Client(credentials, 3600) as client:
        watchers = [Watcher(client, kind, scheduler, observe=False) for kind in (Node, Pod)]
        tasks = [asyncio.create_task(watcher.run()) for watcher in watchers]
        print(f"{'':<28} {'longest step ms':>15} {'CPU s':>6}")
        await measure("The first list", listed())
        scheduler.lead()
        await measure("A relist, nothing changed", list_again())
        generation.value += 1
        await measure("A relist, everything changed", list_again())
        await measure("The check for lost events", check())
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=20_000)
    options, processes = parser.parse_args(), multiprocessing.get_context("fork")
    generation = processes.Value("i", 0)
    server = make_server(options.nodes, options.pods, generation)
    processes.Process(target=server.serve_forever, daemon=True).start()
    config = {
        "clusters": [{"name": "bench", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
        "contexts": [{"name": "bench", "context": {"cluster": "bench"}}],
        "current-context": "bench",
    }
    with tempfile.TemporaryDirectory() as folder:
        (kubeconfig := Path(folder, "kubeconfig")).write_text(json.dumps(config))
        gc.freeze()
        gc.set_threshold(50_000)
        uvloop.run(run(kubeconfig, generation))


if __name__ == "__main__":
    main()
