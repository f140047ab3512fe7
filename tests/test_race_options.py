"""A race takes up to half an hour, so what would spoil it is refused before it starts."""

import pytest

from benchmarks.race import read_options
from benchmarks.workloads import WORKLOADS


def options(monkeypatch, line):
    monkeypatch.setattr("sys.argv", ["race", *line.split()])
    return read_options()


def test_with_no_arguments_every_workload_runs_at_full_size(monkeypatch):
    chosen = options(monkeypatch, "")
    assert (chosen.workloads, chosen.nodes, chosen.pods) == (list(WORKLOADS), 5000, 5000)


def test_the_smallest_and_fullest_race_is_accepted(monkeypatch):
    chosen = options(monkeypatch, "backlog --nodes 10 --pods 10 --residents 1000")
    assert (chosen.workloads, chosen.nodes, chosen.pods, chosen.residents) == (["backlog"], 10, 10, 1000)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("replicas backlogg", "no such workload: backlogg"),
        ("--nodes 9", "--nodes must be at least 10"),
        ("--pods 9", "--pods must be at least 10"),
        ("--runs 0", "--runs must be at least 1"),
        ("--residents -1", "--residents must be at least 0"),
        ("--nodes 10 --residents 1001", "--residents may be at most 100 for each node"),
        ("--chart .", "--chart: . is not a file in a folder that exists"),
        ("--chart nowhere/race.svg", "--chart: nowhere/race.svg is not a file in a folder that exists"),
    ],
)
def test_a_bad_argument_is_refused_with_its_cause(monkeypatch, capsys, line, cause):
    with pytest.raises(SystemExit, match="2"):
        options(monkeypatch, line)
    assert capsys.readouterr().err.endswith(f"error: {cause}\n")
