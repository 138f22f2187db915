"""A model with its inputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

Array = NDArray[Any]
Tensors = dict[str, Array]

FIRST_WITH_PRECISIONS = 1_000_000
"""From this seed on, a model has many layers, and runs under a random precision map."""


@dataclass
class Case:
    model: onnx.ModelProto
    runs: list[dict[str, Any]]
    """Arrays, and a dict for a map."""
    dtypes: dict[str, np.dtype[Any]]
    """Of all values, also those in bodies."""
    kinds_of_data: tuple[str, ...] = ()
    """What the inputs have besides ordinary numbers."""
