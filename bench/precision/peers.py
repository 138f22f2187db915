"""The peers' ways to run a trained model: the fastest variants of each, and their losses."""

import importlib.metadata
import math
import sys
import tempfile
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from bench.precision.subject import Subject, kept
from bench.reports.machine import cpu_description, cpu_features, has_vnni
from bench.reports.precision import BASELINE
from bench.reports.results import Result
from bench.timing.engines import EngineFailed, output_of, peer_environment
from bench.timing.runners import Variant
from bench.timing.variants import Trials, candidates, named_sizes, try_out
from models.cache import provide_folder

PACKAGES = ("onnxruntime", "openvino", "nncf")
ACTIVATION_GROUP = 128
FINALISTS = 2
HOPELESS = 1.2  # Times the baseline's trial. The loss of so slow a model is of no interest.


@dataclass(frozen=True)
class Entrant:
    peer: str
    recipe: str | None = None
    """One of quantise.py."""
    full_weights: bool = False
    """They keep 8 bits where sums could saturate, as its kernels there are exact."""


FOR_ALL = {
    BASELINE: Entrant("onnxruntime"),
    "ORT static": Entrant("onnxruntime", "ort-static"),
    "NNCF static": Entrant("openvino", "nncf-static"),
}
FOR_TRANSFORMERS = {
    "ORT dynamic": Entrant("onnxruntime", "ort-dynamic"),
    "NNCF weights": Entrant("openvino", "nncf-weights", full_weights=True),
}
FOR_CONVOLUTIONS = {"ORT percentile": Entrant("onnxruntime", "ort-percentile")}
WITH_ACCURACY_CONTROL = {("mobilenet-v2", "host")}  # It takes minutes even there.


def has_bf16(target: str) -> bool:
    return target == "host" and bool(cpu_features() & {"avx512_bf16", "amx_bf16", "bf16"})


def saturates(target: str) -> bool:
    return target == "avx2" or ("avx2" in cpu_features() and not has_vnni())


def peer_versions() -> dict[str, str]:
    return {package: importlib.metadata.version(package) for package in PACKAGES}


def entrants(subject: Subject, target: str) -> dict[str, Entrant]:
    chosen = FOR_ALL | (FOR_TRANSFORMERS if subject.facts.transformer else FOR_CONVOLUTIONS)
    if saturates(target) and not subject.facts.transformer:
        chosen["ORT exact"] = Entrant("onnxruntime", "ort-percentile", full_weights=True)
    if (subject.name, target) in WITH_ACCURACY_CONTROL:
        chosen["NNCF controlled"] = Entrant("openvino", "nncf-controlled")
    if has_bf16(target):
        chosen["OpenVINO bf16"] = Entrant("openvino")
    return chosen


def peers_folder(subject: Subject) -> Path:
    return subject.folder / "-".join(["peers", *peer_versions().values()])


def quantised(subject: Subject, recipe: str, bits: int) -> list[Path]:
    def fill(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as home:
            command = [sys.executable, "-m", "bench.precision.quantise", recipe, subject.name]
            output_of(*command, str(bits), folder, env=peer_environment(Path(home)))

    folder = provide_folder(peers_folder(subject) / f"{recipe}-{bits}", fill)
    return sorted([*folder.glob("*.onnx"), *folder.glob("*.xml")])


def variants_of(subject: Subject, target: str, entrant: Entrant) -> dict[str, Variant]:
    sizes = named_sizes(subject.case)
    if not entrant.recipe:
        if entrant.peer == "openvino":
            return {"bf16": Variant(str(subject.model), sizes, float_type="bf16")}
        optimised = peers_folder(subject) / f"optimised-{target}.onnx"
        optimised.parent.mkdir(parents=True, exist_ok=True)
        return candidates(entrant.peer, subject.case, optimised)
    narrow = saturates(target) and not entrant.full_weights
    variants = {}
    for path in quantised(subject, entrant.recipe, 7 if narrow else 8):
        if entrant.peer == "onnxruntime":
            variants[path.stem] = Variant(str(path), narrow_weights=narrow)
            if sizes:
                variants[f"{path.stem}, static"] = replace(variants[path.stem], sizes=sizes)
        else:
            group = ACTIVATION_GROUP if entrant.recipe == "nncf-weights" else 0
            variants["with f32"] = Variant(str(path), sizes, activation_group=group)
            if has_bf16(target):
                variants["with bf16"] = replace(variants["with f32"], float_type="bf16")
    return variants


def judge(subject: Subject, peer: str, variant: Variant) -> dict[str, float]:
    return subject.judge(subject.outputs_of(peer, replace(variant, sizes={})))


def find_best(subject: Subject, target: str, entrant: Entrant, most_ms: float) -> Result:
    """Only the variants that take under `most_ms` are judged."""
    variants = {
        name: replace(variant, avx2_only=target == "avx2")
        for name, variant in variants_of(subject, target, entrant).items()
    }
    outcomes = try_out(entrant.peer, subject.case, variants)
    if all(isinstance(outcome, str) for outcome in outcomes.values()):
        raise EngineFailed(next(iter(outcomes.values())))
    finalists, losses = {}, {}
    for name, variant in Trials(variants, outcomes).finalists(FINALISTS).items():
        key = (variant.model, variant.float_type)
        if key not in losses and float(outcomes[name]) < most_ms:
            losses[key] = judge(subject, entrant.peer, variant)
        finalists[name] = {"settings": asdict(variant), "agreement": losses.get(key, {})}
    return {"peer": entrant.peer, "trials": outcomes, "finalists": finalists}


def baseline_ms(label: str, prepared: dict[str, Result]) -> float:
    """Zero for the baseline itself, which has no loss to find."""
    outcomes = prepared.get(BASELINE, {}).get("trials", {}).values()
    times = [ms for ms in outcomes if not isinstance(ms, str)]
    return 0 if label == BASELINE else min(times, default=math.inf)


def prepare_peers(subject: Subject, target: str) -> dict[str, Result]:
    """An entrant that fails has only "wrong", and is tried again the next time."""
    prepared: dict[str, Result] = {}
    for label, entrant in entrants(subject, target).items():
        path = peers_folder(subject) / target / f"{label}.json"
        find = partial(find_best, subject, target, entrant, HOPELESS * baseline_ms(label, prepared))
        try:
            prepared[label] = kept(path, [cpu_description(), len(subject.unseen)], find)
        except EngineFailed as error:
            prepared[label] = {"wrong": str(error).splitlines()[-1]}
            print(f"  {label} failed: {error}", file=sys.stderr)
    return prepared
