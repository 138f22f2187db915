"""onnxc's programs for a trained model: each one's loss, and what it cost to make."""

import hashlib
import json
import sys
from dataclasses import dataclass
from pathlib import Path

import onnxc
from bench.precision.subject import Subject, kept
from bench.reports.machine import cpu_description
from bench.reports.precision import MAX_LOSS
from bench.reports.results import Result
from bench.timing.engines import cost_of
from bench.timing.measure import build_of, read_through
from models.trained.provide import read_sample

TUNE = Path(__file__).resolve().with_name("tune.py")


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class Programs:
    command: Path
    subject: Subject
    target: str
    keep_maps: bool
    """Whether a map that another build has tuned will do."""

    @property
    def folder(self) -> Path:
        return self.subject.folder / "onnxc" / self.target

    @property
    def precision_map(self) -> Path:
        return self.folder / "precision-map.json"

    def path(self, precision: str) -> Path:
        return self.folder / f"{precision}.oxc"

    def tune(self) -> Result:
        samples, facts = self.subject.source / "tune", self.folder / "facts.json"
        arguments = [self.subject.model, samples, self.target, MAX_LOSS, self.precision_map, facts]
        read_through(self.subject.model)
        cost = cost_of(sys.executable, TUNE, *map(str, arguments))
        files = list(samples.iterdir())
        found: Result = json.loads(facts.read_text())
        return found | {
            "build": build_of(self.command),
            "seconds": cost.seconds,
            "peak_mb": cost.peak_mb,
            "samples": len(files),
            "samples_mb": sum(file.stat().st_size for file in files) / 2**20,
        }

    def tuning(self) -> Result:
        path = self.folder / "tuning.json"
        if self.keep_maps and path.exists():
            found: Result = json.loads(path.read_text())["found"]
            return found
        return kept(path, [cpu_description(), digest(self.command)], self.tune)

    def judge(self, precision: str) -> Result:
        program = onnxc.load(self.path(precision))
        outputs = (program.run(read_sample(path)) for path in self.subject.unseen)
        return self.subject.judge([next(iter(each.values())) for each in outputs])

    def prepare(self, precision: str) -> Result:
        self.folder.mkdir(parents=True, exist_ok=True)
        tuned = precision == "tuned"
        found: Result = {"tuning": self.tuning()} if tuned else {}
        read_through(self.subject.model)
        flags = [
            f"--target={self.target}",
            f"--precision={self.precision_map if tuned else precision}",
        ]
        cost = cost_of(
            self.command, "compile", self.subject.model, *flags, "-o", self.path(precision)
        )
        found |= {"compile_s": cost.seconds, "compile_peak_mb": cost.peak_mb}
        key = [digest(self.path(precision)), len(self.subject.unseen)]
        return found | kept(self.folder / f"{precision}.json", key, lambda: self.judge(precision))
