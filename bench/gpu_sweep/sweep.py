"""Compiles models for each card, and holds what ptxas makes of every kernel to its limits."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench import BUILT_COMMAND
from bench.gpu_sweep import long_rows
from bench.gpu_sweep.assembler import Assembler, split_kernels
from bench.gpu_sweep.cards import CARDS, KIB, Card, faults, local_memory, may_spill, shared_bytes
from bench.reports.results import write_atomically, write_page
from bench.reports.tables import as_code, markdown_table
from models.cache import CACHE, provide_models
from models.published.smollm import provide_smollm
from models.zoo.build import MODELS as ZOO
from models.zoo.export_client import Exporter
from models.zoo.families import ARCHITECTURES

BREADTH = {architecture.folder_name: architecture for architecture in ARCHITECTURES}
# After the @ is a value of --precision.
ROUNDED = [
    f"{name}@{precision}"
    for name in ("resnet50-v1.5", "mobilenet-v2", "bert-base", "distilgpt2")
    for precision in ("tf32", "f16", "bf16")
]
GROUPS = {
    "long-rows": list(long_rows.MODELS),
    "zoo": [*ZOO, "smollm"],
    "precisions": ROUNDED,
    "breadth": list(BREADTH),
}
EVERY_MODEL = [name for names in GROUPS.values() for name in names]
MOST_LINES = 20


@dataclass
class Outcome:
    """Of one model on one card."""

    failures: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    kernels: int = 0
    most_registers: int = 0
    most_shared_bytes: int = 0


Outcomes = dict[str, dict[str, Outcome]]  # By model, and then by card.


def judge(listing: str, card: Card, assembler: Assembler) -> Outcome:
    kernels = split_kernels(listing)
    outcome = Outcome([] if kernels else ["it has no kernel"], kernels=len(kernels))
    for kernel, usage in zip(kernels, assembler.assemble(kernels, card.architecture), strict=True):
        outcome.failures += [f"{kernel.name} {fault}" for fault in faults(kernel, usage, card)]
        if may_spill(kernel) and (use := local_memory(usage)):
            outcome.remarks.append(f"{kernel.name} {use}")
        outcome.most_registers = max(outcome.most_registers, usage.registers)
        outcome.most_shared_bytes = max(outcome.most_shared_bytes, shared_bytes(kernel, usage))
    return outcome


def check(command: Sequence[str], card: Card, assembler: Assembler) -> Outcome:
    """`command` compiles a model."""
    flags = [f"--target={card.architecture}", *card.more_flags, "--emit=asm", "-o", "-"]
    run = subprocess.run([*command, *flags], capture_output=True, text=True)
    if run.returncode != 0:
        return Outcome([f"it does not compile, with status {run.returncode}: {run.stderr[:300]}"])
    return judge(run.stdout, card, assembler)


def provide_model(name: str, scratch: Path, exporter: Exporter) -> Path | None:
    if name in long_rows.MODELS:
        return long_rows.write_model(name, scratch)
    if name in BREADTH:
        folder = exporter.provide(BREADTH[name])
        return folder and folder / "model.onnx"
    if name == "smollm":
        return provide_smollm() / "model.onnx"
    return provide_models([name])[0] / "model.onnx" if name in ZOO else Path(name)


def listed(title: str, outcomes: Outcomes, lines_of: Callable[[Outcome], list[str]]) -> str:
    """A line for each finding, with the models and cards that have it."""
    places: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for model, by_card in outcomes.items():
        for card, outcome in by_card.items():
            for line in lines_of(outcome):
                places[line].append((model, card))
    lines = []
    for line, found in list(places.items())[:MOST_LINES]:
        models, cards = (list(dict.fromkeys(names)) for names in zip(*found, strict=True))
        others = f" and {len(models) - 1} more" if len(models) > 1 else ""
        lines.append(f"- {as_code(line)}: {models[0]}{others}, on {', '.join(cards)}")
    if len(places) > MOST_LINES:
        lines.append(f"- and {len(places) - MOST_LINES} more")
    return "\n".join([f"{title}:", "", *lines]) if lines else f"{title}: none."


def summary(outcomes: Outcomes, cards: Sequence[str]) -> Iterator[str]:
    rows = []
    for card in cards:
        own = [by_card[card] for by_card in outcomes.values()]
        figures = {
            "Card": card,
            "Models": len(own),
            "Pass": sum(not each.failures for each in own),
            "Kernels": sum(each.kernels for each in own),
            "Most registers": max(each.most_registers for each in own),
            "Most shared KB": f"{max(each.most_shared_bytes for each in own) / KIB:.1f}",
            "Limit": CARDS[card].shared_bytes_per_block // KIB,
        }
        rows.append({title: str(figure) for title, figure in figures.items()})
    yield markdown_table(rows)
    yield listed("Other kernels that use local memory", outcomes, lambda each: each.remarks)
    yield listed("Failures", outcomes, lambda each: each.failures)


def parse_arguments(parser: argparse.ArgumentParser, argv: list[str]) -> argparse.Namespace:
    add = parser.add_argument
    add("names", nargs="*", help=f"models, files or any of {', '.join(GROUPS)}; default: all")
    add("--onnxc", type=Path, default=BUILT_COMMAND, help="default: build/bin/onnxc")
    add("--cards", nargs="+", choices=CARDS, default=list(CARDS), help="default: all")
    add("--keep", type=Path, metavar="DIR", help="keep and reuse the breadth models there")
    add("--resume", action="store_true", help="skip what has passed in earlier runs")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="cards at a time")
    arguments = parser.parse_intermixed_args(argv)
    names = [name for word in arguments.names or GROUPS for name in GROUPS.get(word, [word])]
    arguments.names = list(dict.fromkeys(names))
    for name in names:
        model = name.rpartition("@")[0] or name
        if model not in EVERY_MODEL and not Path(model).is_file():
            parser.error(f"no model or file is named {model}")
    return arguments


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    arguments = parse_arguments(parser, argv)
    assembler = Assembler(CACHE / "gpu-sweep/ptxas.sqlite")
    progress = CACHE / "gpu-sweep/outcomes.json"
    stored = json.loads(progress.read_text()) if progress.exists() else {}
    outcomes: Outcomes = {}
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        exporter = Exporter((arguments.keep or scratch).resolve(), stack)
        pool = stack.enter_context(ThreadPoolExecutor(arguments.jobs))

        def sweep(name: str, cards: Sequence[str]) -> dict[str, Outcome]:
            model, _, precision = name.rpartition("@") if "@" in name else (name, "", "")
            if not (path := provide_model(model, scratch, exporter)):
                return dict.fromkeys(cards, Outcome(["it did not export"]))
            command = [str(arguments.onnxc), "compile", str(path)]
            command += [f"--precision={precision}"] if precision else []
            found = list(pool.map(lambda card: check(command, CARDS[card], assembler), cards))
            if model in BREADTH and not arguments.keep:
                shutil.rmtree(path.parent)
            return dict(zip(cards, found, strict=True))

        for number, name in enumerate(arguments.names, 1):
            earlier = stored.setdefault(name, {})
            passed = {
                card for card in earlier if arguments.resume and not earlier[card]["failures"]
            }
            if cards := [card for card in arguments.cards if card not in passed]:
                found = sweep(name, cards)
                earlier |= {card: asdict(outcome) for card, outcome in found.items()}
                write_atomically(progress, json.dumps(stored, indent=1) + "\n")
                failure = next((each.failures[0] for each in found.values() if each.failures), "ok")
                print(f"[{number}/{len(arguments.names)}] {name}: {failure}", file=sys.stderr)
            outcomes[name] = {card: Outcome(**earlier[card]) for card in arguments.cards}
    tables = "\n\n".join(summary(outcomes, arguments.cards))
    print(tables)
    if set(outcomes) == set(EVERY_MODEL) and set(arguments.cards) == set(CARDS):
        write_page("gpu-sweep", tables)
    return int(any(each.failures for by_card in outcomes.values() for each in by_card.values()))
