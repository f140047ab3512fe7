import environ
import pytest
from django.db import connections
from django.db.backends.postgresql.base import DatabaseWrapper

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
def django_on_postgres(postgres, migrated_template, django_db_blocker):
    """This thread's models use a new PostgreSQL database."""
    usual = connections["default"]
    given = environ.Env.db_url_config(postgres.url(postgres.create_database(migrated_template)))
    connections["default"] = DatabaseWrapper(usual.settings_dict | {"OPTIONS": {}} | given)
    with django_db_blocker.unblock():
        yield
        connections["default"].close()
    connections["default"] = usual


@pytest.fixture(params=[pytest.param("sqlite", marks=pytest.mark.django_db(transaction=True)), "postgresql"])
def either_database(request):
    if request.param == "postgresql":
        request.getfixturevalue("django_on_postgres")
    return request.param


@pytest.fixture
def valkey(tmp_path):
    with Valkey(tmp_path) as server:
        yield server


@pytest.fixture
def deployment(tmp_path, postgres, migrated_template, valkey, control_plane):
    database = postgres.create_database(migrated_template)
    with Deployment(tmp_path, postgres, database, valkey, control_plane.kubeconfig) as deployed:
        yield deployed
