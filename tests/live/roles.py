"""Service accounts that may do only so much."""

RBAC = "rbac.authorization.k8s.io"
READ = ["get", "list", "watch"]
EVERYTHING = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}


def token_allowed_to(plane, name, *rules):
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": "default"}}
    common = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": name}}
    subjects = [{"kind": "ServiceAccount", **account["metadata"]}]
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": name}
    plane.create(common | {"kind": "ClusterRole", "rules": list(rules)})
    plane.create(common | {"kind": "ClusterRoleBinding", "subjects": subjects, "roleRef": role})
    plane.create(account)
    return plane.token_of(account)


def kubeconfig_allowed_to(plane, name, *rules):
    user = {"token": token_allowed_to(plane, name, *rules)}
    return plane.write_kubeconfig(plane.folder / f"kubeconfig-{name}", user=user)


def reading(*resources):
    return {"apiGroups": ["*"], "resources": list(resources), "verbs": READ}
