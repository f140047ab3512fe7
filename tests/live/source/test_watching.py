import json
from concurrent.futures import Future

import pytest

from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.sources.kube import checks, clients, drift, listing
from scheduler_core.sources.kube.target import Target
from tests.builders import node, pod
from tests.live.roles import kubeconfig_allowed_to, reading
from tests.live.source.harness import Mirror
from tests.storage_builders import claim, volume
from tests.support.processes import PATIENCE, wait_for
from tests.support.proxy import POD_WATCH, WATCH

POD_LIST = r"GET /api/v1/pods\?limit=\d+$"


@pytest.fixture
def observer(start_source, proxy):
    source = start_source(observe=True).wait_to_lead()
    wait_for(lambda: proxy.count(WATCH) >= sum(not kind.optional for kind in KINDS) and proxy.count(POD_WATCH))
    return source


def test_lists_in_pages_before_it_leads_then_follows_changes(control_plane, proxy, start_source, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 3)
    control_plane.create_all(pod(f"old-{index}") for index in range(7))
    source = start_source(observe=True).wait_to_lead()
    assert len(source.cache.terms[0]) == 7
    assert proxy.count(r"GET /api/v1/pods\?limit=3") == 3

    control_plane.delete(pod("old-0"))
    control_plane.create(node("late"))
    wait_for(lambda: "old-0" not in source.cache.names() and source.cache.names("Node") == {"late"})
    assert proxy.count(r"GET /api/v1/nodes\?limit") == 1


def test_a_cut_watch_resumes_without_a_list(control_plane, proxy, observer):
    down = proxy.inject(WATCH)
    proxy.cut_watches()
    wait_for(lambda: observer.status.problem)
    control_plane.create(pod("meanwhile"))
    down.end()
    wait_for(lambda: observer.cache.names() == {"meanwhile"} and not observer.status.problem)
    assert proxy.count(POD_LIST) == 1


def test_a_404_from_a_gateway_deletes_nothing(control_plane, proxy, start_source):
    control_plane.create(pod("web"))
    source = start_source().wait_to_lead()
    lost = proxy.inject("GET /api/v1/pods", status=404)
    wait_for(lambda: proxy.cut_watches() or lost.hits > 2)
    assert source.cache.names() == {"web"}


def test_a_list_that_is_large_enough_to_be_compressed(control_plane, start_source):
    control_plane.create(pod("bulky", meta={"annotations": {"padding": "x" * 200_000}}))
    assert start_source(control_plane.kubeconfig).wait_to_lead().cache.names() == {"bulky"}


def test_a_silent_watch_is_given_up(control_plane, proxy, start_source, monkeypatch):
    monkeypatch.setattr(clients, "WATCH_SECONDS", 2)
    source = start_source(observe=True).wait_to_lead()
    silence = proxy.inject(POD_WATCH, hold=True, times=1)
    wait_for(lambda: silence.hits)
    control_plane.create(pod("unheard"))
    wait_for(lambda: source.cache.names() == {"unheard"})


def test_after_410_what_is_missing_was_deleted(control_plane, proxy, observer):
    control_plane.create(pod("doomed"))
    wait_for(lambda: observer.cache.names() == {"doomed"})
    proxy.inject(POD_WATCH, drop="DELETED")
    control_plane.delete(pod("doomed"))
    proxy.inject(POD_WATCH, status=410, times=1)
    proxy.cut_watches()
    wait_for(lambda: not observer.cache.names())


def test_410_inside_a_stream_after_a_restart_of_the_server(control_plane, proxy, observer):
    control_plane.create(pod("doomed"))
    wait_for(lambda: observer.cache.names() == {"doomed"})
    away = proxy.inject(WATCH)
    proxy.cut_watches()
    control_plane.delete(pod("doomed"))
    control_plane.create(pod("new"))
    control_plane.kill_api_server()  # A new server remembers no changes from before its start.
    control_plane.start_api_server()
    away.end()
    wait_for(lambda: observer.cache.names() == {"new"} and not observer.status.problem)
    assert proxy.count(POD_LIST) > 1


@pytest.mark.parametrize("fault", [{"status": 429, "retry_after": 1}, {"status": 500}, {}], ids=["429", "500", "cut"])
def test_a_server_that_is_down_at_the_start_is_reported_and_retried(proxy, start_source, fault):
    down = proxy.inject(".", **fault)
    source = start_source()
    wait_for(lambda: source.status.problem)
    assert not source.status.synced
    down.end()
    source.wait_to_lead()
    wait_for(lambda: source.status.synced and not source.status.problem)


def test_an_object_that_cannot_be_read_or_applied_costs_only_itself(control_plane, start_source, monkeypatch):
    def garble(reader, raw):  # The server would not accept such a quantity.
        return decode(reader, bytes(raw).replace(b'"cpu":"7"', b'"cpu":"seven"'))

    def apply_unless_odd(cache, obj):
        assert "odd" not in obj.labels
        apply(cache, obj)

    decode, apply = listing.Reader.decode, Mirror.apply
    monkeypatch.setattr(listing.Reader, "decode", garble)
    monkeypatch.setattr(Mirror, "apply", apply_unless_odd)
    control_plane.create_all([node("listed", allocatable={"cpu": "7"}), node("odd", {"odd": "yes"}), node("turns")])
    source = start_source(observe=True).wait_to_lead()

    control_plane.create(node("watched", allocatable={"cpu": "7"}))
    control_plane.create(node("unwelcome", {"odd": "yes"}))
    control_plane.patch(node("turns"), {"status": {"allocatable": {"cpu": "7"}}}, "status")
    control_plane.delete(node("turns"))
    control_plane.create(node("plain"))
    wait_for(lambda: source.cache.names("Node") == {"plain"})
    assert source.status.undecodable == 4


@pytest.fixture
def frequent_checks(monkeypatch):
    monkeypatch.setattr(drift, "EVERY_SECONDS", 0.5)
    monkeypatch.setattr(drift, "SETTLE_SECONDS", 0.5)


def test_missed_events_of_any_kind_are_found_and_counted(control_plane, proxy, start_source, frequent_checks):
    control_plane.create_all([pod("missed-end", on="a"), node("missed-label"), volume("missed-volume")])
    proxy.inject(WATCH, drop='"missed-')
    source = start_source(observe=True).wait_to_lead()
    control_plane.create_all([pod("missed-pending"), pod("missed-placed", on="a"), claim("missed-claim")])
    control_plane.patch(node("missed-label"), {"metadata": {"labels": {"new": "yes"}}})
    control_plane.delete(volume("missed-volume"))
    control_plane.delete(pod("missed-end"))

    cache = source.cache
    wait_for(lambda: cache.names() == {"missed-pending", "missed-placed"})
    wait_for(lambda: cache.names("PersistentVolumeClaim") and not cache.names("PersistentVolume"))
    wait_for(lambda: "new" in cache.objects["Node"]["missed-label"].labels)
    assert source.status.drift >= 4  # A list that mends one pod may mend the others before they are counted.


def test_changes_that_the_watch_does_bring_are_no_drift(control_plane, proxy, start_source, monkeypatch):
    monkeypatch.setattr(drift, "EVERY_SECONDS", 0.2)
    source = start_source(observe=True).wait_to_lead()
    while proxy.count(POD_LIST) < 6:
        control_plane.create(pod("brief"))
        control_plane.delete(pod("brief"))
    assert source.status.drift == 0


def test_the_check_reads_only_metadata(control_plane):
    async def first_page(client):
        return await anext(listing.Reader(client, Pod)._pages(listing.ListPage, listing.METADATA_ONLY))

    control_plane.create(pod("web"))
    (item,) = checks.ask_once(Target(control_plane.kubeconfig), first_page, PATIENCE).items
    assert json.loads(bytes(item)).keys() == {"kind", "apiVersion", "metadata"}


def test_a_list_that_is_cancelled_half_way_is_made_again(control_plane, proxy, start_source, monkeypatch):
    def interrupt_once(cache, kind, objects):
        for _ in replace(cache, kind, objects):
            if kind is Pod and not interrupted:
                interrupted.append(True)
                source.source._watchers[Pod]._restart_following()
            yield

    replace, interrupted = Mirror.replace, []
    monkeypatch.setattr(Mirror, "replace", interrupt_once)
    control_plane.create_all(pod(f"old-{index}") for index in range(3))
    held = proxy.inject(POD_LIST, hold=True)
    source = start_source(observe=True)
    held.end()
    assert len(source.wait_to_lead().cache.terms[0]) == 3
    assert proxy.count(POD_LIST) == 2


def test_an_observer_goes_on_without_forbidden_kinds_and_never_writes(control_plane, start_source):
    control_plane.create(node("only"))
    source = start_source(kubeconfig_allowed_to(control_plane, "partial", reading("pods", "nodes")), observe=True)
    source.wait_to_lead()
    required = {kind.__name__ for kind in KINDS if not kind.optional}
    wait_for(lambda: required - set(source.status.forbidden_kinds) == {"Pod", "Node"})
    assert source.cache.names("Node") == {"only"}
    assert not source.status.problem
    source.stop()
    assert {call.verb for call in control_plane.calls()} <= {"list", "watch"}


def test_a_scheduler_does_not_start_without_a_kind(control_plane, start_source):
    source = start_source(kubeconfig_allowed_to(control_plane, "blind", reading("pods")), leader_elect=False)
    assert "is forbidden" in str(wait_for(lambda: source.error))
    assert not source.cache.terms


@pytest.mark.parametrize(("first", "early"), [("nodes", {"a-placed"}), ("pods", set())])
def test_placed_pods_are_taken_in_page_by_page_once_the_nodes_are_known(
    control_plane, proxy, start_source, monkeypatch, first, early
):
    monkeypatch.setattr(listing, "PAGE_SIZE", 2)
    control_plane.create_all([node("a"), pod("a-placed", on="a"), pod("b-waiting"), pod("c-placed", on="a")])
    last_page = proxy.inject(r"GET /api/v1/pods\?.*continue=", hold=True)
    second = proxy.inject(POD_LIST if first == "nodes" else r"GET /api/v1/nodes\?limit", hold=True)
    decoded, seen, decode = set(), Future(), listing.Reader.decode
    monkeypatch.setattr(listing.Reader, "decode", lambda *given: decoded.add((obj := decode(*given)).name) or obj)
    source = start_source(observe=True)
    if first == "nodes":
        wait_for(lambda: source.source._watchers.get(Node) and source.source._watchers[Node].synced)
        second.end()
    wait_for(lambda: last_page.hits and "a-placed" in decoded)
    # Nothing is awaited between a page's decoding and its taking in, so the source's loop runs this after both.
    source.call(lambda: seen.set_result(source.cache.names()))
    assert seen.result(PATIENCE) == early
    second.end()
    last_page.end()
    assert set(source.wait_to_lead().cache.terms[0]) == {"a-placed", "b-waiting", "c-placed"}
