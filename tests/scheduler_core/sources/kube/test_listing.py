import asyncio

import msgspec
import pytest

from scheduler_core.objects.affinity import REQUIRED
from scheduler_core.objects.pod import Pod
from scheduler_core.sources.kube.client import ApiError
from scheduler_core.sources.kube.listing import Reader
from tests.builders import pod, pod_term

FROM_THE_FUTURE = [{"key": "tier", "operator": "Between", "value": "1-3"}]


def read(manifest):
    reader = Reader(None, Pod)
    return reader.decode(msgspec.Raw(msgspec.json.encode(manifest))), len(reader.undecodable)


@pytest.mark.parametrize(("tolerations", "undecodable"), [(FROM_THE_FUTURE, 0), ({"now": "a mapping"}, 1)])
def test_a_placed_pod_with_an_unknown_rule_keeps_its_room_and_its_other_rules(tolerations, undecodable):
    apart = {"podAntiAffinity": {REQUIRED: [pod_term({"app": "db"})]}}
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    held, odd = read(pod("p", on="a", requests={"cpu": "2"}, tolerations=tolerations, affinity=apart, volumes=volumes))
    assert (held.spec.node_name, held.requests["cpu"], odd) == ("a", 2000, undecodable)
    assert held.spec.affinity.pod_anti_affinity.required
    assert [claim.name for claim in held.claims] == ["data"]


def test_a_pending_pod_names_the_field_that_could_not_be_decoded():
    waiting, _ = read(pod("p", requests={"cpu": "lots"}))
    assert (waiting.pending, waiting.shape.unsupported) == (True, {"spec.containers": "could not be decoded"})


@pytest.mark.parametrize("manifest", [{"spec": {}}, {}])
def test_a_pod_without_metadata_is_skipped_and_counted(manifest):
    assert read(manifest) == (None, 1)


class TwoPages:
    """The request for the second page hangs until the test gives its outcome."""

    def __init__(self):
        self.second = asyncio.get_running_loop().create_future()

    async def send(self, request):
        return await self.second if "continue" in request.path else b'{"metadata": {"continue": "more"}}'


async def test_a_list_that_is_given_up_ends_the_request_for_its_next_page():
    pages = Reader(client := TwoPages(), Pod).metadata_pages()
    await anext(pages)
    await pages.aclose()
    assert client.second.cancelled()


async def test_a_next_page_that_has_expired_fails_the_list():
    pages = Reader(client := TwoPages(), Pod).metadata_pages()
    client.second.set_exception(ApiError(410, "too old"))
    await anext(pages)
    with pytest.raises(ApiError, match="too old"):
        await anext(pages)
