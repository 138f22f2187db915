"""What a benchmark measures: a model, inputs for it, and the outputs that it must give."""

import json
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read on import.

import numpy as np
import onnxruntime as ort

from models.cache import CACHE, provide_folder
from models.tensor_files import Feed, write_tensors
from models.zoo.compare import Rule

# The zoo's tolerances.
PLAIN: Rule = {"rule": "close", "relative_to_max": 2e-4}
CONVOLUTIONAL: Rule = {"rule": "close", "relative_to_max": 1e-3}
# For models that amplify rounding until ONNX Runtime differs from itself.
FINITE: Rule = {"rule": "finite"}


@dataclass(frozen=True)
class Case:
    model: Path
    data_sets: list[Path]
    """Folders as in the zoo, beside a tolerance.json. One run is a pass over all of them."""
    callers: int = 1
    transformer: str | None = None
    """The model's type for ONNX Runtime's transformer optimiser."""
    quantised: bool = False
    tflite: Path | None = None
    """The same model for XNNPACK, which competes only where there is one."""
    also_static: bool = False
    """Whether onnxc also competes with a program compiled for these shapes only."""
    work: dict[str, float] = field(default_factory=dict)
    """What one run needs at least: "flops", or "bytes" read and written."""


def write_data_sets(folder: Path, model: Path, feeds: Iterable[Feed], rule: Rule) -> None:
    """As in the zoo, the gold is ONNX Runtime's with graph optimisation off."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 3
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [value.name for value in session.get_outputs()]
    for index, feed in enumerate(feeds):
        data_set = folder / f"test_data_set_{index}"
        inputs = {value.name: feed[value.name] for value in session.get_inputs()}
        write_tensors(data_set, "input", inputs)
        write_tensors(data_set, "output", dict(zip(names, session.run(names, inputs), strict=True)))
    (folder / "tolerance.json").write_text(json.dumps({"outputs": {"*": rule}}))


def data_sets_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("test_data_set_*"), key=lambda path: (len(path.name), path.name))


def provide_data_sets(
    name: str, model: Path, make_feeds: Callable[[], Iterable[Feed]], rule: Rule
) -> list[Path]:
    def fill(folder: Path) -> None:
        write_data_sets(folder, model, make_feeds(), rule)

    return data_sets_in(provide_folder(CACHE / "bench/cases" / name, fill))


def noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def tokens(count: int, *shape: int) -> np.ndarray:
    return np.random.default_rng(shape).integers(1, count, shape)


def sentences(batch: int, length: int) -> Feed:
    """Inputs for BERT. The first sentence has the full length, and the others are padded to it."""
    lengths = np.linspace(length, length // 4, batch).astype(np.int64)
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    return {
        "input_ids": tokens(30000, batch, length) * mask,
        "attention_mask": mask,
        "token_type_ids": np.zeros_like(mask),
    }
