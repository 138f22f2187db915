"""Usage: python -m models.zoo.export_server FOLDER. Builds the architectures that it is sent.

Each line in is an `Architecture` as JSON. Each line out is the exit status of the process that
built it. That process is forked, because importing PyTorch takes longer than most exports do.
"""

import gc
import json
import logging
import multiprocessing
import os
import resource
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read on import.
os.environ["HF_HUB_OFFLINE"] = "1"

import torch
from torch import nn

from models.zoo.exporter import make_model, seed
from models.zoo.families import Architecture
from models.zoo.small_variants import small_variant
from models.zoo.torch_tools import export, feed

MOST_CPU_SECONDS = 50


def warm_up() -> None:
    """Makes each exporter import what it needs once, ahead of all forks."""
    seed(0)
    example = feed(input=torch.zeros(1, 2))
    with tempfile.TemporaryDirectory() as folder:
        for dynamo in (False, True):
            export(nn.Linear(2, 2), Path(folder, "model.onnx"), example, ["output"], dynamo=dynamo)
    gc.freeze()


def build(architecture: Architecture, parent: Path) -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_CPU_SECONDS, MOST_CPU_SECONDS))
    make_model(partial(small_variant, architecture), parent / architecture.folder_name)


def serve(parent: Path) -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # The exporters print.
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    warm_up()
    for line in sys.stdin:
        arguments = (Architecture(**json.loads(line)), parent)
        child = multiprocessing.get_context("fork").Process(target=build, args=arguments)
        child.start()
        child.join()
        print(child.exitcode, file=replies, flush=True)


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
