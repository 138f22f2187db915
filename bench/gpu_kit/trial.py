"""One case from start to end: its export, the check of its outputs, and its times."""

import copy
import logging
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.gpu_kit import networks
from bench.gpu_kit.cases import Case
from bench.gpu_kit.engines import Compiled, Eager, Onnxc, configure_pytorch
from bench.gpu_kit.networks import Network
from bench.gpu_kit.turns import READY, Findings
from models.tensor_files import Feed, write_tensors
from models.zoo.compare import tensor_mismatch
from models.zoo.exporter import Rule, reference_session, rms, seed
from models.zoo.torch_tools import export

# Enough for cuDNN to choose its kernels, and for both compilers to record a graph and replay it.
FIRST_CALLS = 3
WARM_UP_SECONDS = 0.3
SECONDS = 1.0
# TF32 has float16's ten bits. In both, onnxc may be this many times as far off as PyTorch is in
# float16, since how much a network amplifies rounding is its own affair.
ROUNDING_MARGIN = 3
LARGEST_RMS = 0.1


def halved(feed: Feed) -> Feed:
    return {
        name: array.astype(np.float16) if array.dtype == np.float32 else array
        for name, array in feed.items()
    }


def distance(actual: np.ndarray, gold: np.ndarray) -> float:
    return float(np.linalg.norm(actual.astype(np.float64) - gold) / np.linalg.norm(gold))


def export_model(case: Case, network: Network, path: Path) -> Feed:
    """Writes the case's model, and returns what ONNX Runtime makes of its inputs in float32.

    Shapes are static, as they are for torch.compile. The older exporter would run the model on the
    CPU, and mixes up the types of attention in float16.
    """
    feed = network.feed
    export(network.module, path, feed, network.outputs, dynamo=True)
    gold = reference_session(path).run(network.outputs, feed)
    if case.precision == "f16":
        export(
            copy.deepcopy(network.module).half(), path, halved(feed), network.outputs, dynamo=True
        )
    return dict(zip(network.outputs, gold, strict=True))


def rules_for(case: Case, network: Network, gold: Feed) -> dict[str, Rule]:
    if case.precision == "f32":
        return dict.fromkeys(gold, network.rule)
    theirs = Eager(replace(case, precision="f16"), network).outputs()
    limits = {name: ROUNDING_MARGIN * distance(theirs[name], gold[name]) for name in gold}
    return {name: rms(float(np.fmin(limit, LARGEST_RMS))) for name, limit in limits.items()}


def mismatch(outputs: Feed, gold: Feed, rules: dict[str, Rule]) -> str | None:
    for name, array in outputs.items():
        if problem := tensor_mismatch(array.astype(np.float32), gold[name], rules[name]):
            return f"output '{name}': {problem}"
    return None


def median_ms(call: Callable[[], object], seconds: float) -> float:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def prepare_peer(peer: Eager, gold: Feed) -> None:
    for _ in range(FIRST_CALLS):
        outputs = peer.outputs()
    if problem := mismatch(outputs, gold, dict.fromkeys(gold, rms(LARGEST_RMS))):
        raise RuntimeError(problem)


def try_case(case: Case, work: Path) -> Iterator[Findings]:
    warnings.simplefilter("ignore")  # The exporter warns hundreds of times.
    logging.disable(logging.WARNING)
    configure_pytorch(case)
    seed(0)
    network: Network = getattr(networks, case.network)(case.samples, case.is_dry)
    path = case.model_in(work)
    path.parent.mkdir(parents=True, exist_ok=True)
    gold = export_model(case, network, path)
    rules = rules_for(case, network, gold)
    inputs, like = network.feed, gold
    if case.precision == "f16":
        inputs, like = halved(inputs), halved(like)
    write_tensors(path.parent, "input", inputs)

    own = Onnxc(case, path, inputs, like)
    first, *later = (own.outputs() for _ in range(FIRST_CALLS))
    yield {"error": max(distance(first[name], gold[name]) for name in gold)}
    if problem := mismatch(first, gold, rules):
        yield {"failure": problem}
        return
    if not all(np.array_equal(first[name], each[name]) for each in later for name in gold):
        yield {"failure": "a later call gives other bits than the first"}
        return
    yield {"matches": True}

    engines: dict[str, Callable[[], object]] = {"onnxc": own}
    for name, kind in {"eager": Eager, "compiled": Compiled}.items():
        try:
            peer = kind(case, network)
            prepare_peer(peer, gold)
            engines[name] = peer
        except Exception as error:  # The others can still be timed.
            yield {"failure": f"PyTorch, {name}: {type(error).__name__}: {error}"}
    if skipped := Compiled.skipped_graphs():
        yield {"remark": f"torch.compile leaves {skipped} parts out of its CUDA graphs"}

    yield READY
    for name, call in engines.items():
        if not case.is_dry:
            median_ms(call, WARM_UP_SECONDS)  # The card's clocks fall while it idles.
        yield {name: median_ms(call, 0 if case.is_dry else SECONDS)}
