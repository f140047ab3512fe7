"""Berth's first command for one random stuck workload of each cause. `benchmarks.fixes` runs 200."""

from tests.stuck_workloads import CAUSES, try_fixes

JOB_KEPT_OUT_BY_ITS_OLD_PODS = 1195


def test_the_first_command_leaves_the_workload_whole_and_loses_no_pod(full_cluster, tmp_path):
    results = try_fixes(full_cluster, [*range(len(CAUSES)), JOB_KEPT_OUT_BY_ITS_OLD_PODS], tmp_path)

    assert [str(result) for result in results if result.lost or not (result.was_stuck and result.whole)] == []
