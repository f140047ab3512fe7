"""Manifests for dynamic resource allocation."""

from tests.builders import manifest, named, pod

DRIVER = "gpu.example.com"
OWN = f'device.attributes["{DRIVER}"]'


def cel(*expressions):
    return [{"cel": {"expression": expression}} for expression in expressions]


def device_class(name="gpu", driver=DRIVER, **spec):
    return manifest("DeviceClass", name, spec={"selectors": cel(f'device.driver == "{driver}"'), **spec})


def device(name, attributes=None, **fields):
    kinds = {bool: "bool", int: "int", str: "string"}
    typed = {key: one if isinstance(one, dict) else {kinds[type(one)]: one} for key, one in (attributes or {}).items()}
    return {"name": name, "attributes": typed, **fields}


def gpus(count, **attributes):
    return [device(f"gpu-{number}", attributes) for number in range(count)]


def amounts(**values):
    return {name: {"value": str(value)} for name, value in values.items()}


def resource_slice(node, devices, name=None, driver=DRIVER, generation=1, of=1, **spec):
    """Its pool has the node's name. `spec` may open it to other nodes."""
    access = {} if spec.keys() & {"allNodes", "nodeSelector", "perDeviceNodeSelection"} else {"nodeName": node}
    pool = {"name": node, "generation": generation, "resourceSliceCount": of}
    spec = {"driver": driver, "pool": pool, "devices": devices, **access, **spec}
    return manifest("ResourceSlice", name or f"{node}-{driver}", spec=spec)


def wish(*selectors, of_class="gpu", **fields):
    return {"deviceClassName": of_class, "selectors": cel(*selectors), **fields}


def claim_spec(*wishes, **devices):
    """A list of wishes is a prioritised list."""
    requests = [
        {"firstAvailable": [{"name": f"s{n}", **each} for n, each in enumerate(one)]}
        if isinstance(one, list)
        else {"exactly": one}
        for one in wishes or [wish()]
    ]
    return {"devices": {"requests": [{"name": f"r{n}", **each} for n, each in enumerate(requests)], **devices}}


def resource_claim(name, *wishes, **devices):
    return manifest("ResourceClaim", name, spec=claim_spec(*wishes, **devices))


def claim_template(name, *wishes, **devices):
    return manifest("ResourceClaimTemplate", name, spec={"spec": claim_spec(*wishes, **devices)})


def held(name, node, *devices, by="holder", **result):
    """A claim that is allocated, and reserved for the pod `by` if that is given."""
    results = [{"request": "r0", "driver": DRIVER, "pool": node, "device": each, **result} for each in devices]
    allocation = {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [named(node)]}}
    consumers = [{"resource": "pods", "name": by, "uid": f"default/{by}"}] if by else []
    return resource_claim(name) | {"status": {"allocation": allocation, "reservedFor": consumers}}


def claiming(name, *claims, **options):
    uses = [{"name": f"c{number}", "resourceClaimName": claim} for number, claim in enumerate(claims)]
    return pod(name, resourceClaims=uses, **options)
