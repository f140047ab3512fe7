"""Fixtures for tests against real servers."""

import contextlib
import itertools

import pytest

from tests.live.load import Load
from tests.support.berth import Berth
from tests.support.control_plane import ControlPlane
from tests.support.full_cluster import FullCluster
from tests.support.proxy import FaultProxy


@pytest.fixture(scope="session")
def shared_control_plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("control-plane")) as plane:
        yield plane


@pytest.fixture
def control_plane(shared_control_plane):
    """A real API server with nothing in it."""
    shared_control_plane.reset()
    return shared_control_plane


@pytest.fixture(scope="module")
def shared_full_cluster(tmp_path_factory):
    with FullCluster(tmp_path_factory.mktemp("full-cluster")) as cluster:
        yield cluster


@pytest.fixture
def full_cluster(shared_full_cluster):
    """An empty cluster with Kubernetes' controllers and kube-scheduler, in which a bound pod starts."""
    shared_full_cluster.reset()
    return shared_full_cluster


@pytest.fixture
def proxy(control_plane):
    with FaultProxy(control_plane) as running:
        yield running


@pytest.fixture
def load(control_plane):
    load = Load(control_plane)
    yield load
    load.stop()


@pytest.fixture
def start_berth(tmp_path):
    """Runs `berth up` with these arguments, and returns once it is ready, unless `wait` is false."""
    numbers = itertools.count()
    with contextlib.ExitStack() as started:

        def start(*arguments, folder=None, wait=True, **options):
            berth = started.enter_context(Berth(folder or tmp_path / f"berth-{next(numbers)}", *arguments, **options))
            started.callback(lambda: print(berth.output[-4000:]))  # Shown only if the test fails.
            return berth.wait_until_ready() if wait else berth

        yield start
