import pytest

from tests.commands import run_berth
from tests.production.deployment import Deployment
from tests.production.servers import Postgres, Valkey
from tests.support.berth import ADMIN_PASSWORD


@pytest.fixture(scope="session")
def shared_postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def migrated_template(shared_postgres):
    name = shared_postgres.create_database()
    done = run_berth("migrate", env={"DATABASE_URL": shared_postgres.url(name), "BERTH_ADMIN_PASSWORD": ADMIN_PASSWORD})
    assert done.returncode == 0, done.stderr
    return name


@pytest.fixture
def postgres(shared_postgres):
    yield shared_postgres
    shared_postgres.start()  # In case the test left it stopped.


@pytest.fixture
def valkey(tmp_path):
    with Valkey(tmp_path) as server:
        yield server


@pytest.fixture
def deployment(tmp_path, postgres, migrated_template, valkey, control_plane):
    database = postgres.create_database(migrated_template)
    with Deployment(tmp_path, postgres, database, valkey, control_plane.kubeconfig) as deployed:
        yield deployed
