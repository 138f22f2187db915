"""Cases that show one kernel's share of the roofline, and what calls and dynamic shapes cost."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from bench.timing.cases import (
    PLAIN,
    Case,
    data_sets_in,
    provide_data_sets,
    sentences,
    write_data_sets,
)
from models.cache import CACHE, provide_folder, provide_models

Shapes = Mapping[str, tuple[int, ...]]


def small_model(name: str, body: str, inputs: Shapes, weights: Shapes, **work: float) -> Case:
    """`body` computes `y`, in ONNX's text form."""

    def fill(folder: Path) -> None:
        ports = ", ".join(f"float{list(shape)} {port}" for port, shape in inputs.items())
        header = '<ir_version: 9, opset_import: ["" : 20]>'
        model = onnx.parser.parse_model(f"{header} g ({ports}) => (float[] y) {{ {body} }}")
        random = np.random.default_rng(0)
        for weight, shape in weights.items():
            array = random.standard_normal(shape, np.float32) / 16
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, weight))
        onnx.save(model, folder / "model.onnx")
        feed = {port: random.standard_normal(shape, np.float32) for port, shape in inputs.items()}
        write_data_sets(folder, folder / "model.onnx", [feed], PLAIN)

    folder = provide_folder(CACHE / "bench/cases" / name, fill)
    return Case(folder / "model.onnx", data_sets_in(folder), work=work)


def matmul(name: str, rows: int, depth: int, columns: int) -> Case:
    inputs, weights = {"x": (rows, depth)}, {"w": (depth, columns)}
    return small_model(name, "y = MatMul(x, w)", inputs, weights, flops=2 * rows * depth * columns)


def convolution(name: str, side: int, inputs: int, outputs: int, window: int, stride: int) -> Case:
    """Channels come last on both sides, as they do between the layers of a network."""
    body = f"""
        planes = Transpose <perm = [0, 3, 1, 2]> (x)
        sums = Conv <strides = {[stride] * 2}, pads = {[window // 2] * 4}> (planes, w, b)
        active = Relu(sums)
        y = Transpose <perm = [0, 2, 3, 1]> (active)
    """
    weights = {"w": (outputs, inputs, window, window), "b": (outputs,)}
    flops = 2 * (side // stride) ** 2 * outputs * inputs * window**2
    return small_model(name, body, {"x": (1, side, side, inputs)}, weights, flops=flops)


def chain(name: str, body: str, *operands: str) -> Case:
    """Each tensor takes 64 MiB, which is more than a cache holds."""
    side = 4096
    moved = 4 * side * side * (len(operands) + 1)
    inputs = dict.fromkeys(operands, (side, side))
    return small_model(name, body, inputs, {"scale": (side,), "bias": (side,)}, bytes=moved)


def mlp(name: str) -> Case:
    body = "a = Gemm(x, w0, b0) b = Relu(a) c = Gemm(b, w1, b1) d = Relu(c) y = Gemm(d, w2, b2)"
    weights = {f"w{n}": (64, 64) for n in range(3)} | {f"b{n}": (64,) for n in range(3)}
    return small_model(name, body, {"x": (1, 64)}, weights)


def bert(name: str, length: int) -> Case:
    model = provide_models(["bert-base"])[0] / "model.onnx"
    sets = provide_data_sets(name, model, lambda: [sentences(1, length)], PLAIN)
    return Case(model, sets, transformer="bert", also_static=True)


AFFINE = "s = Mul(x, scale) t = Add(s, bias) "

KERNELS: dict[str, Callable[[str], Case]] = {
    "matmul-1024x1024x1024": lambda name: matmul(name, 1024, 1024, 1024),
    "matmul-128x768x3072": lambda name: matmul(name, 128, 768, 3072),
    "matmul-384x3072x768": lambda name: matmul(name, 384, 3072, 768),
    "conv1x1-56x56x64-to-256": lambda name: convolution(name, 56, 64, 256, window=1, stride=1),
    "conv1x1-14x14x1024-to-256": lambda name: convolution(name, 14, 1024, 256, window=1, stride=1),
    "conv3x3-stride2-56x56x128": lambda name: convolution(name, 56, 128, 128, window=3, stride=2),
    "conv7x7-stride2-224x224x3": lambda name: convolution(name, 224, 3, 64, window=7, stride=2),
    "affine-add-relu": lambda name: chain(name, AFFINE + "u = Add(t, z) y = Relu(u)", "x", "z"),
    "affine-silu": lambda name: chain(name, AFFINE + "u = Sigmoid(t) y = Mul(t, u)", "x"),
    "mlp-64": mlp,
} | {f"bert-base-length-{length}": partial(bert, length=length) for length in (16, 77, 128, 384)}
