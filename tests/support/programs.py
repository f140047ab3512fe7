"""Servers and tools from conda-forge, installed into the user's cache folder on first use."""

import asyncio
import fcntl
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest
from platformdirs import user_cache_path

KUBERNETES = "kubernetes-server==1.34.3"
PACKAGES = {
    "etcd": "etcd",
    "kube-apiserver": KUBERNETES,
    "kube-scheduler": KUBERNETES,
    "kube-controller-manager": KUBERNETES,
    "kubectl": "kubernetes-client==1.34.3",
    "initdb": "postgresql",
    "postgres": "postgresql",
    "valkey-server": "valkey-server",
    "helm": "kubernetes-helm",
}


def unavailable(reason):
    """Skips the test, except in CI, where a skip would hide that nothing was checked."""
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def program(name, folder=None):
    """`folder` is where to install it, for a program that another user is to run."""
    spec = PACKAGES[name]
    prefix = (folder or user_cache_path("berth-tests")) / spec.replace("==", "-")
    if problem := _install(spec, prefix):
        unavailable(f"{name} could not be installed from conda-forge: {problem}")
    return prefix / "bin" / name


@cache
def _install(spec, prefix):
    prefix.mkdir(parents=True, exist_ok=True)
    with (prefix / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (done := prefix / ".installed").exists():
            try:
                # On a thread of its own, because the caller's may be running an event loop.
                with ThreadPoolExecutor(1) as thread:
                    thread.submit(asyncio.run, _fetch(spec, prefix)).result()
            except Exception as error:
                return str(error) or repr(error)
            done.touch()
    return ""


async def _fetch(spec, prefix):
    import rattler

    packages = user_cache_path("berth-tests") / "packages"
    gateway = rattler.Gateway(cache_dir=packages)
    records = await rattler.solve(["conda-forge"], [spec], gateway, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, cache_dir=packages, show_progress=False)
