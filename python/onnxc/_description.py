"""What a program says of its inputs, its outputs and its model."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from onnxc._element_types import BY_NAME


@dataclass(frozen=True)
class Port:
    """An input or an output. ONNX Runtime calls it a NodeArg."""

    name: str
    type: str  # "tensor(float)", "seq(map(int64,tensor(float)))"
    # Empty for a scalar, a container, or an unknown rank.
    shape: list[int | str | None] = field(hash=False)
    dtype: np.dtype[Any]  # Of its tensors.
    has_default: bool  # Whether an initializer stands in for the input when it is left out.

    @classmethod
    def from_record(
        cls,
        name: str,
        containers: list[str],
        element: str,
        key: str,
        inferred: list[int] | None,
        declared: list[tuple[int, str]],
        has_default: bool,
    ) -> Self:
        text = f"tensor({BY_NAME[element].onnx_name})"
        openings = {
            "sequence": "seq(",
            "optional": "optional(",
            "map": f"map({BY_NAME[key].onnx_name},",
        }
        for container in reversed(containers):
            text = f"{openings[container]}{text})"
        shape = _merged(inferred, declared) if set(containers) <= {"optional"} else []
        return cls(name, text, shape, BY_NAME[element].dtype, has_default)


def _merged(inferred: list[int] | None, declared: list[tuple[int, str]]) -> list[int | str | None]:
    """What onnxc has proved comes before what the model claims."""
    claimed = [size if size >= 0 else name or None for size, name in declared]
    if inferred is None:
        return claimed
    if len(claimed) != len(inferred):
        claimed = [None] * len(inferred)
    return [size if size >= 0 else claim for size, claim in zip(inferred, claimed, strict=True)]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]
