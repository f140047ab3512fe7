"""Random small clusters, in which pods come and go. Each verdict and allocation is held against trying everything."""

import random
from collections import Counter
from itertools import combinations, product

import pytest

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.engine.scheduling.cycle import judge
from scheduler_core.engine.scheduling.reserve import reserve
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.policy.loading import parse_policy
from tests.builders import decode, node, policy
from tests.device_builders import (
    DRIVER,
    OWN,
    amounts,
    claiming,
    device,
    device_class,
    resource_claim,
    resource_slice,
    wish,
)

NODES, UNITS, SPEED, ROOT = "abc", 4, 3, f"{DRIVER}/root"
SELECTORS = {"true": lambda each: True, f"{OWN}.big": lambda each: each["big"]}


def random_device(rng, pool, number):
    kind = rng.choice(["plain", "plain", "part", "part", "shared"])
    return {
        "id": (pool, f"d{number}"),
        "big": rng.random() < 0.5,
        "root": rng.choice([0, 0, 1, 2, None]),
        "tainted": rng.random() < 0.15,
        "units": rng.randint(1, 3) if kind == "part" or (kind == "shared" and rng.random() < 0.3) else 0,
        "shared": kind == "shared",
    }


def slice_of(pool, devices):
    def published(each):
        attributes = {"big": each["big"]} | ({} if each["root"] is None else {"root": each["root"]})
        uses = [{"counterSet": "chip", "counters": amounts(units=each["units"])}] * bool(each["units"])
        taints = [{"key": "t", "effect": "NoSchedule"}] * each["tainted"]
        fields = {"capacity": amounts(speed=SPEED), "allowMultipleAllocations": each["shared"]}
        return device(each["id"][1], attributes, consumesCounters=uses, taints=taints, **fields)

    spec = {"sharedCounters": [{"name": "chip", "counters": amounts(units=UNITS)}]}
    return resource_slice(pool, list(map(published, devices)), **spec, **({} if pool in NODES else {"allNodes": True}))


def random_claim(rng, name):
    def random_wish(may_be_admin):
        fields = {"allocationMode": "All"} if rng.random() < 0.1 else {"count": rng.choice([1, 1, 2])}
        fields |= {"tolerations": [{"operator": "Exists"}]} if rng.random() < 0.3 else {}
        fields |= {"capacity": {"requests": {"speed": str(rng.randint(1, 2))}}} if rng.random() < 0.6 else {}
        return wish(rng.choice(list(SELECTORS)), adminAccess=may_be_admin and rng.random() < 0.1, **fields)

    count = rng.choice([1, 1, 2])
    wishes = [
        [random_wish(False), random_wish(False)] if rng.random() < 0.3 else random_wish(True) for _ in range(count)
    ]
    rule = {rng.choice(["matchAttribute", "distinctAttribute"]): ROOT, "requests": rng.choice([[], [], ["r0"]])}
    return resource_claim(name, *wishes, constraints=[rule] * (rng.random() < 0.4))


def first_allocation(claims, devices, in_use):
    """`in_use` has a device and an amount for each result. Returns (claim, request, device's id) for each pick."""

    def ways(claim, request):
        options = {f"{request['name']}/{each['name']}": each for each in request.get("firstAvailable", ())}
        for name, each in (options or {request["name"]: request["exactly"]}).items():
            selected = list(filter(SELECTORS[each["selectors"][0]["cel"]["expression"]], devices))
            asked = int(each["capacity"]["requests"]["speed"]) if "capacity" in each else SPEED
            # A shared device that has too little left is not among "all" devices.
            selected = [one for one in selected if not one["shared"] or asked + used_of(one, in_use) <= SPEED]
            for chosen in combinations(selected, each.get("count") or max(len(selected), 1)):
                yield [(claim, name, each, one) for one in chosen]

    requests = (list(ways(claim, request)) for claim in claims for request in claim["spec"]["devices"]["requests"])
    for way in product(*requests):
        if is_valid(picks := sum(way, []), claims, in_use):  # noqa: RUF017
            return [(claim["metadata"]["name"], name, one["id"]) for claim, name, _, one in picks]
    return None


def used_of(one, in_use):
    return sum(amount for other, amount in in_use if other is one)


def is_valid(picks, claims, in_use):
    used, taken_by = list(in_use), []
    for claim, _, each, one in picks:
        if one["tainted"] and "tolerations" not in each:
            return False
        is_used = any(other is one for other, _ in used)
        if not one["shared"] and ((id(claim), one["id"]) in taken_by if each["adminAccess"] else is_used):
            return False
        taken_by.append((id(claim), one["id"]))
        used.append((one, int(each["capacity"]["requests"]["speed"]) if "capacity" in each else SPEED))
        if one["shared"] and used_of(one, used) > SPEED:
            return False
    units = Counter()
    for one in {one["id"]: one for one, _ in used}.values():
        units[one["id"][0]] += one["units"]
    for claim in claims:
        for rule in claim["spec"]["devices"]["constraints"]:
            covered = tuple(rule["requests"] or ["r"])
            roots = [one["root"] for owner, name, _, one in picks if owner is claim and name.startswith(covered)]
            if None in roots or len(set(roots)) != (1 if "matchAttribute" in rule else len(roots)):
                return False
    return max(units.values()) <= UNITS


@pytest.mark.parametrize("seed", range(25))
def test_verdicts_and_allocations_are_those_of_brute_force(seed):
    rng, profile = random.Random(seed), parse_policy(policy({})).profiles["berth"]
    pools = {pool: [random_device(rng, pool, n) for n in range(rng.randint(2, 5))] for pool in NODES}
    pools["shared"] = [random_device(rng, "shared", 0)]
    cluster = Cluster.of(map(decode, [device_class(), *map(node, NODES), *(slice_of(*each) for each in pools.items())]))
    models, placed = [[random_claim(rng, "") for _ in range(rng.choice([1, 1, 2]))] for _ in range(5)], []

    for number in range(20):
        if placed and rng.random() < 0.4:
            cluster.unreserve(placed.pop(rng.randrange(len(placed))).uid)
        results = [each for claim in cluster.store[ResourceClaim].values() for each in claim.results]
        if (pool := rng.choice(list(pools))) not in {each.pool for each in results}:
            pools[pool] = [random_device(rng, pool, n) for n in range(len(pools[pool]))]
            cluster.apply(decode(slice_of(pool, pools[pool])))
        by_id = {one["id"]: one for devices in pools.values() for one in devices}
        in_use = [(by_id[r.id[1:]], int(r.consumed_capacity.get("speed", 0))) for r in results if not r.admin_access]
        model = rng.choice(models)
        names = [f"c{number}-{n}" for n in range(len(model))]
        claims = [each | {"metadata": each["metadata"] | {"name": n}} for each, n in zip(model, names, strict=True)]
        subject = decode(claiming(f"p{number}", *names))
        for obj in (*map(decode, claims), subject):
            cluster.apply(obj)

        verdict = judge(subject, profile, cluster)
        expected = {name: first_allocation(claims, pools[name] + pools["shared"], in_use) for name in NODES}
        assert [cluster.nodes.names[row] for row in verdict.rows] == [name for name in NODES if expected[name]]
        assert all(verdict.failures(row)[0].detail for row, name in enumerate(NODES) if not expected[name])
        if verdict.fits:
            chosen = verdict.chosen
            with cluster.transaction():  # What is undone must leave nothing behind.
                reserve(subject, int(verdict.rows[0]), profile, cluster)
            reserve(subject, verdict.chosen_row, profile, cluster)
            placed.append(subject)
            written = [cluster.store[ResourceClaim][f"default/{name}"] for name in names]
            assert [(c.name, r.request, r.id[1:]) for c in written for r in c.results] == expected[chosen]
