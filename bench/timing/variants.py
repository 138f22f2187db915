"""Tries the ways in which a peer can run a case. What is found is kept in the cache folder."""

import json
import math
import sys
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import onnx

from bench.reports.machine import cpu_name
from bench.reports.results import write_atomically
from bench.timing.cases import Case
from bench.timing.engines import EngineFailed, Peer, output_of
from bench.timing.runners import Variant, version_of
from models.cache import CACHE
from models.tensor_files import read_feed

OPTIMISER = Path(__file__).resolve().with_name("optimise_transformer.py")
CLOSE = 1.1
TRIAL_ROUNDS = 4
TRIAL_SECONDS = 0.1
LONG_RUN_MS = 1000  # Such a run is steady enough for one to decide.
VERY_LONG_RUN_MS = 10_000  # Here the first run will do, with all that it sets up.


@dataclass(frozen=True)
class Trials:
    variants: dict[str, Variant]
    outcomes: dict[str, float | str]
    """Each variant's CPU time in milliseconds, or what went wrong with it."""

    def finalists(self, most: int) -> dict[str, Variant]:
        """The best, and those too close to it to rule out. With none right, the first variant."""
        times = {label: ms for label, ms in self.outcomes.items() if not isinstance(ms, str)}
        ranked = sorted(times, key=times.__getitem__) or list(self.variants)[:1]
        best = times.get(ranked[0], math.inf)
        rivals = [label for label in ranked[1:most] if times[label] < CLOSE * best]
        labels = ranked[:1] + (rivals if best < LONG_RUN_MS else [])
        return {label: self.variants[label] for label in labels}


def named_sizes(case: Case) -> dict[str, int]:
    """The size of each named dimension of the inputs, or nothing if the shapes change."""
    shapes = [{name: x.shape for name, x in read_feed(path).items()} for path in case.data_sets]
    if any(other != shapes[0] for other in shapes):
        return {}
    sizes: dict[str, set[int]] = {}
    for value in onnx.load(case.model, load_external_data=False).graph.input:
        dims = value.type.tensor_type.shape.dim
        for dim, size in zip(dims, shapes[0].get(value.name, ()), strict=False):
            if dim.dim_param:
                sizes.setdefault(dim.dim_param, set()).add(size)
    return {name: found.pop() for name, found in sizes.items() if len(found) == 1}


def candidates(peer: str, case: Case, optimised: Path) -> dict[str, Variant]:
    if peer == "xnnpack":
        return {"converted": Variant(str(case.tflite))}
    variants = {"as exported": Variant(str(case.model))}
    if peer == "onnxruntime" and case.transformer:
        try:
            output_of(sys.executable, OPTIMISER, case.model, case.transformer, optimised)
        except EngineFailed as error:
            print(f"  no optimised variant: {str(error).splitlines()[-1]}", file=sys.stderr)
        else:
            variants["optimised"] = Variant(str(optimised))
    if peer == "openvino" and case.quantised:
        variants["as floats"] = Variant(str(case.model), as_floats=True)
    if sizes := named_sizes(case):
        variants |= {
            f"{label}, static".removeprefix("as exported, "): replace(variant, sizes=sizes)
            for label, variant in variants.items()
        }
    return variants


def try_out(peer: str, case: Case, variants: dict[str, Variant]) -> dict[str, float | str]:
    """Compares CPU time on one thread, which other work on the machine disturbs least."""
    times: dict[str, float] = {}
    faults: dict[str, str] = {}
    with ExitStack() as stack:
        engines = {}
        for label, variant in variants.items():
            engine = Peer(peer, variant, replace(case, callers=1), threads=1, cpu_time=True)
            stack.callback(engine.close)
            try:
                times[label] = engine.check()["first_run_ms"]
            except EngineFailed as error:
                faults[label] = str(error)
                continue
            if engine.wrong:
                faults[label] = engine.wrong
            else:
                engines[label] = engine
        for index in range(TRIAL_ROUNDS if engines else 0):
            if min(times.values()) > (LONG_RUN_MS if index else VERY_LONG_RUN_MS):
                break
            for label, engine in engines.items():
                times[label] = min(times[label], engine.turn(TRIAL_SECONDS)["min_ms"])
    return {label: faults.get(label) or times[label] for label in variants}


def provide_trials(peer: str, name: str, case: Case) -> Trials:
    path = CACHE / "bench/trials" / name / f"{peer}.json"
    files = [case.model, *case.data_sets]
    key = [cpu_name(), version_of(peer), [f.stat().st_mtime_ns for f in files]]
    with suppress(OSError, ValueError):
        kept = json.loads(path.read_text())
        variants = {label: Variant(**fields) for label, fields in kept["variants"].items()}
        if kept["key"] == key and all(Path(each.model).exists() for each in variants.values()):
            return Trials(variants, kept["outcomes"])
    print(f"  trying the variants of {peer}", file=sys.stderr)
    path.parent.mkdir(parents=True, exist_ok=True)
    variants = candidates(peer, case, path.with_suffix(".onnx"))
    trials = Trials(variants, try_out(peer, case, variants) if len(variants) > 1 else {})
    write_atomically(path, json.dumps({"key": key} | asdict(trials), indent=1))
    return trials
