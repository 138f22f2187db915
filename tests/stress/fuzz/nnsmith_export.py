"""Writes nnsmith's models, each with its inputs. It runs in the environment that has PyTorch."""

import functools
import random
import sys
import warnings
from pathlib import Path

import numpy as np
import torch
from nnsmith.abstract.op import Reshape, Transpose
from nnsmith.graph_gen import model_gen
from nnsmith.materialize import Model
from nnsmith.narrow_spec import auto_opset

NODE_COUNTS = (5, 5, 10, 15)
MOST_ELEMENTS = 8192


def export(folder: Path, seeds: range) -> None:
    # nnsmith was written for the exporter that traces.
    torch.onnx.export = functools.partial(torch.onnx.export, dynamo=False)
    torch.set_num_threads(1)
    kind = Model.init("onnx", backend_target="cpu")
    kind.add_seed_setter()
    operators = auto_opset(kind, vulops=True)
    if Reshape not in operators:  # It fails nnsmith's own trial, though it exports in a graph.
        Reshape.in_dtypes, Reshape.out_dtypes = Transpose.in_dtypes, Transpose.out_dtypes
        operators.append(Reshape)
    for seed in seeds:
        nodes = random.Random(seed).choice(NODE_COUNTS)
        try:
            graph = model_gen(operators, "concolic", nodes, seed, max_elem_per_tensor=MOST_ELEMENTS)
            model = kind.from_gir(graph.make_concrete())
            inputs, contents = model.make_oracle().input, model.native_model.SerializeToString()
        except Exception as error:  # PyTorch cannot run or export all that nnsmith makes.
            print(f"seed {seed} gives no model: {str(error)[:80]!r}", file=sys.stderr)
            continue
        np.savez(folder / f"{seed}.npz", **inputs)
        (folder / f"{seed}.onnx").write_bytes(contents)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    export(Path(sys.argv[1]), range(int(sys.argv[2]), int(sys.argv[3])))
