"""Measures the speed and the loss of trained models in fewer bits, in onnxc and in its peers."""

import argparse
import math
import sys
from contextlib import ExitStack, closing
from pathlib import Path

from bench import BUILT_COMMAND
from bench.precision.ours import Programs
from bench.precision.peers import FINALISTS, has_bf16, judge, peer_versions, prepare_peers
from bench.precision.subject import Subject
from bench.reports.machine import cpu_description, cpu_features
from bench.reports.precision import BASELINE, PRECISIONS, TARGETS, markdown, own_label
from bench.reports.precision_manual import refresh_manual
from bench.reports.results import (
    ONNXC,
    Result,
    read_results,
    result_file,
    write_page,
    write_results,
)
from bench.timing.engines import Engine, EngineFailed, Final, Onnxc, Peer
from bench.timing.measure import Settings, alternate, build_of, on_one_cpu
from bench.timing.runners import Variant
from models.trained.provide import MODELS


def available_targets() -> list[str]:
    """On a CPU that has nothing after AVX2, the host is that target."""
    return list(TARGETS) if cpu_features() & {"avx512f", "avx_vnni"} else ["host"]


def precisions_for(target: str, chosen: list[str]) -> list[str]:
    return [precision for precision in chosen if precision != "bf16" or has_bf16(target)]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, targets = parser.add_argument, available_targets()
    add("names", nargs="*", metavar="NAME", help=f"default: {', '.join(MODELS)}")
    add("--onnxc", type=Path, default=BUILT_COMMAND, help="default: build/bin/onnxc")
    add("--targets", nargs="+", choices=targets, default=targets, help="default: all")
    add("--precisions", nargs="*", choices=PRECISIONS, default=PRECISIONS, help="default: all")
    add("--seconds", type=float, default=0.3, help="for each turn; default: %(default)s")
    add("--rounds", type=int, default=3, help="default: %(default)s")
    add("--results", type=Path, help="update this JSON file, and nothing in the checkout")
    add("--resume", action="store_true", help="skip the cases that the file has all times for")
    add("--prepare", action="store_true", help="only quantise, tune and find the losses")
    add("--keep-maps", action="store_true", help="reuse the maps that another build has tuned")


def take_turns(args: argparse.Namespace, programs: Programs, prepared: dict[str, Result]) -> Result:
    case = programs.subject.case
    ready = {label: found for label, found in prepared.items() if "wrong" not in found}
    engines: dict[str, Engine] = {
        label: Onnxc(args.onnxc, programs.path(precision), case, threads=1)
        for precision in PRECISIONS
        if (label := own_label(precision)) in ready
    }
    with ExitStack() as stack:
        peers = []

        def start(peer: str, finalist: Result) -> Peer:
            variant = Variant(**finalist["settings"])
            peers.append(stack.enter_context(closing(Peer(peer, variant, case, threads=1))))
            return peers[-1]

        finals = {
            label: Final({name: start(found["peer"], f) for name, f in found["finalists"].items()})
            for label, found in ready.items()
            if "peer" in found
        }
        for peer in peers:
            peer.wait_until_loaded()
        stack.enter_context(on_one_cpu(peers))
        settings = Settings(args.onnxc, [1], args.seconds, args.rounds, math.inf, FINALISTS)
        run = alternate(settings, {**engines, **finals}, callers=1, threads=1)
    merged = {label: found | run["engines"].get(label, {}) for label, found in prepared.items()}
    baseline_ms = merged[BASELINE].get("min_ms", math.inf)
    for label, final in finals.items():
        found = merged[label]
        winner = found.pop("finalists")[final.winner]
        found |= {"variant": final.winner} | winner["agreement"]
        if "loss" not in found and found.get("min_ms", math.inf) < baseline_ms:  # Its trial misled.
            found |= judge(programs.subject, found["peer"], Variant(**winner["settings"]))
    return run | {"engines": merged}


def run_case(args: argparse.Namespace, name: str, target: str) -> Result:
    print(f"{name}, {target}", file=sys.stderr)
    subject = Subject(name)
    programs = Programs(args.onnxc, subject, target, args.keep_maps)
    prepared = prepare_peers(subject, target)
    for precision in precisions_for(target, args.precisions):
        try:
            prepared[own_label(precision)] = programs.prepare(precision)
        except EngineFailed as error:
            print(f"  {own_label(precision)} failed: {error}", file=sys.stderr)
            prepared[own_label(precision)] = {"wrong": str(error).splitlines()[-1]}
    if args.prepare:
        for label, found in prepared.items():
            if "loss" in found:
                print(f"  {label} loses {found['loss']:.2%}", file=sys.stderr)
        return {"threads": {"1": {"engines": prepared}}}
    return {
        "model": name,
        "target": target,
        "machine": cpu_description(),
        "versions": {ONNXC: build_of(args.onnxc)} | peer_versions(),
        "turns": f"{args.rounds} rounds of {args.seconds:g} s",
        "threads": {"1": take_turns(args, programs, prepared)},
    }


def has_all(result: Result, target: str, precisions: list[str], field: str) -> bool:
    if "threads" not in result:
        return False
    engines = result["threads"]["1"]["engines"]
    return all(field in engines.get(own_label(p), {}) for p in precisions_for(target, precisions))


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    add_arguments(parser)
    args = parser.parse_intermixed_args(argv)
    args.onnxc = args.onnxc.resolve()
    if unknown := [name for name in args.names if name not in MODELS]:
        parser.error(f"no model named {', '.join(unknown)}; there are {', '.join(MODELS)}")
    if args.seconds <= 0 or args.rounds <= 0:
        parser.error("--seconds and --rounds must be positive")
    if (args.precisions or not args.prepare) and not args.onnxc.is_file():
        parser.error(f"there is no program {args.onnxc}")
    path = args.results or result_file("precision.json")
    try:
        results = read_results(path) if path.exists() else {}
    except (OSError, ValueError) as error:
        parser.error(f"cannot update {path}: {error}")

    failed = False
    cases = {f"{n}, {t}": (n, t) for n in args.names or MODELS for t in args.targets}
    for case, (name, target) in cases.items():
        if args.resume and has_all(results.get(case, {}), target, args.precisions, "min_ms"):
            continue
        try:
            result = run_case(args, name, target)
        except EngineFailed as error:
            print(f"  failed: {error}", file=sys.stderr)
            result = {"failure": str(error)}
        failed |= not has_all(result, target, args.precisions, "loss")
        if not args.prepare:
            results[case] = result
            write_results(path, results)
    if not args.prepare:
        print(markdown({case: results[case] for case in cases}))
        if not args.results:
            publish(results)
    return int(failed)


def publish(results: dict[str, Result]) -> None:
    cases = {f"{name}, {target}": target for target in available_targets() for name in MODELS}
    ordered = {case: results[case] for case in cases if case in results}
    page = write_page("precision", markdown(ordered))
    if missing := [
        case
        for case, target in cases.items()
        if not has_all(results.get(case, {}), target, PRECISIONS, "min_ms")
    ]:
        print(f"the manual stays as it is: {'; '.join(missing)} not all timed", file=sys.stderr)
    else:
        refresh_manual(ordered, page)
        print("wrote docs/performance.md and README.md", file=sys.stderr)
