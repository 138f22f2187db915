"""Writes a failing case to files, and shrinks it with `onnxc reduce`."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import onnxc
from random_models.case import Case, Tensors
from random_models.engines import Mutant, Setup
from random_models.generate import generate
from random_models.judge import judge

FAILS_ALIKE = 3
"""The exit status of a check that has found the same kind of failure."""


def save(model: onnx.ModelProto, inputs: Tensors, path: Path) -> None:
    """The inputs go into a folder beside the model, as `onnxc run --inputs` takes them."""
    folder = path.with_suffix(".inputs")
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
    for index, port in enumerate(model.graph.input):
        onnx.save_tensor(
            numpy_helper.from_array(inputs[port.name], port.name), folder / f"input_{index}.pb"
        )


def kind_of(failure: str) -> str:
    return failure.partition(":")[0]


def reduce(
    seed: int, failure: str, folder: Path, mutant: Mutant | None = None, on_gpu: bool = False
) -> Path:
    """Gives the smallest model that fails alike, which is the seed's own if none is smaller."""
    case, whole, small = generate(seed), folder / f"{seed}.onnx", folder / f"{seed}-small.onnx"
    mutation = [mutant.generator, mutant.kind] if mutant else []
    check = [sys.executable, "-m", __name__, str(seed), kind_of(failure)]
    check += ["gpu" if on_gpu else "cpu", *mutation]
    command: list[str | Path] = [onnxc.prefix() / "bin/onnxc", "reduce", whole, "-o", small]
    command += ["--inputs", whole.with_suffix(".inputs")]
    command += ["--command", f"exec {shlex.join(check)} {{model}} {{inputs}}"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    for inputs in case.runs:
        save(case.model, inputs, whole)
        if subprocess.run(command, capture_output=True, env=environment).returncode == 0:
            return small
    return whole


def check(seed: str, kind: str, device: str, *arguments: str) -> int:
    """Judges a part of a seed's model. A crash ends this process as it ended the worker."""
    *mutation, model_path, inputs_folder = arguments
    whole, model = generate(int(seed)), onnx.load(model_path)
    tensors = map(onnx.load_tensor, Path(inputs_folder).glob("*.pb"))
    inputs = {tensor.name: np.array(numpy_helper.to_array(tensor)) for tensor in tensors}
    part = Case(model, [inputs], whole.dtypes)
    setup = Setup.of_seed(int(seed), on_gpu=device == "gpu")
    verdict = judge(part, setup, Mutant(*mutation) if mutation else None)
    return FAILS_ALIKE if kind_of(verdict.failure) == kind else 0


if __name__ == "__main__":
    sys.exit(check(*sys.argv[1:]))
