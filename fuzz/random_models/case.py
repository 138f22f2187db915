"""A model with its inputs, and what the tester needs to know in order to judge its results."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

Array = NDArray[Any]
Tensors = dict[str, Array]


@dataclass
class Case:
    model: onnx.ModelProto
    runs: list[Tensors]
    dtypes: dict[str, np.dtype[Any]]
    """Of all tensors, also those in bodies."""
    arithmetic: dict[str, np.dtype[Any]]
    """For each tensor, the narrowest float type in which anything before it was computed."""
    exact: set[str] = field(default_factory=set)
    """The first outputs of nodes whose operands are chosen so that they need not round."""
