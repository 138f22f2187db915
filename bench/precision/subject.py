"""A trained model as the precision suite sees it, and the cache of all that is slow to find."""

import json
import sys
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from bench.precision.loss import agreement
from bench.reports.results import Result, write_atomically
from bench.timing.cases import FINITE, Case, provide_data_sets
from bench.timing.engines import EngineFailed, Peer
from bench.timing.runners import Variant
from models.cache import CACHE, provide_folder
from models.trained.provide import MODELS, provide, read_sample

# Each of its samples has 1,500 vectors.
JUDGED_SAMPLES = {"whisper-tiny-encoder": 32}


def kept(path: Path, key: list[object], find: Callable[[], Result]) -> Result:
    """What `find` returned when it was last called with this key."""
    with suppress(OSError, ValueError):
        stored = json.loads(path.read_text())
        if stored["key"] == key:
            return dict(stored["found"])
    print(f"  preparing {path.parent.name}: {path.stem}", file=sys.stderr)
    found = find()
    write_atomically(path, json.dumps({"key": key, "found": found}, indent=1))
    return found


class Subject:
    def __init__(self, name: str) -> None:
        self.name, self.facts = name, MODELS[name]
        [self.source] = provide([name])
        self.model = self.source / "model.onnx"
        self.unseen = sorted(self.source.glob("unseen/*.npz"))[: JUDGED_SAMPLES.get(name)]
        edition = f"{name}-{self.model.stat().st_mtime_ns}"
        self.folder = CACHE / "bench/precision" / edition
        # The loss says how right an engine is, so the timed run need only be finite.
        timed = provide_data_sets(
            edition, self.model, lambda: [read_sample(self.unseen[0])], FINITE
        )
        self.case = Case(self.model, timed, transformer=self.facts.transformer)

    def outputs_of(self, peer: str, variant: Variant) -> list[np.ndarray]:
        with closing(Peer(peer, variant, self.case, threads=1)) as engine:
            return engine.first_outputs(self.unseen)

    @cached_property
    def references(self) -> list[np.ndarray]:
        def fill(folder: Path) -> None:
            outputs = self.outputs_of("onnxruntime", Variant(str(self.model)))
            np.savez(folder / "outputs.npz", *outputs)

        folder = provide_folder(self.folder / f"references-{len(self.unseen)}", fill)
        return list(read_sample(folder / "outputs.npz").values())

    def judge(self, outputs: Sequence[np.ndarray]) -> dict[str, float]:
        try:
            return agreement(self.facts.output, self.references, outputs)
        except ValueError as error:
            raise EngineFailed(str(error)) from error
