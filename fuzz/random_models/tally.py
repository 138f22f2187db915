"""Adds up the verdicts of a campaign."""

import re
from collections import Counter
from dataclasses import dataclass, field

from random_models.generators import KERNEL_NAMES
from random_models.judge import Verdict

LEAST_SHARE = 0.05
"""Of the models, for each generator."""


@dataclass
class Tally:
    models: int = 0
    failures: dict[int, str] = field(default_factory=dict)
    generators: Counter[str] = field(default_factory=Counter)
    set_aside: Counter[str] = field(default_factory=Counter)
    refusals: Counter[str] = field(default_factory=Counter)

    def add(self, seed: int, verdict: Verdict) -> None:
        self.models += 1
        self.generators.update(verdict.generators)
        self.set_aside.update(verdict.set_aside)
        if verdict.failure:
            self.failures[seed] = verdict.failure
        if verdict.refusal:
            self.refusals[re.sub(r"\d+", "N", verdict.refusal.strip())[-90:]] += 1

    def rare_generators(self) -> list[str]:
        return [name for name in KERNEL_NAMES if self.generators[name] < LEAST_SHARE * self.models]

    def __str__(self) -> str:
        sections = {
            "Models with a kernel from": [(name, self.generators[name]) for name in KERNEL_NAMES],
            "Models with a difference that is set aside": self.set_aside.most_common(),
            f"Models that ONNX Runtime does not run ({self.refusals.total()})": (
                self.refusals.most_common(10)
            ),
        }
        lines = [f"{self.models} models, {len(self.failures)} failed"]
        for title, rows in sections.items():
            lines += [f"{title}:"] * bool(rows)
            lines += [f"  {n:6} {n / self.models:6.1%}  {name}" for name, n in rows]
        return "\n".join(lines)
