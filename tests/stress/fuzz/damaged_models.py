"""Runs damaged models. Each must end in status 0 or 1, within 2 GB and 10 s of CPU time.

An even seed changes some bytes of a model. An odd one sets an attribute, or an element of a small
constant, to an edge value. The same seed and folders always give the same model.
"""

import argparse
import math
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import SupportsInt, cast

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto, NodeProto, TensorProto, numpy_helper

MEMORY_BYTES = 2 * 10**9
CPU_SECONDS = 10
BLOCKED_SECONDS = 600  # For a process that waits for ever, and so uses no CPU time.
LOOP_SECONDS = 2  # A Loop may rightly never end, so only a model with one is given a --timeout.
MOST_SHAPE_ELEMENTS = 16

EDGE_INTEGERS = [0, 1, -1, 2, -2, 3, 5, -5, 33, 64, 255, 256, 2**15, 2**16] + [
    value
    for bits in (31, 32, 40, 48, 62, 63)
    for value in (2**bits - 1, 2**bits, -(2**bits), 1 - 2**bits)
    if value < 2**63
]
EDGE_FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, 1e-45, 1e-9, 1e9, -1e9, 2.0**63, 3e38, -3e38]
EDGE_FLOATS += [math.inf, -math.inf, math.nan]
EDGE_STRINGS = [b"", b"\0", b"\xff", b"...", b"x" * 5000]
EDGE_BYTES = [0, 1, 0x7F, 0x80, 0xFF]
SHAPE_TYPES = (TensorProto.INT32, TensorProto.INT64, TensorProto.FLOAT)

Damage = Callable[[random.Random], str]  # Changes the model, and says how.


@dataclass(frozen=True)
class Outcome:
    seed: int
    damage: str
    status: int  # A signal's number is negative.
    seconds: float
    message: str

    @property
    def failed(self) -> bool:
        return self.status not in (0, 1) or (self.status == 1 and not self.message)


def nodes_within(nodes: Sequence[NodeProto]) -> Iterator[NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from nodes_within(attribute.g.node)


def is_shape_like(tensor: TensorProto) -> bool:
    return (
        tensor.data_type in SHAPE_TYPES
        and tensor.data_location == TensorProto.DEFAULT
        and len(tensor.dims) <= 1
        and 0 < math.prod(tensor.dims) <= MOST_SHAPE_ELEMENTS
    )


def damage_tensor(tensor: TensorProto, rng: random.Random) -> str:
    values = numpy_helper.to_array(tensor).copy()
    if values.dtype.kind == "f":
        edge = rng.choice(EDGE_FLOATS)
    else:
        most = np.iinfo(values.dtype).max
        edge = rng.choice([value for value in EDGE_INTEGERS if -most - 1 <= value <= most])
    values.flat[rng.randrange(values.size)] = edge
    tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    return f"constant '{tensor.name}' = {values.tolist()}"


def damage_attribute(node: NodeProto, attribute: AttributeProto, rng: random.Random) -> str:
    match attribute.type:
        case AttributeProto.INT:
            attribute.i = rng.choice(EDGE_INTEGERS)
        case AttributeProto.FLOAT:
            attribute.f = rng.choice(EDGE_FLOATS)
        case AttributeProto.STRING:
            attribute.s = rng.choice(EDGE_STRINGS)
        case AttributeProto.INTS:
            attribute.ints[rng.randrange(len(attribute.ints))] = rng.choice(EDGE_INTEGERS)
        case _:
            attribute.floats[rng.randrange(len(attribute.floats))] = rng.choice(EDGE_FLOATS)
    value = onnx.helper.get_attribute_value(attribute)
    return f"{node.op_type} {attribute.name} = {value!r:.200}"


def add_attribute(node: NodeProto, name: str, is_list: bool, rng: random.Random) -> str:
    value = [1] * rng.choice([1, 2, 2, 3, 4]) if is_list else 0
    node.attribute.append(onnx.helper.make_attribute(name, value))
    return damage_attribute(node, node.attribute[-1], rng)


def damages_of_node(node: NodeProto, opset: int) -> Iterator[Damage]:
    scalars = (AttributeProto.INT, AttributeProto.FLOAT, AttributeProto.STRING)
    for attribute in node.attribute:
        if attribute.ref_attr_name:
            continue
        if attribute.type in scalars or attribute.ints or attribute.floats:
            yield partial(damage_attribute, node, attribute)
        elif is_shape_like(attribute.t):
            yield partial(damage_tensor, attribute.t)
        yield from (partial(damage_tensor, t) for t in attribute.g.initializer if is_shape_like(t))
    if node.op_type == "Constant" or not onnx.defs.has(node.op_type, opset, node.domain):
        return
    present = {attribute.name for attribute in node.attribute}
    schema = onnx.defs.get_schema(node.op_type, opset, node.domain)
    for name, declared in sorted(schema.attributes.items()):
        kind = int(cast(SupportsInt, declared.type))
        if name not in present and kind in (AttributeProto.INT, AttributeProto.INTS):
            yield partial(add_attribute, node, name, kind == AttributeProto.INTS)


def damages_of(model: onnx.ModelProto) -> list[Damage]:
    opsets = {opset.domain: opset.version for opset in model.opset_import}
    nodes = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    damages: list[Damage] = []
    damages += [partial(damage_tensor, t) for t in model.graph.initializer if is_shape_like(t)]
    for node in nodes_within(nodes):
        damages += damages_of_node(node, opsets.get(node.domain, 1))
    return damages


def make_shapes_constant(model: onnx.ModelProto, inputs: list[Path]) -> list[Path]:
    """Node tests take shapes, axes and scales as inputs. Returns the files of those that remain."""
    constants = {tensor.name for tensor in model.graph.initializer}
    required = [value for value in model.graph.input if value.name not in constants]
    remaining = []
    for index, (value, file) in enumerate(zip(required, inputs, strict=False)):
        tensor = onnx.load_tensor(file) if value.type.HasField("tensor_type") else TensorProto()
        if is_shape_like(tensor) and (index > 0 or tensor.data_type != TensorProto.FLOAT):
            tensor.name = value.name
            model.graph.initializer.append(tensor)
            model.graph.input.remove(value)
        else:
            remaining.append(file)
    return remaining


def inputs_of(folder: Path) -> list[Path]:
    files = folder.glob("test_data_set_0/input_*.pb")
    return sorted(files, key=lambda file: int(file.stem.removeprefix("input_")))


def with_changed_bytes(folder: Path, rng: random.Random) -> tuple[bytes, list[Path], str] | None:
    original = (folder / "model.onnx").read_bytes()
    data = bytearray(original)
    places = sorted(
        rng.randrange(len(data)) for _ in range(rng.choice([1, 1, 2, 4]) if data else 0)
    )
    for place in places:
        flipped = data[place] ^ (1 << rng.randrange(8))
        data[place] = rng.choice([flipped, flipped, rng.randrange(256), rng.choice(EDGE_BYTES)])
    return (bytes(data), inputs_of(folder), f"bytes {places}") if data != original else None


def with_edge_value(folder: Path, rng: random.Random) -> tuple[bytes, list[Path], str] | None:
    try:
        model = onnx.load(folder / "model.onnx", load_external_data=False)
        inputs = make_shapes_constant(model, inputs_of(folder))
        before = model.SerializeToString()
        damages = damages_of(model)
        damage = rng.choice(damages)(rng) if damages else ""
    except (DecodeError, ValueError):  # Some cases are damaged to begin with.
        return None
    after = model.SerializeToString()
    return (after, inputs, damage) if after != before else None


def write_damaged(seed: int, sources: Sequence[Path], folder: Path) -> str:
    """Fills `folder` with model.onnx, its external data and its inputs. Says what was damaged."""
    rng = random.Random(seed)
    damaged = None
    while damaged is None:
        source = rng.choice(sources)
        damaged = (with_edge_value if seed % 2 else with_changed_bytes)(source, rng)
    model, inputs, damage = damaged
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("test_data_set_*", "model.onnx"))
    (folder / "model.onnx").write_bytes(model)
    for index, file in enumerate(inputs):
        shutil.copyfile(file, folder / f"input_{index}.pb")
    return f"{source.name}: {damage}"


def impose_caps() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS + 1))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.alarm(BLOCKED_SECONDS)


def run_capped(command: Sequence[str | Path]) -> tuple[int, float, str]:
    """Gives the exit status, the CPU time and the message."""
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        preexec_fn=impose_caps,
    ) as process:
        assert process.stderr is not None
        message = process.stderr.read().decode(errors="replace").strip()
        _, status, usage = os.wait4(process.pid, 0)
    return os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, message


def try_seed(onnxc: Path, sources: Sequence[Path], keep: Path, seed: int) -> Outcome:
    """A model that fails is kept in `keep`/SEED."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "case")
        damage = write_damaged(seed, sources, folder)
        model = folder / "model.onnx"
        flags = ["--inputs", str(folder), "--no-cache", "--threads=1"]
        if b"\x22\x04Loop" in model.read_bytes():
            flags.append(f"--timeout={LOOP_SECONDS}")
        outcome = Outcome(seed, damage, *run_capped([onnxc, "run", model, *flags]))
        if outcome.failed:
            shutil.copytree(folder, keep / str(seed), dirs_exist_ok=True)
    return outcome


def models_under(folders: Sequence[Path]) -> list[Path]:
    return [model.parent for folder in folders for model in sorted(folder.rglob("model.onnx"))]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("onnxc", type=Path)
    parser.add_argument("folders", type=Path, nargs="+", help="they hold models with data sets")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--keep", type=Path, default=Path("build/damaged"), help="for failures")
    args = parser.parse_args()
    sources = models_under(args.folders)
    if not sources or args.count < 1:
        parser.error("there is nothing to run")

    outcomes = []
    attempt = partial(try_seed, args.onnxc, sources, args.keep)
    with ProcessPoolExecutor(args.jobs) as pool:
        for outcome in pool.map(attempt, range(args.first, args.first + args.count), chunksize=50):
            outcomes.append(outcome)
            if outcome.failed:
                print(f"{args.keep / str(outcome.seed)}: status {outcome.status}: {outcome.damage}")
                print(f"  {outcome.message[:300]}", flush=True)
    ends = Counter("failed" if o.failed else ("ran", "refused")[o.status] for o in outcomes)
    slowest = max(outcomes, key=lambda outcome: outcome.seconds)
    print(f"{len(outcomes)} damaged models:", ", ".join(f"{ends[e]} {e}" for e in sorted(ends)))
    print(f"The slowest took {slowest.seconds:.1f} s: seed {slowest.seed}, {slowest.damage}")
    return 1 if ends["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
