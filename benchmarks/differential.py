"""Forecasts against real controllers: `uv run python -m benchmarks.differential [--first SEED] [--seeds N]`."""

import argparse
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import msgspec

from tests.differential.forecasts import VERDICT, Game, compare, mix_of, play
from tests.differential.player import Player

LEAST_AGREEMENT = 0.98


def games_of(seeds, at_once, folder):
    """Plays those that `folder` has no record of."""
    paths = {seed: folder / f"{seed}.json" for seed in seeds}
    unplayed = [seed for seed in seeds if not paths[seed].exists()]
    for start in range(0, len(unplayed), at_once):
        began, batch = time.monotonic(), unplayed[start : start + at_once]
        with tempfile.TemporaryDirectory() as scratch, Player(Path(scratch)) as player:
            for game in play(player, batch, time.time):
                paths[game.seed].write_bytes(msgspec.json.encode(game))
        print(f"Played {len(batch)} seeds in {time.monotonic() - began:.0f} s.", flush=True)
    return [msgspec.json.decode(path.read_bytes(), type=Game) for path in paths.values()]


def report(games):
    comparisons = list(map(compare, games))
    for game, comparison in zip(games, comparisons, strict=True):
        for part, difference in comparison.differences.items():
            print(f"seed {game.seed} ({game.change.kind}), {part}: {difference}")
    agreeing = sum(not one.differences for one in comparisons)
    untied = [one for one in comparisons if not one.tied]
    print(f"Changes: {dict(Counter(game.change.kind for game in games))}")
    print(f"Real verdicts: {dict(mix_of(one.real for one in comparisons))}")
    print(f"Agree: {agreeing} of {len(games)}.")
    print(f"Without any tie: {sum(not one.differences for one in untied)} of {len(untied)} agree.")
    print(
        f"Left out for ties: {sum(len(one.tied - {VERDICT}) for one in comparisons)} of "
        f"{sum(len(one.real) - 1 for one in comparisons)} workloads, "
        f"and {sum(VERDICT in one.tied for one in comparisons)} verdicts."
    )
    print(f"With nothing left out: {sum(one.real == one.forecast for one in comparisons)} of {len(games)} agree.")
    return agreeing / len(games)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=400)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--at-once", type=int, default=50, help="how many share a control plane")
    parser.add_argument("--keep", type=Path, help="a folder for what the real cluster did, which a later run reuses")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        games = games_of(range(options.first, options.first + options.seeds), options.at_once, folder)
    sys.exit(report(games) < LEAST_AGREEMENT)


if __name__ == "__main__":
    main()
