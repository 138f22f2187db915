"""What the tester has found in one case."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Waivers:
    """Of one of the two comparisons."""

    elements: int = 0
    waived: Counter[str] = field(default_factory=Counter)
    """How many of them, for each reason."""

    def waive(self, reason: str, count: int) -> None:
        if count:
            self.waived[reason] += count

    def add(self, other: "Waivers") -> None:
        self.elements += other.elements
        self.waived += other.waived

    @property
    def share(self) -> float:
        return self.waived.total() / max(self.elements, 1)


@dataclass
class Verdict:
    failure: str = ""
    """It starts with its kind, up to a colon. Empty if the case has passed."""
    generators: set[str] = field(default_factory=set)
    operators: set[str] = field(default_factory=set)
    precisions: set[str] = field(default_factory=set)
    kinds_of_data: tuple[str, ...] = ()
    nodes: int = 0
    in_code: Waivers = field(default_factory=Waivers)
    in_definitions: Waivers = field(default_factory=Waivers)
