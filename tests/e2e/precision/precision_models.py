"""Small models with layers, and precision maps for them."""

import json
import re

import numpy as np

import onnxc
from harness.small_models import parse, random


def linear(opset=17):
    graph = """linear (float[batch, rows, 256] x) => (float[batch, rows, 96] y) {
        [layer] product = MatMul(x, w)
        y = Add(product, b)
    }"""
    return parse(graph, opset, w=random(256, 96) / 16, b=random(96)), {"x": random(2, 5, 256) + 1}


def gemm(opset=17):
    graph = """gemm (float[64, 7] x) => (float[7, 40] y) {
        [layer] y = Gemm<transA = 1, transB = 1, alpha = 0.5, beta = -2.0>(x, w, c)
    }"""
    return parse(graph, opset, w=random(40, 64) / 8, c=random(7, 1)), {"x": random(64, 7)}


def convolution(opset=17, groups=1, first="Relu"):
    graph = f"""block (float[n, 16, 9, 8] x) => (float[n, 16, 9, 8] y) {{
        a = {first}(x)
        [layer] c = Conv<pads = [1, 1, 1, 1], group = {groups}>(a, w, b)
        y = Add(c, a)
    }}"""
    weights = {"w": random(16, 16 // groups, 3, 3) / 12, "b": random(16)}
    return parse(graph, opset, **weights), {"x": random(2, 16, 9, 8)}


def scores(opset=17):
    graph = """scores (float[3, 9, 32] q, float[3, 32, 11] k) => (float[3, 9, 11] y) {
        [layer] y = MatMul(q, k)
    }"""
    return parse(graph, opset), {"q": random(3, 9, 32), "k": random(3, 32, 11)}


def calibration(channels, **fields):
    factors, means = np.exp(random(channels, seed=1) / 2), random(channels, seed=2) / 2
    return {"factors": factors.round(2).tolist(), "means": means.round(2).tolist(), **fields}


def write_map(path, model, layers, calibrations=(), **fields):
    """`layers` has a precision for each name. They take the first calibration, if there is one."""
    numbered = {"calibration": 0} if calibrations else {}
    contents = {
        "format": "onnxc precision map",
        "version": 1,
        "model": "",
        "layers": [{"name": name, "precision": each, **numbered} for name, each in layers.items()],
        "calibrations": list(calibrations),
        **fields,
    }
    path.write_text(json.dumps(contents))
    try:
        onnxc.compile(model, precision=path)
    except onnxc.Error as error:
        contents["model"] = re.search(r"digest (\w+)", str(error))[1]
    path.write_text(json.dumps(contents, indent=1, ensure_ascii=False), encoding="utf-8")
    return path


def result_of(model, feeds, **options):
    return onnxc.compile(model, **options)(**feeds)


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)
