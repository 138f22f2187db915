"""What a session's options can refer to in a model."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Outline:
    # For each axis, its name if it has no size, and its denotation. Either may be empty.
    inputs: dict[str, list[tuple[str, str]]] = field(default_factory=dict)
    constants: list[str] = field(default_factory=list)
    external: dict[str, bytes] = field(default_factory=dict)  # The constants in external data.
    # A domain, a type, an opset, and a number of inputs.
    operators: list[tuple[str, str, int, int]] = field(default_factory=list)
    plain_strings: bool = False  # No string in an attribute's list holds a zero.

    @property
    def dimension_names(self) -> list[str]:
        return sorted({name for axes in self.inputs.values() for name, _ in axes if name})

    @property
    def denotations(self) -> list[str]:
        return sorted({each.lower() for axes in self.inputs.values() for _, each in axes if each})
