import contextlib

import pytest

from tests.live.source.harness import RunningSource


@pytest.fixture
def start_source(control_plane, proxy):
    """Starts a source that reaches the server through `proxy`, unless it is given another kubeconfig."""
    with contextlib.ExitStack() as started:

        def start(kubeconfig=proxy.kubeconfig, **options):
            source = RunningSource(kubeconfig, **options)
            started.callback(source.stop)
            return source

        yield start


@pytest.fixture
def leader(start_source):
    return start_source().wait_to_lead()
