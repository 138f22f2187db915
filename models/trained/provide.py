"""Usage: python -m models.trained.provide [NAME...]. Provides trained models in the cache folder.

A folder has model.onnx, and a file of feeds for each sample in tune/ and unseen/.
"""

import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from models.cache import CACHE, ROOT, provide_environment
from models.tensor_files import Feed

TRAINED = CACHE / "trained"
UNSEEN = 100


@dataclass(frozen=True)
class Model:
    output: Literal["scores", "embeddings"]
    samples: int  # For tuning.
    transformer: str | None = None  # Its type for ONNX Runtime's transformer optimiser.


MODELS = {  # The cheapest first.
    "mobilenet-v2": Model("scores", 200),
    "minilm-l6": Model("embeddings", 200, "bert"),
    "resnet18": Model("scores", 200),
    "resnet50": Model("scores", 200),
    "distilbert-sst2": Model("scores", 200, "bert"),
    "vit-base": Model("scores", 100, "vit"),
    "whisper-tiny-encoder": Model("embeddings", 100, "bart"),
}


def provide(names: Sequence[str]) -> list[Path]:
    """The models' folders. Those that are missing are built first."""
    if missing := [name for name in names if not (TRAINED / name).exists()]:
        command = [str(provide_environment()), "-m", "models.trained.export", *missing]
        subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=True)
    return [TRAINED / name for name in names]


def read_sample(path: Path) -> Feed:
    with np.load(path) as arrays:
        return dict(arrays)


def read_samples(folder: Path, count: int | None = None) -> list[Feed]:
    return [read_sample(path) for path in sorted(folder.glob("*.npz"))[:count]]


if __name__ == "__main__":
    if unknown := [name for name in sys.argv[1:] if name not in MODELS]:
        sys.exit(f"no model named {', '.join(unknown)}; there are {', '.join(MODELS)}")
    print(*provide(sys.argv[1:] or list(MODELS)), sep="\n")
