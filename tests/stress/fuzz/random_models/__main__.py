"""Tests onnxc on random models. docs/testing.md explains the report."""

import argparse
import itertools
import os
import sys
from pathlib import Path

from random_models.engines import Setup
from random_models.reduction import kind_of, reduce
from random_models.tally import Tally
from random_models.workers import judge_seeds


def seed_range(text: str) -> range:
    first, _, end = text.partition(":")
    return range(int(first), int(end or int(first) + 1))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m random_models", description=__doc__)
    parser.add_argument("seeds", nargs="+", type=seed_range, help="SEED, or FIRST:END without END")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--gpu", action="store_true", help="on whichever NVIDIA driver is found")
    parser.add_argument(
        "--reduce", type=Path, metavar="FOLDER", help="shrink one failure of each kind into it"
    )
    options = parser.parse_args()

    tally = Tally(on_gpu=options.gpu)
    seeds = itertools.chain(*options.seeds)
    try:
        for seed, verdict in judge_seeds(seeds, options.jobs, on_gpu=options.gpu):
            tally.add(seed, verdict)
            if verdict.failure:
                setup = Setup.of_seed(seed, options.gpu)
                print(f"seed {seed} ({setup}): {verdict.failure}", flush=True)
            if tally.models % 1000 == 0:
                print(f"{tally.models} models so far", file=sys.stderr)
    except KeyboardInterrupt:
        print("Interrupted.")
    print(tally, flush=True)

    if options.reduce:
        for seed in {kind_of(failure): seed for seed, failure in tally.failures.items()}.values():
            small = reduce(seed, tally.failures[seed], options.reduce, on_gpu=options.gpu)
            print(f"seed {seed}: {small}", flush=True)
    shortfalls = tally.excess_waivers() + tally.gaps()
    for shortfall in shortfalls:
        print(f"Failed: {shortfall}")
    return int(bool(tally.failures or shortfalls))


if __name__ == "__main__":
    sys.exit(main())
