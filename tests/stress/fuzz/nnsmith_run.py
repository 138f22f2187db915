"""Puts the models of nnsmith's generator through the random-model tester."""

import argparse
import functools
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from models.cache import provide_layered_environment
from random_models.case import Case
from random_models.engines import Setup
from random_models.tally import Tally
from random_models.workers import judge_seeds

PACKAGES = ("nnsmith==0.1.0",)


def load_case(folder: Path, seed: int) -> Case:
    model = onnx.shape_inference.infer_shapes(onnx.load(folder / f"{seed}.onnx"))
    graph = model.graph
    ports = (*graph.input, *graph.output, *graph.value_info)
    types = {port.name: port.type.tensor_type.elem_type for port in ports}
    types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    dtypes = {name: helper.tensor_dtype_to_np_dtype(kind) for name, kind in types.items()}
    with np.load(folder / f"{seed}.npz") as arrays:
        inputs = {port.name: arrays[port.name] for port in graph.input}
    return Case(model, [inputs], dtypes)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the models; those in it are used again")
    parser.add_argument("--models", type=int, default=300, help="how many seeds to try")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()

    def seeds() -> list[int]:
        return sorted(int(path.stem) for path in options.folder.glob("*.onnx"))

    options.folder.mkdir(parents=True, exist_ok=True)
    if (first := max(seeds(), default=-1) + 1) < options.models:
        python = provide_layered_environment("nnsmith-env", *PACKAGES)
        script = Path(__file__).with_name("nnsmith_export.py")
        subprocess.run(
            [python, script, options.folder, str(first), str(options.models)], check=True
        )

    tally, case_of = Tally(), functools.partial(load_case, options.folder)
    for seed, verdict in judge_seeds(seeds(), options.jobs, case_of=case_of):
        tally.add(seed, verdict)
        if verdict.failure:
            print(f"{options.folder}/{seed}.onnx ({Setup.of_seed(seed)}): {verdict.failure}")
    print(tally)
    return int(bool(tally.failures or tally.excess_waivers()) or not tally.models)


if __name__ == "__main__":
    sys.exit(main())
