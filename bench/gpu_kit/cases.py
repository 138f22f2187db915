"""What the kit times."""

from dataclasses import dataclass
from pathlib import Path

NETWORKS = ("resnet50", "mobilenet_v2", "bert", "vit", "gpt2_step")  # Functions of networks.py.
PRECISIONS = ("f32", "tf32", "f16")
BATCHES = (1, 32)
# Each network, precision and batch at least once.
DRY_RUN = {
    "f32": [("resnet50", 1), ("gpt2_step", 32)],
    "tf32": [("mobilenet_v2", 32), ("vit", 1)],
    "f16": [("bert", 32), ("resnet50", 1)],
}
LARGEST_DRY_BATCH = 3


@dataclass(frozen=True)
class Case:
    network: str
    precision: str
    batch: int
    is_dry: bool = False

    @property
    def name(self) -> str:
        return f"{self.network}-{self.precision}-{self.batch}"

    @property
    def samples(self) -> int:
        return min(self.batch, LARGEST_DRY_BATCH) if self.is_dry else self.batch

    @property
    def precision_option(self) -> str:
        """For float16 it is the model that has the type, as in PyTorch."""
        return "tf32" if self.precision == "tf32" else "f32"

    def model_in(self, work: Path) -> Path:
        """Its inputs lie beside it."""
        return work / self.name / "model.onnx"


def cases_of(precision: str, is_dry: bool) -> list[Case]:
    every = [(network, batch) for network in NETWORKS for batch in BATCHES]
    chosen = DRY_RUN[precision] if is_dry else every
    return [Case(network, precision, batch, is_dry) for network, batch in chosen]
