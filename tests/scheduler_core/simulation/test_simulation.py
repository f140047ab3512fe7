from random import Random

import pytest

from scheduler_core.errors import BadInput
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.storage import PersistentVolume, PersistentVolumeClaim
from scheduler_core.objects.workloads import Job, ReplicaSet, WorkloadRef
from scheduler_core.simulation.simulation import Simulation
from tests import storage_builders as storage
from tests.advising import DEFAULT, NOW, budget, deployment, workload
from tests.builders import decode, node

WEB = WorkloadRef("Deployment", "default", "web")


def settled(*manifests, run_seconds=None):
    simulation = Simulation(list(map(decode, manifests)), DEFAULT, NOW)
    simulation.kubelets.run_seconds = lambda pod: run_seconds
    simulation.settle()
    return simulation


def watch_states(simulation):
    states = []
    simulation.world.watch(Pod, lambda old, new: states.append(simulation.controllers.state_of(WEB)))
    return states


@pytest.mark.parametrize("seed", range(20))
def test_a_rollout_stays_within_its_bounds_and_ends_whole(seed):
    dice = Random(seed)
    replicas, surge = dice.randint(1, 9), dice.randint(0, 3)
    down = dice.randint(0 if surge else 1, 3)
    strategy = {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": down}}
    old, new = (workload("Deployment", "web", replicas, cpu, strategy=strategy) for cpu in ("100m", "200m"))
    simulation = settled(node("a"), old)
    states = watch_states(simulation)

    simulation.apply(decode(new))
    simulation.settle()

    assert max(len(state.pods) for state in states) <= replicas + surge
    assert min(state.available for state in states) == max(replicas - down, 0)
    assert (states[-1].whole, len(simulation.world.all(ReplicaSet))) == (True, 1)


@pytest.mark.parametrize("least", [1, 3, 4])
def test_a_drain_never_takes_a_workload_below_its_budget(least):
    simulation = settled(node("a"), deployment("web", 5, "100m"), budget("web", "web", minAvailable=least))
    states = watch_states(simulation)

    simulation.world.put(decode(node("b")))
    drain = simulation.drain([decode(node("a"))])
    simulation.settle()

    assert (min(state.available for state in states), drain.blocked) == (least, [])
    assert {pod.spec.node_name for pod in states[-1].pods} == {"b"}


def test_an_indexed_job_runs_each_index_once_and_the_clock_jumps():
    job = workload("Job", "train", 2, completions=5, completionMode="Indexed")

    simulation = settled(node("a"), job, run_seconds=86_400)

    indexes = sorted(pod.labels["batch.kubernetes.io/job-completion-index"] for pod in simulation.world.all(Pod))
    assert (indexes, simulation.world.get(Job, "default/train").finished) == (list("01234"), True)
    assert round((simulation.now - NOW) / 86_400) == 3


def test_an_ephemeral_claim_and_its_volume_go_with_their_pod():
    volume = {
        "name": "tmp",
        "ephemeral": {"volumeClaimTemplate": {"spec": storage.claim("x", storage_class="ssd")["spec"]}},
    }
    simulation = settled(node("a"), storage.late_class("ssd"), deployment("web", 2, volumes=[volume]))

    simulation.controllers.scale(WEB, 1)
    simulation.settle()

    assert [len(simulation.world.all(kind)) for kind in (Pod, PersistentVolumeClaim, PersistentVolume)] == [1, 1, 1]


def test_too_many_replicas_are_refused():
    with pytest.raises(BadInput, match="limit of 150,000 replicas"):
        settled(deployment("web", 2_000_000_000))
