import pytest

from tests.accounts import client_of
from tests.shop import open_shop


@pytest.fixture
def shop(db):
    return open_shop()


@pytest.fixture
def get(db):
    """Fetches a page as an operator."""
    return client_of("olive").get
