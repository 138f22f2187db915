"""Finds the fastest precision map whose loss is within a budget. See docs/tune.md."""

import json
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Unpack

from onnxc import _core
from onnxc._keywords import CompileKeywords, FilePath
from onnxc._program import ModelSource, as_text, open_model
from onnxc._samples import Samples, feeds_in, may_borrow

LossFunction = Callable[[dict[str, Any], dict[str, Any]], float]
"""One sample's loss, from the float32 model's outputs and the tuned model's, by name."""


@dataclass(frozen=True)
class OutputLoss:
    name: str
    metric: str
    loss: float
    loss_bound: float
    top1_agreement: float | None


@dataclass(frozen=True)
class TunedLayer:
    name: str
    precision: str
    why_spared: str | None


class Tuning:
    """A precision map, and what it does. Losses are those on the held-out samples."""

    def __init__(self, tuned: _core.Tuned) -> None:
        self._tuned = tuned
        facts = json.loads(tuned.json())
        self.metric: str = facts["metric"]
        self.loss: float = facts["loss"]
        self.loss_bound: float = facts["loss_bound"]
        self.search_samples: int = facts["search_samples"]
        self.held_out_samples: int = facts["held_out_samples"]
        # These three are None if this machine does not run the target.
        self.ms_before: float | None = facts["ms_before"]
        self.ms_after: float | None = facts["ms_after"]
        self.speedup: float | None = facts["speedup"]
        self.bytes_before: int = facts["bytes_before"]
        self.bytes_after: int = facts["bytes_after"]
        self.outputs = [OutputLoss(**each) for each in facts["outputs"]]
        self.layers = [TunedLayer(**each) for each in facts["layers"]]
        self.spared = [layer for layer in self.layers if layer.why_spared]

    def save(self, path: FilePath) -> None:
        """Writes the precision map, which any interface takes as its `precision`."""
        self._tuned.save(path)

    def save_report(self, path: FilePath) -> None:
        """Writes one HTML page, with a plot of speed against loss."""
        self._tuned.save_report(path)

    def __repr__(self) -> str:
        return self._tuned.text().rstrip()


def _reporter(progress: bool | Callable[[str], object]) -> Callable[[str], object]:
    if callable(progress):
        return progress
    start = time.monotonic()

    def show(line: str) -> None:
        if progress:
            print(f"tuning [{time.monotonic() - start:5.1f} s] {line}", file=sys.stderr)

    return show


def tune(
    model: ModelSource,
    samples: Samples,
    max_loss: float = 0.01,
    *,
    metric: str | LossFunction | None = None,
    outputs: Iterable[str] = (),
    progress: bool | Callable[[str], object] = True,
    **options: Unpack[CompileKeywords],
) -> Tuning:
    """Picks each layer's precision, so that the model is fastest within a loss of `max_loss`.

    `samples` are unlabelled inputs: a path, arrays that are stacked along a first axis, or an
    iterable of feeds. A feed is a dict by name, a tuple in the inputs' order, or one array.
    Loss is disagreement with the float32 model on the `outputs` (by default all), by a metric that
    is picked for each, or named ("top1", "divergence", "cosine", "relative"), or a function.
    Raises `onnxc.Error` if nothing that is faster than float32 meets the budget.
    """

    def loss_of(reference: dict[str, Any], tuned: dict[str, Any]) -> float:
        assert callable(metric)
        return float(metric(reference, tuned))

    if not (metric is None or isinstance(metric, str) or callable(metric)):
        raise TypeError(f"a metric is a name or a function, not {type(metric).__name__}")
    source = open_model(model).parse("", {}, {})
    has_one_input = _core.count_inputs(source) - len(source.initialized_inputs()) == 1
    tuned = _core.tune(
        source,
        as_text(options),
        feeds_in(samples, has_one_input),
        may_borrow(samples),
        float(max_loss),
        loss_of if callable(metric) else metric,
        [outputs] if isinstance(outputs, str) else outputs,
        _reporter(progress),
    )
    return Tuning(tuned)
