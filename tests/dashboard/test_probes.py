from datetime import timedelta

import pytest
from django.utils import timezone

from scheduler_core.models import Worker


def test_healthz_needs_no_login_database_tls_or_known_host(client, settings):
    settings.SECURE_SSL_REDIRECT = True

    assert client.get("/healthz", headers={"host": "10.1.2.3:8000"}).status_code == 200


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("synced", "stopped", "silent_seconds", "status"),
    [(True, False, 0, 200), (False, False, 0, 503), (True, True, 0, 503), (True, False, 11, 503)],
)
def test_readyz_needs_a_synced_worker_whose_loop_answers(client, synced, stopped, silent_seconds, status):
    seen_at = timezone.now() - timedelta(seconds=silent_seconds)
    Worker.objects.create(name="only", synced=synced, stopped=stopped, seen_at=seen_at)

    assert client.get("/readyz").status_code == status
