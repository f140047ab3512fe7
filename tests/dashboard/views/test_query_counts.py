import pytest

from scheduler_core.objects.node import ZONE
from tests.builders import node, service
from tests.shop import PAGES, replica

# Three of each are the session, the user and the user's limit.
QUERIES = {
    "/": 13,
    "/workloads/": 10,
    "/workloads/default/replicaset/batch/": 12,  # With its fixes and its recheck.
    "/pods/": 10,
    "/pods/default/huge/": 10,  # With its fixes and its recheck.
    "/pods/default/web-0/": 8,
    "/nodes/": 10,
    "/nodes/a1/": 9,
    "/services/": 9,
    "/services/default/web/": 9,
    "/decisions/": 7,
    "/status-updates/": 10,
}


@pytest.mark.parametrize("grown", [False, True])
def test_a_page_makes_as_many_queries_however_much_it_shows(shop, get, django_assert_num_queries, grown):
    if grown:
        shop.put(
            *(node(f"n{index}", {ZONE: f"z{index}"}) for index in range(20)),
            *(service(f"s{index}", {"app": "web"}) for index in range(20)),
            *(replica("web", index) for index in range(10, 30)),
            *(replica(f"job{index}", 0, requests={"cpu": "9"}) for index in range(20)),
        )
    for path in PAGES:
        get(path)  # A decision's list of nodes is read once and then remembered.
        with django_assert_num_queries(QUERIES[path], info=path):
            assert get(path).status_code == 200
