import pytest

from tests.live.load import Load


@pytest.fixture
def load(control_plane):
    load = Load(control_plane)
    yield load
    load.stop()
