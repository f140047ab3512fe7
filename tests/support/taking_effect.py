"""The API server stores some objects a moment before it acts on them, since it reads them from caches of its own."""

from tests.builders import pod
from tests.support.api_client import Refused
from tests.support.processes import wait_for


def is_served(client, definition):
    """`/apis` proves nothing: it lists a group before its kinds are served, and for a while after they are gone."""
    conditions = client.get(definition)["status"].get("conditions") or ()
    if not any((each["type"], each["status"]) == ("Established", "True") for each in conditions):
        return False
    spec = definition["spec"]
    roots = [f"/apis/{spec['group']}/{version['name']}" for version in spec["versions"]]
    try:
        return all(
            client.request("GET", root) and client.request("GET", f"{root}/{spec['names']['plural']}") for root in roots
        )
    except Refused:
        return False


def gives_its_priority(client, priority_class):
    probe = pod("probe", priorityClassName=priority_class["metadata"]["name"])
    try:
        admitted = client.request("POST", "/api/v1/namespaces/default/pods?dryRun=All", probe)
    except Refused as refusal:
        return "no PriorityClass" not in str(refusal)
    return admitted["spec"]["priority"] == priority_class["value"]


def grants_its_role(client, binding):
    role = {"apiVersion": binding["apiVersion"], "kind": "ClusterRole", "metadata": binding["roleRef"]}
    if not (rules := client.get(role)["rules"]):
        return True
    rule = rules[0]  # A role takes effect whole.
    asked = {"group": rule["apiGroups"][0], "resource": rule["resources"][0], "verb": rule["verbs"][0]}
    asked["name"] = rule.get("resourceNames", [""])[0]
    user = "system:serviceaccount:{namespace}:{name}".format(**binding["subjects"][0])
    review = {"spec": {"user": user, "resourceAttributes": asked}}
    return client.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"]


IN_EFFECT = {
    "CustomResourceDefinition": is_served,
    "PriorityClass": gives_its_priority,
    "ClusterRoleBinding": grants_its_role,
}


def wait_until_in_effect(client, manifest):
    if in_effect := IN_EFFECT.get(manifest["kind"]):
        wait_for(lambda: in_effect(client, manifest))


def wait_until_gone(client, manifest):
    def is_gone():
        try:
            return not client.get(manifest)
        except Refused as refusal:
            return refusal.status == 404

    wait_for(is_gone)
