"""Times onnxc's Python module and its provider against ONNX Runtime, and stores the tables."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx.parser
import onnxruntime

import onnxc
import onnxc.ort
from bench.reports.results import write_page
from bench.suites.applications import APPLICATIONS, best_time
from models.cache import CACHE, provide_folder, provide_models
from models.published.smollm import made_up_feed, provide_smollm
from models.tensor_files import read_feed

HERE = Path(__file__).resolve().parent
PROVIDER_MODELS = ["deeplabv3-resnet50-int8", "bert-base", "ssd-mobilenet-300"]
Timed = Callable[[], float]
"""Does one turn, and gives its best time in seconds."""


def timed(call: Callable[[], object], repeats: int = 1, seconds: float = 0.3) -> Timed:
    return partial(best_time, call, repeats, seconds)


def compete(engines: Mapping[str, Timed], rounds: int) -> dict[str, float]:
    """The engines take turns. A pause lets the threads of each stop spinning."""
    best = dict.fromkeys(engines, float("inf"))
    for _ in range(rounds):
        for name, turn in engines.items():
            best[name] = min(best[name], turn())
            time.sleep(0.1)
    return best


def options_with(threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return options


def time_calls(rounds: int) -> Iterator[str]:
    yield "| Inputs and outputs | `program(x)`, µs | `session.run`, µs | ONNX Runtime, µs |"
    yield "|---|--:|--:|--:|"
    for count in (1, 8):
        numbers = range(count)
        ports = [", ".join(f"float[n] {letter}{i}" for i in numbers) for letter in "xy"]
        nodes = " ".join(f"y{i} = Relu(x{i})" for i in numbers)
        model = onnx.parser.parse_model(
            f'<ir_version: 9, opset_import: ["": 17]> g ({ports[0]}) => ({ports[1]}) {{{nodes}}}'
        ).SerializeToString()
        feed = {f"x{i}": np.ones(4, np.float32) for i in numbers}
        calls = {
            "program": partial(onnxc.compile(model), *feed.values()),
            "session": partial(onnxc.InferenceSession(model).run, None, feed),
            "peer": partial(onnxruntime.InferenceSession(model, options_with(1)).run, None, feed),
        }
        best = compete({name: timed(call, 200, 0.1) for name, call in calls.items()}, rounds)
        yield f"| {count} | " + " | ".join(f"{1e6 * each:.1f}" for each in best.values()) + " |"


def time_provider(rounds: int) -> Iterator[str]:
    yield "| Model | Threads | onnxc, ms | As the provider, ms | Time added |"
    yield "|---|--:|--:|--:|--:|"
    for folder in provide_models(PROVIDER_MODELS):
        path, feed = folder / "model.onnx", read_feed(folder / "test_data_set_0")
        for threads in (1, 2):
            sessions = {
                "own": onnxc.InferenceSession(path, options_with(threads)),
                "provider": onnxc.ort.session(path, cpu_fallback=False, threads=threads),
            }
            turns = {name: timed(partial(s.run, None, feed)) for name, s in sessions.items()}
            own, provider = compete(turns, rounds).values()
            times = f"{1e3 * own:.1f} | {1e3 * provider:.1f} | {provider / own - 1:+.1%}"
            yield f"| {folder.name} | {threads} | {times} |"


def decoding_step(module: Any, folder: Path, room: int, used: int) -> Callable[[], object]:
    session = module.InferenceSession(folder / "model.onnx", options_with(2))
    binding, feed = session.io_binding(), made_up_feed(folder, room, 1)
    feed["attention_mask"] = np.ones((1, used + 1), np.int64)
    values = {name: module.OrtValue.ortvalue_from_numpy(array) for name, array in feed.items()}
    binding.bind_output("logits")
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
        if name.startswith("past_key_values"):
            binding.bind_ortvalue_output(name.replace("past_key_values", "present"), value)
    return lambda: (session.run_with_iobinding(binding), values)


def time_shared_cache(rounds: int) -> Iterator[str]:
    yield "| Tokens in a cache of 2,048 | onnxc, ms | ONNX Runtime, ms | Ratio |"
    yield "|--:|--:|--:|--:|"
    for used in (64, 1024):
        steps = {
            m.__name__: decoding_step(m, provide_smollm(), 2048, used) for m in (onnxc, onnxruntime)
        }
        ours, theirs = compete({name: timed(step) for name, step in steps.items()}, rounds).values()
        yield f"| {used} | {1e3 * ours:.1f} | {1e3 * theirs:.1f} | {theirs / ours:.2f} |"


class Application:
    """One package, in a process of its own, on one of the two modules."""

    def __init__(self, python: Path, name: str, module: str) -> None:
        environment = os.environ | {"PYTHONPATH": str(onnxc.prefix().parent)}
        command = [python, HERE / "applications.py", name, module]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process: Any = subprocess.Popen(command, env=environment, text=True, **pipes)  # type: ignore[call-overload]
        self.answer = json.loads(self.process.stdout.readline())

    def turn(self) -> float:
        print(file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())

    def close(self) -> None:
        self.process.communicate()


def provide_applications() -> Path:
    def install(folder: Path) -> None:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        requirements = f"--requirement={HERE / 'applications.txt'}"
        command = [str(folder / "bin/python"), "-m", "pip", "install", "--quiet", requirements]
        subprocess.run(command, stdout=sys.stderr, check=True)

    return provide_folder(CACHE / "applications-env", install) / "bin/python"


def difference(ours: dict[str, Any], theirs: dict[str, Any]) -> float:
    """The largest, as a share of the largest value. Infinite if anything else differs."""
    a, b = np.array(ours["numbers"]), np.array(theirs["numbers"])
    if ours["exact"] != theirs["exact"] or a.shape != b.shape:
        return float("inf")
    return float(np.abs(a - b).max() / np.abs(b).max())


def time_applications(rounds: int) -> Iterator[str]:
    yield "| Package | onnxc, ms | ONNX Runtime, ms | Ratio | Largest difference |"
    yield "|---|--:|--:|--:|--:|"
    for name in APPLICATIONS:
        pair = [Application(provide_applications(), name, m) for m in ("onnxc", "onnxruntime")]
        ours, theirs = compete({"ours": pair[0].turn, "theirs": pair[1].turn}, rounds).values()
        apart = difference(pair[0].answer, pair[1].answer)
        times = f"{1e3 * ours:.1f} | {1e3 * theirs:.1f} | {theirs / ours:.2f}"
        yield f"| {name} | {times} | {apart:.0e} |"
        for application in pair:
            application.close()


TABLES = {
    "calls": time_calls,
    "provider": time_provider,
    "shared-cache": time_shared_cache,
    "applications": time_applications,
}


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"default: {' '.join(TABLES)}")
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    args = parser.parse_args(argv)
    if not set(args.tables) <= set(TABLES) or args.rounds < 1:
        parser.error(f"the tables are {', '.join(TABLES)}, and --rounds must be positive")
    for name in args.tables or TABLES:
        table = "\n".join(TABLES[name](args.rounds))
        print(table, end="\n\n", flush=True)
        write_page(f"interfaces-{name}", f"ONNX Runtime is {onnxruntime.__version__}.\n\n{table}")
    return 0
