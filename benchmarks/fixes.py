"""Whether fixes end the problem on a real control plane: `uv run python -m benchmarks.fixes [--seeds N]`."""

import argparse
import sys
import tempfile
from pathlib import Path

from tests.stuck_workloads import try_fixes
from tests.support.full_cluster import FullCluster

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--first", type=int, default=1000, help="the first seed")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, FullCluster(Path(folder)) as cluster:
        results = try_fixes(cluster, range(options.first, options.first + options.seeds), Path(folder))
    print(*results, sep="\n")
    stuck = [result for result in results if result.was_stuck]
    whole, lost = sum(result.whole for result in stuck), sum(bool(result.lost) for result in results)
    print(f"{len(stuck)} of {len(results)} were stuck, {sum(bool(result.summary) for result in stuck)} got a command,")
    print(f"{whole} ended whole, and {lost} lost a pod.")
    sys.exit(bool(lost) or whole < 0.98 * len(stuck))
