"""Adds up the verdicts of a campaign, and says where it falls short."""

import subprocess
from collections import Counter
from dataclasses import dataclass, field

import onnxc
from random_models.kernel_generators import generators
from random_models.numbers import KINDS_OF_DATA
from random_models.verdict import Verdict, Waivers

MOST_WAIVED = 0.01
"""Of the elements, in each of the two comparisons."""
LEAST_SHARE = 0.05
"""Of the models, for each generator, or where they have precision maps, for each precision."""
PRECISIONS = ("bf16", "int8", "int7", "int8-weights", "int4-weights")
FEWEST_FOR_SHARES = 500
FEWEST_FOR_OPERATORS = 20000


def known_operators() -> set[str]:
    listing = subprocess.check_output([onnxc.prefix() / "bin/onnxc", "operators"], text=True)
    return {line.rpartition(" ")[0].strip() for line in listing.splitlines()}


@dataclass
class Tally:
    on_gpu: bool = False
    models: int = 0
    nodes: int = 0
    with_waivers: int = 0
    failures: dict[int, str] = field(default_factory=dict)
    generators: Counter[str] = field(default_factory=Counter)
    precisions: Counter[str] = field(default_factory=Counter)
    on_data: Counter[tuple[str, str]] = field(default_factory=Counter)
    operators: set[str] = field(default_factory=set)
    in_code: Waivers = field(default_factory=Waivers)
    in_definitions: Waivers = field(default_factory=Waivers)

    def add(self, seed: int, verdict: Verdict) -> None:
        self.models += 1
        self.nodes += verdict.nodes
        self.with_waivers += bool(verdict.in_code.waived or verdict.in_definitions.waived)
        self.generators.update(verdict.generators)
        self.precisions.update(verdict.precisions)
        self.on_data.update((g, kind) for g in verdict.generators for kind in verdict.kinds_of_data)
        self.operators |= verdict.operators
        self.in_code.add(verdict.in_code)
        self.in_definitions.add(verdict.in_definitions)
        if verdict.failure:
            self.failures[seed] = verdict.failure

    def comparisons(self) -> dict[str, Waivers]:
        return {"compiled code": self.in_code, "definitions": self.in_definitions}

    def excess_waivers(self) -> list[str]:
        """Like the next, it has nothing to say of a few models."""
        return [
            f"over {MOST_WAIVED:.0%} of the elements are waived in {name}"
            for name, waivers in self.comparisons().items()
            if waivers.share >= MOST_WAIVED and self.models >= FEWEST_FOR_SHARES
        ]

    def gaps(self) -> list[str]:
        if self.precisions:
            least = LEAST_SHARE * self.models if self.models >= FEWEST_FOR_SHARES else 0
            rare = [name for name in PRECISIONS if self.precisions[name] < least]
            return [f"{name} is in under {LEAST_SHARE:.0%} of the models" for name in rare]
        gaps = []
        for name in generators(self.on_gpu) if self.models >= FEWEST_FOR_SHARES else ():
            if self.generators[name] < LEAST_SHARE * self.models:
                gaps.append(f"{name} is in under {LEAST_SHARE:.0%} of the models")
            gaps += [f"{name} met no {k}" for k in KINDS_OF_DATA if not self.on_data[name, k]]
        if self.models >= FEWEST_FOR_OPERATORS:
            gaps += [f"no model has {name}" for name in sorted(known_operators() - self.operators)]
        return gaps

    def __str__(self) -> str:
        lines = [
            f"{self.models} models, {len(self.failures)} failed, {self.with_waivers} with waivers. "
            f"They have {self.nodes} nodes of {len(self.operators)} operators.",
            f"Models with a kernel of each generator, and those with {', '.join(KINDS_OF_DATA)}:",
        ]
        for name in generators(self.on_gpu):
            counts = [self.generators[name], *(self.on_data[name, kind] for kind in KINDS_OF_DATA)]
            lines.append(f"  {' '.join(f'{n:6}' for n in counts)}  {name}")
        lines += [f"{n} models have a layer in {name}" for name, n in self.precisions.most_common()]
        for name, waivers in self.comparisons().items():
            lines.append(f"Waived in {name}: {waivers.share:.4%} of {waivers.elements} elements")
            lines += [f"  {n:9}  {reason}" for reason, n in waivers.waived.most_common()]
        return "\n".join(lines)
