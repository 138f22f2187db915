"""Compares oneDNN's convolutions with the generated ones, layer by layer, and stores the table."""

import argparse
import json
import os
import re
import subprocess
from collections import defaultdict
from pathlib import Path

import onnx

from bench import BUILT_COMMAND
from bench.reports.results import write_page
from models.cache import provide_models

Layer = tuple[int, ...]
"""Channels in and out, height in and out, and the kernel's height."""

VERBOSE_LINE = re.compile(r",primitive,exec,cpu,(\w+),(.*),([\d.e-]+)$", re.MULTILINE)
VERBOSE_LAYER = re.compile(r"ic(\d+)oc(\d+)_ih(\d+)oh(\d+)kh(\d+)")


def layers_of(folder: Path) -> dict[str, Layer]:
    model = onnx.load(folder / "model.onnx")
    for index, given in enumerate(model.graph.input):
        tensor = onnx.load_tensor(folder / f"test_data_set_0/input_{index}.pb")
        for dim, size in zip(given.type.tensor_type.shape.dim, tensor.dims, strict=True):
            dim.dim_value = size
    graph = onnx.shape_inference.infer_shapes(model).graph
    shapes = {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    for value in (*graph.input, *graph.value_info):
        shapes[value.name] = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
    layers: dict[str, Layer] = {}
    for node in graph.node:
        if node.op_type == "Conv":
            x, w, y = (shapes[name] for name in (*node.input[:2], node.output[0]))
            layers[node.name] = (x[1], y[1], x[2], y[2], w[2])
    return layers


def bench(command: list[str], *flags: str, verbose: bool = False) -> str:
    env = os.environ | {"ONEDNN_VERBOSE": str(int(verbose))}
    return subprocess.check_output([*command, *flags, "--json"], env=env, text=True)


def generated_times(command: list[str], layers: dict[str, Layer]) -> dict[str, float]:
    """Each convolution's least time, with the copies that it asks for."""
    times: dict[str, float] = defaultdict(float)
    for step in json.loads(bench(command, "--profile"))["profile"]:
        if step["nodes"] and step["nodes"][0]["name"] in layers:
            times[step["nodes"][0]["name"]] += step["min_ms"]
    return times


def library_runs(log: str) -> list[list[tuple[str, str, float]]]:
    """For each run but the first, the kind, description and time of each primitive."""
    calls = VERBOSE_LINE.findall(log)
    runs: list[list[tuple[str, str, float]]] = [[]]
    for kind, description, ms in calls:
        runs[-1].append((kind, description, float(ms)))
        if (kind, description) == calls[-1][:2]:
            runs.append([])
    return runs[1:-1]


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.add_argument(
        "--onnxc", type=Path, default=BUILT_COMMAND, help="default: build/bin/onnxc"
    )
    parser.add_argument("model", nargs="?", default="resnet50-v1.5", help="a model of the zoo")
    parser.add_argument("--threads", default="1")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args(argv)
    [folder] = provide_models([args.model])
    layers = layers_of(folder)
    command = [str(args.onnxc), "bench", f"{folder}/model.onnx", "--seconds=1.5"]
    command += [f"--inputs={folder}/test_data_set_0", f"--threads={args.threads}"]

    generated: list[dict[str, float]] = []
    runs: list[list[tuple[str, str, float]]] = []
    totals: dict[str, list[float]] = defaultdict(list)
    shares: list[float] = []
    for _ in range(args.rounds):
        generated.append(generated_times(command, layers))
        log = bench(command, "--offload=onednn", verbose=True)
        runs += (latest := library_runs(log))
        computing = min(sum(ms for kind, _, ms in run if kind != "reorder") for run in latest)
        shares.append(computing / json.loads(log[log.index("{") :])["min_ms"])
        for name in ("", "onednn"):
            totals[name].append(json.loads(bench(command, "--offload", name))["min_ms"])

    ours: dict[Layer, float] = defaultdict(float)
    for name, layer in layers.items():
        ours[layer] += min(times[name] for times in generated)
    theirs: dict[Layer, float] = defaultdict(float)
    for calls in zip(*runs, strict=True):
        if calls[0][0] == "convolution" and (sizes := VERBOSE_LAYER.search(calls[0][1])):
            theirs[tuple(map(int, sizes.groups()))] += min(ms for _, _, ms in calls)
    lines = ["| Channels | Size | Kernel | onnxc, ms | oneDNN, ms | oneDNN over onnxc |"]
    lines += ["|---|---|--:|--:|--:|--:|"]
    for layer, ms in ours.items():
        sizes_text = "| {} to {} | {} to {} | {}".format(*layer)
        lines += [f"{sizes_text} | {ms:.2f} | {theirs[layer]:.2f} | {theirs[layer] / ms:.2f} |"]
    own, offloaded = min(totals[""]), min(totals["onednn"])
    lines += [f"\nA run takes {own:.1f} ms, and {offloaded:.1f} ms offloaded."]
    lines += [f"At least {min(shares):.1%} of that is in oneDNN's compute primitives."]
    print(text := "\n".join(lines))
    write_page(f"offload-{args.model}-threads-{args.threads}", text)
    return 0
