from urllib.parse import quote

from scheduler_core.objects.node import ZONE
from tests.builders import node, owned_by, pod, service
from tests.stage import Stage

MARKUP = "\"'><img src=x>"


def test_text_from_the_cluster_or_the_address_stays_text(get):
    """No API server takes such names, but a dump can hold them."""
    labels, here = {ZONE: MARKUP, "pod-template-hash": MARKUP}, {"namespace": MARKUP}
    stage = Stage(
        node(MARKUP, labels),
        node("tainted", taints=[{"key": MARKUP, "effect": "NoSchedule"}]),
        service(MARKUP, labels, **here),
        pod(MARKUP, labels, meta=here),
        *(pod(name, meta=here | owned_by("Job", MARKUP), nodeSelector={MARKUP: MARKUP}) for name in "ab"),
        pod("gated", schedulingGates=[{"name": MARKUP}]),
    )
    stage.wait(2)
    stage.worker(problem=MARKUP, forbidden_kinds=[MARKUP])
    name = quote(MARKUP)
    lists = ["/", "/workloads/", "/pods/", "/nodes/", "/services/", "/decisions/", "/status-updates/"]
    details = [f"/pods/{name}/{name}/", f"/pods/{name}/a/", f"/nodes/{name}/", f"/services/{name}/{name}/"]
    details.append(f"/workloads/{name}/job/{name}/")
    everything = dict.fromkeys(["q", "node", "namespace", "owner", "cause", "selector", "sort", "pod"], MARKUP)
    for path in lists + details:
        for query in ({}, everything):
            page = get(path, query)
            assert page.status_code == 200
            assert b"&lt;img src=x&gt;" in page.content
            assert b"<img src=x" not in page.content, path
