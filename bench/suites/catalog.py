"""The suites of cases that timed.py measures."""

import re
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass

import onnx

from bench.suites import kernel_cases, quantised, workloads
from bench.timing.cases import Case
from models.cache import CACHE, ROOT, provide_environment, provide_models
from models.zoo.build import MODELS

TRANSFORMERS = {
    "vit-base": "vit",
    "mvitv2-tiny": "vit",
    "bert-base": "bert",
    "minilm-l6": "bert",
    "bart-base": "bart",
    "distilgpt2": "gpt2",
    "bert-large-qdq": "bert",
}
QUANTISED = {"resnet50-int8", "deeplabv3-resnet50-int8", "bert-large-qdq"}


@dataclass(frozen=True)
class Suite:
    names: list[str]
    """Empty for the suite that takes any architecture."""
    provide: Callable[[str], Case]
    peers: tuple[str, ...] = ("onnxruntime",)

    def has(self, name: str) -> bool:
        if self.names:
            return name in self.names
        return re.fullmatch(r"(timm|hf):\w[\w.-]*", name) is not None

    def naming(self) -> str:
        return ", ".join(self.names) or "timm:ARCHITECTURE or hf:MODEL_TYPE; give at least one"


def from_zoo(name: str) -> Case:
    [folder] = provide_models([name])
    return Case(
        folder / "model.onnx",
        [folder / "test_data_set_0"],
        transformer=TRANSFORMERS.get(name),
        quantised=name in QUANTISED,
    )


def from_library(name: str) -> Case:
    library, architecture = name.split(":")
    folder = CACHE / "unseen" / f"{library}-{architecture}"
    if not folder.exists():
        command = [
            str(provide_environment()),
            "-m",
            "models.zoo.unseen",
            library,
            architecture,
            str(folder),
        ]
        subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=True)
    model = folder / "model.onnx"
    attends = any(node.op_type == "Softmax" for node in onnx.load(model).graph.node)
    transformer = (architecture if library == "hf" else "vit") if attends else None
    return Case(model, [folder / "test_data_set_0"], transformer=transformer)


def of_table(table: dict[str, Callable[[str], Case]], *peers: str) -> Suite:
    return Suite(list(table), lambda name: table[name](name), peers)


SUITES = {
    "zoo": Suite(list(MODELS), from_zoo, ("onnxruntime", "openvino")),
    "unseen": Suite([], from_library),
    "workloads": of_table(workloads.WORKLOADS, "onnxruntime"),
    "decoder": of_table(workloads.DECODING, "onnxruntime"),
    "quantised": of_table(quantised.CASES, "onnxruntime", "openvino", "xnnpack"),
    "kernels": of_table(kernel_cases.KERNELS),
}
