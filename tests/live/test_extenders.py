"""The engine and the cluster's source together, between a real API server and extenders on loopback."""

import asyncio
import contextlib
import json
import ssl
import threading
import time
from base64 import b64encode

import pytest
import uvloop

from scheduler_core.engine import loop as scheduling_loop
from scheduler_core.engine.scheduler import Scheduler
from scheduler_core.policy.loading import parse_policy
from scheduler_core.sources.kube import clients
from scheduler_core.sources.kube.source import KubeSource
from scheduler_core.sources.kube.target import Target
from tests.builders import container, manifest, node, pod, policy
from tests.support.extender import ExtenderServer, Raw, preferring, refusing
from tests.support.processes import free_port, wait_for

LICENCE = "example.com/licence"
SECRET = "hunter2-in-the-environment"


def pod_with_secret(name, **spec):
    return pod(name, containers=[container({"cpu": "1"}, env=[{"name": "PASSWORD", "value": SECRET}])], **spec)


@pytest.fixture
def serve():
    with contextlib.ExitStack() as started:
        yield lambda **options: started.enter_context(ExtenderServer(**options))


@pytest.fixture
def schedule(control_plane):
    """Runs a scheduler with these extenders on a thread."""
    loop, running = uvloop.new_event_loop(), []
    schedulers = []

    async def run(parsed):
        source = KubeSource(await clients.Clients.of(Target(control_plane.kubeconfig)), parsed.client, parsed.election)
        scheduler = Scheduler(parsed, source.api, time.time, extender_api=source.extender_api)
        schedulers.append(scheduler)
        async with asyncio.TaskGroup() as group:
            group.create_task(source.run(scheduler))
            group.create_task(scheduling_loop.run(scheduler))

    def start(*extenders, **settings):
        task = loop.create_task(run(parse_policy(policy(extenders=list(extenders), **settings))))
        thread = threading.Thread(target=loop.run_until_complete, args=(asyncio.wait([task]),), daemon=True)
        running.append((task, thread))
        thread.start()
        return wait_for(lambda: schedulers)[0]

    yield start
    for task, thread in running:
        loop.call_soon_threadsafe(task.cancel)
        thread.join()
        assert task.cancelled()
    loop.close()


def lands(plane, waiting):
    plane.create(waiting)
    return wait_for(lambda: plane.node_of(waiting))


def refusal(plane, waiting):
    """The reason and the message. The pod is deleted, so that it makes no more calls."""
    plane.create(waiting)
    wait_for(lambda: plane.refusal_of(waiting))
    condition = plane.condition(waiting)
    plane.delete(waiting)
    return condition["reason"], condition["message"]


def test_extenders_narrow_the_nodes_in_turn_and_get_the_whole_pod_but_no_token(control_plane, serve, schedule):
    control_plane.create_all([*map(node, "abcd"), pod("resident", requests={"cpu": "2"}, on="d")])
    first, second = serve(filter=refusing("a")), serve(filter=refusing("b"), prioritize=preferring("d"))
    schedule(second.config(ignorable=True), first.config())

    assert lands(control_plane, pod_with_secret("web")) == "d"
    calls = (*first.questions("filter"), *second.questions("filter"), *second.questions("prioritize"))
    assert [sorted(asked["NodeNames"]) for asked in calls] == [list("abcd"), list("bcd"), list("cd")]
    assert calls[0]["Pod"]["spec"]["containers"][0]["env"][0]["value"] == SECRET
    assert control_plane.token not in json.dumps(first.asked) and "Authorization" not in first.asked[0].headers

    reason, message = refusal(control_plane, pod("pinned", nodeSelector={"kubernetes.io/hostname": "a"}))
    assert reason == "Unschedulable" and message.startswith("0/4 nodes are available: 1 no licence, 3 node(s) didn't")


@pytest.mark.parametrize("count", [2, 40])
def test_an_extender_without_a_cache_gets_whole_current_nodes(control_plane, serve, schedule, count):
    def licensed(asked):
        items = [each for each in asked["Nodes"]["items"] if each["metadata"].get("annotations", {}).get(LICENCE)]
        return {"nodes": {"items": items}, "failedNodes": None, "error": ""}

    def grant(name, value):
        control_plane.patch(node(name), {"metadata": {"annotations": {LICENCE: value}}})

    control_plane.create_all([node(f"node-{index}") for index in range(count)])
    grant("node-1", "yes")
    extender = serve(filter=licensed)
    schedule(extender.config(nodeCacheCapable=False))
    assert lands(control_plane, pod("first")) == "node-1"

    grant("node-1", None)
    grant("node-0", "yes")
    control_plane.create(node("late", {"late": "yes"}))  # Once the watch has shown this, it has shown the others.
    wait_for(lambda: f"0/{count + 1} " in refusal(control_plane, pod("probe", nodeSelector={"late": "yes"}))[1])
    assert lands(control_plane, pod("second")) == "node-0"


def test_each_kind_of_bad_answer_fails_only_its_own_pod(control_plane, serve, schedule):
    elsewhere = serve(filter=refusing())
    answers = {
        "html": (Raw(b"<html>"), "text that is not JSON"),
        "bytes": (Raw(b'{"Error": "\xff"}'), "text that is not JSON"),
        "deep": (Raw(b'{"a":' * 100_000), "text that is not JSON"),
        "typed": ({"NodeNames": "a"}, "a wrong type of NodeNames"),
        "status": (Raw(SECRET.encode(), 500), "answered with status 500"),
        "error": ({"Error": "no\x00\nserver" + "!" * 100_000}, "reported an error: no  server!"),
        "stranger": ({"NodeNames": ["z"]}, "the node 'z', which it was not asked about"),
        "huge": (Raw(b" " * (20 << 20)), "more than 4 MiB"),
        "cut": (Raw(b"{", headers={"Content-Length": 9, "Connection": "close"}), "broke off the call"),
        "away": (Raw(status=307, headers={"Location": f"{elsewhere.url}/filter"}), "redirects to another server"),
        "circle": (Raw(status=307, headers={"Location": "filter"}), "redirects more than 10 times"),
    }
    moved = Raw(status=308, headers={"Location": "/v2/moved"})
    extender = serve(filter=lambda asked: answers.get(asked["Pod"]["metadata"]["name"], [moved])[0], moved=refusing())
    control_plane.create(node("a"))
    schedule(extender.config())

    for name, (_, problem) in answers.items():
        reason, message = refusal(control_plane, pod(name))
        assert reason == "SchedulerError" and f"The extender {extender.name} " in message and problem in message
        assert len(message) < 500 and SECRET not in message
    assert lands(control_plane, pod("fine")) == "a" and elsewhere.asked == []


def test_scores_in_any_spelling_count_and_malformed_ones_do_not(control_plane, serve, schedule):
    answers = {
        "lower": [{"host": "a", "score": 10}, {"host": "unknown", "score": 10}, {"host": "b"}],
        "vast": [{"Host": "a", "Score": 1 << 62}],
        "text": [{"Host": "a", "Score": "10"}],
        "null": None,
    }
    control_plane.create_all([*map(node, "ab"), pod("resident", requests={"cpu": "2"}, on="a")])
    schedule(serve(prioritize=lambda asked: answers[asked["Pod"]["metadata"]["name"]]).config())
    assert [lands(control_plane, pod(name)) for name in answers] == ["a", "a", "b", "b"]


def test_a_leader_that_loses_the_lease_during_a_call_does_not_use_the_answer(control_plane, serve, schedule):
    def filter_(asked):
        if len(extender.asked) > 1:
            return refusing("a")(asked)
        extender.released.wait()
        return refusing("b")(asked)

    extender = serve(filter=filter_)
    control_plane.create_all([*map(node, "ab"), web := pod("web")])
    election = {"leaseDuration": "3s", "renewDeadline": "2s", "retryPeriod": "200ms"}
    scheduler = schedule(extender.config(), leaderElection=election)
    wait_for(lambda: extender.asked)
    lease = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/berth"
    control_plane.request("PATCH", lease, {"spec": {"holderIdentity": "another"}})
    wait_for(lambda: not scheduler.leading or len(extender.asked) > 1)
    extender.released.set()
    assert wait_for(lambda: control_plane.node_of(web)) == "b"


def test_a_hanging_call_holds_up_no_other_pod(control_plane, serve, schedule):
    def slow(asked):
        if asked["Pod"]["metadata"]["name"] == "hanging":
            extender.released.wait()
        return {"NodeNames": asked["NodeNames"]}

    extender = serve(filter=slow)
    control_plane.create_all([node("a"), hanging := pod("hanging")])
    schedule(extender.config(httpTimeout="10m"))
    wait_for(lambda: extender.asked)
    assert lands(control_plane, pod("other")) == "a" and not control_plane.node_of(hanging)
    extender.released.set()
    wait_for(lambda: control_plane.node_of(hanging))


def test_a_silent_or_absent_extender_matters_only_if_it_filters_and_is_not_ignorable(control_plane, serve, schedule):
    silent = serve(filter=lambda asked: silent.released.wait(), prioritize=lambda asked: silent.released.wait())
    absent = {"urlPrefix": f"http://127.0.0.1:{free_port()}", "filterVerb": "f", "bindVerb": "b", "ignorable": True}
    control_plane.create_all(map(node, "ab"))
    schedule(
        absent,
        silent.config(httpTimeout="50ms", filterVerb=""),
        silent.config(httpTimeout="50ms", managedResources=[{"name": LICENCE, "ignoredByScheduler": True}]),
    )
    assert lands(control_plane, pod("plain"))
    assert "did not answer within 0.05s" in refusal(control_plane, pod("licensed", requests={LICENCE: "1"}))[1]


def test_an_extender_binds_its_own_pods_and_the_api_server_has_the_last_word(
    control_plane, serve, schedule, monkeypatch
):
    def bind(asked):
        if asked["PodName"] in ("bound", "bound-anyway"):
            control_plane.bind(pod(asked["PodName"]), asked["Node"])
        return {"bound-anyway": Raw(b"oops"), "denied": {"Error": "none left"}}.get(asked["PodName"], {})

    def licensed(name):
        return pod(name, requests={LICENCE: "1"})

    monkeypatch.setattr(clients, "SERVER_TIMEOUT_SECONDS", 2)
    extender = serve(bind=bind)
    control_plane.create(node("a"))
    schedule(extender.config(managedResources=[{"name": LICENCE, "ignoredByScheduler": True}]))

    assert [lands(control_plane, each) for each in (licensed("bound"), licensed("bound-anyway"), pod("plain"))] == [
        "a"
    ] * 3
    uid = control_plane.get(pod("bound"))["metadata"]["uid"]
    assert extender.questions("bind")[0] == {"PodName": "bound", "PodNamespace": "default", "PodUID": uid, "Node": "a"}
    assert "reported an error: none left" in refusal(control_plane, licensed("denied"))[1]
    assert "reported success, and did not bind the pod" in refusal(control_plane, licensed("forgotten"))[1]
    assert [call.name for call in control_plane.calls("create", "pods/binding") if call.user == "berth"] == ["plain"]


@pytest.mark.parametrize("has_cache", [True, False])
def test_an_extender_chooses_the_node_to_preempt_on_and_adds_a_victim(control_plane, serve, schedule, has_cache):
    def preempt(asked):
        uids = [control_plane.get(pod(name))["metadata"]["uid"] for name in ("dear", "small")]
        return {"nodeNameToMetaVictims": {"b": {"pods": [{"uid": uid} for uid in uids]}}}

    classes = [manifest("PriorityClass", name, value=value) for name, value in (("mid", 5), ("urgent", 10))]
    control_plane.create_all([*classes, *map(node, "ab")])
    full = {"cpu": "3"}
    dear = pod("dear", requests=full, on="b", priorityClassName="mid")
    cheap, *_ = control_plane.create_all([pod("cheap", requests=full, on="a"), dear, pod("small", on="b")])
    extender = serve(preempt=preempt)
    schedule(extender.config(nodeCacheCapable=has_cache))
    control_plane.create(pod("trial", requests=full, priorityClassName="urgent"))

    def leaving():
        return {each["metadata"]["name"] for each in control_plane.pods() if "deletionTimestamp" in each["metadata"]}

    wait_for(lambda: leaving() == {"dear", "small"})
    asked = extender.questions("preempt")[0]
    offered = asked["NodeNameToMetaVictims" if has_cache else "NodeNameToVictims"]
    [victim] = offered["a"]["Pods"]
    assert offered.keys() == {"a", "b"}
    assert (victim["UID"] if has_cache else victim["metadata"]["uid"]) == cheap["metadata"]["uid"]


def test_certificates_are_checked_both_ways(control_plane, serve, schedule):
    def extender_for(resource, server, **settings):
        return server.config(
            managedResources=[{"name": f"example.com/{resource}", "ignoredByScheduler": True}], **settings
        )

    def asking(resource):
        return pod(resource, requests={f"example.com/{resource}": "1"})

    certificate, key = control_plane.certificate, control_plane.key
    plain, mutual = (ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate) for _ in range(2))
    for tls in (plain, mutual):
        tls.load_cert_chain(certificate, key)
    mutual.verify_mode = ssl.CERT_REQUIRED
    anyone, strict = serve(tls=plain, filter=refusing()), serve(tls=mutual, filter=refusing())
    files = {"ca": certificate, "cert": certificate, "key": key}
    data = {f"{name}Data": b64encode(file.read_bytes()).decode() for name, file in files.items()}
    control_plane.create(node("a"))
    schedule(
        extender_for("files", strict, tlsConfig={f"{name}File": str(file) for name, file in files.items()}),
        extender_for("data", strict, tlsConfig=data),
        extender_for("unchecked", anyone, enableHTTPS=True),
        extender_for("untrusted", anyone),
        extender_for("misnamed", anyone, tlsConfig={"caFile": str(certificate), "serverName": "other.example.com"}),
        extender_for("anonymous", strict, tlsConfig={"caFile": str(certificate)}),
    )
    assert [lands(control_plane, asking(name)) for name in ("files", "data", "unchecked")] == ["a"] * 3
    for name in ("untrusted", "misnamed"):
        assert "has a certificate that is not trusted" in refusal(control_plane, asking(name))[1]
    assert refusal(control_plane, asking("anonymous"))[0] == "SchedulerError"
    assert len(anyone.asked) == 1 and len(strict.asked) == 2


def test_pages_show_the_verdicts_and_nothing_keeps_the_pod_or_the_password(control_plane, serve, start_berth):
    extender, password = serve(filter=refusing("a"), prioritize=preferring("c")), "open-sesame"
    control_plane.create_all(map(node, "abc"))
    config = extender.config(urlPrefix=f"http://berth:{password}@{extender.name}")
    berth = start_berth("--kubeconfig", control_plane.kubeconfig, policy=policy(extenders=[config]))
    assert lands(control_plane, pod_with_secret("web")) == "c"
    assert extender.asked[0].headers["Authorization"] == f"Basic {b64encode(f'berth:{password}'.encode()).decode()}"

    cookie = berth.log_in()
    wait_for(lambda: "no licence" in berth.request("/pods/default/web/", headers={"Cookie": cookie}).data.decode())
    assert f"Extender {extender.name}" in berth.page("/pods/default/web/", cookie)
    assert extender.url in berth.page("/admin/", cookie)
    berth.stop()
    kept = b"".join(file.read_bytes() for file in berth.data_dir.rglob("*") if file.is_file()) + berth.log.read_bytes()
    assert extender.name.encode() in kept and b"Traceback" not in berth.log.read_bytes()
    assert SECRET.encode() not in kept and password.encode() not in kept
