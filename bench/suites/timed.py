"""Checks and times onnxc and its peers on a suite of models, and stores the tables."""

import argparse
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from bench import BUILT_COMMAND
from bench.reports.manual import refresh_manual
from bench.reports.ratios import timed
from bench.reports.results import Result, read_results, result_file, write_page, write_results
from bench.reports.tables import markdown
from bench.suites.catalog import SUITES
from bench.timing.engines import EngineFailed
from bench.timing.measure import Settings, measure
from bench.timing.runners import RUNNERS
from bench.timing.variants import provide_trials


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="default: all of the suite's cases")
    add("--onnxc", type=Path, default=BUILT_COMMAND, help="default: build/bin/onnxc")
    add("--peers", nargs="*", choices=RUNNERS, help="default: the suite's")
    add("--threads", type=int, nargs="+", default=[1, 2], help="default: 1 2")
    add("--seconds", type=float, default=0.4, help="for each turn; default: %(default)s")
    add("--rounds", type=int, default=3, help="default: %(default)s")
    add(
        "--patience",
        type=float,
        default=8,
        help="seconds after which no further round starts; default: %(default)s",
    )
    add("--finalists", type=int, default=2, help="a peer's variants in the first round; default: 2")
    add("--results", type=Path, help="update this JSON file, and nothing in the checkout")
    add("--resume", action="store_true", help="skip the cases that the file has times for")
    add("--prepare", action="store_true", help="only build the cases and try the peers' variants")


def run_case(args: argparse.Namespace, name: str, peers: Sequence[str]) -> Result:
    settings = Settings(
        args.onnxc.resolve(), args.threads, args.seconds, args.rounds, args.patience, args.finalists
    )
    start = time.monotonic()
    print(name, file=sys.stderr)
    try:
        case = SUITES[args.suite].provide(name)
        able = [peer for peer in peers if peer != "xnnpack" or case.tflite]
        trials = {peer: provide_trials(peer, name, case) for peer in able}
        result = {} if args.prepare else measure(settings, case, trials)
    except (EngineFailed, subprocess.CalledProcessError) as error:
        print(f"  failed: {error}", file=sys.stderr)
        return {"failure": str(error)}
    print(f"  done in {time.monotonic() - start:.0f} s", file=sys.stderr)
    return result


def update_manual(results: dict[str, Result], page: Path) -> None:
    names = SUITES["zoo"].names
    if missing := [name for name in names if name not in timed(results)]:
        print(f"the manual stays as it is: {', '.join(missing)} not timed", file=sys.stderr)
    else:
        refresh_manual({name: results[name] for name in names}, page)
        print("wrote docs/speed.svg, docs/performance.md and README.md", file=sys.stderr)


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    add_arguments(parser)
    args = parser.parse_intermixed_args(argv)
    suite = SUITES[args.suite]
    names = args.names or suite.names
    peers = suite.peers if args.peers is None else args.peers
    # Runs with other peers or threads have other files, so that none replaces another's results.
    title = "-".join([args.suite, *sorted(peers), "threads", *map(str, sorted(args.threads))])
    path = args.results or result_file(f"{title}.json")
    if not all(value > 0 for value in (args.rounds, args.finalists, args.seconds, *args.threads)):
        parser.error("--threads, --seconds, --rounds and --finalists must be positive")
    if not names or not all(map(suite.has, names)):
        parser.error(f"the cases of this suite are named {suite.naming()}")
    if not args.prepare and not args.onnxc.is_file():
        parser.error(f"there is no program {args.onnxc}")
    try:
        results = read_results(path) if path.exists() else {}
    except (OSError, ValueError) as error:
        parser.error(f"cannot update {path}: {error}")

    failed = False
    for name in names:
        if args.resume and "threads" in results.get(name, {}):
            continue
        result = run_case(args, name, peers)
        failed |= "failure" in result
        if not args.prepare:
            results[name] = result
            write_results(path, results)
    if not args.prepare:
        print(markdown({name: results[name] for name in names}))
        if not args.results:
            page = write_page(title, markdown(results))
            if args.suite == "zoo" and peers:
                update_manual(results, page)
    return 1 if failed else 0
