import pytest
from django.db import OperationalError, connection
from django.db.models import Sum

from scheduler_core.models import Bucket, DecisionRecord
from scheduler_core.worker.recorder import Recorder
from tests.production.relay import Relay
from tests.scheduler_core.worker.reports import decision, report


@pytest.mark.parametrize(("lost", "stored_by_then"), [(b"COMMIT", 1), (b"scheduler_core_bucket", 0)])
def test_a_batch_counts_once_whichever_answer_is_lost(django_on_postgres, postgres, lost, stored_by_then):
    recorder = Recorder()
    with Relay(postgres.port) as relay:
        connection.close()
        connection.settings_dict["PORT"] = relay.port
        recorder.collect(report(decisions=[decision("first")]), leading=True)
        connection.ensure_connection()
        relay.loses_answer_to = lost
        with pytest.raises(OperationalError):
            recorder.flush()
        connection.close()
        assert DecisionRecord.objects.count() == stored_by_then

        recorder.collect(report(decisions=[decision("second")]), leading=True)
        assert recorder.flush()
        assert (DecisionRecord.objects.count(), Bucket.objects.aggregate(sum=Sum("bound"))["sum"]) == (2, 2)
        assert recorder.buffered_decisions == 0
