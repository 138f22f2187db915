"""Builds models of the zoo into OUT/NAME. Models that are already there are skipped."""

import argparse
import multiprocessing
import os
import pkgutil
import resource
import sys
import time
import warnings
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # The exporters' processes inherit it.

# Name -> "module.exporter". Exporters are imported only when they run, so --list needs no PyTorch.
MODELS = {
    "resnet50-v1.5": "classifiers.resnet50",
    "resnet50-v2-opset7": "resnet_v2.resnet50_v2_opset7",
    "mobilenet-v2": "classifiers.mobilenet_v2",
    "efficientnet-b0": "classifiers.efficientnet_b0",
    "vit-base": "classifiers.vit_base",
    "mvitv2-tiny": "classifiers.mvitv2_tiny",
    "bert-base": "language.bert_base",
    "minilm-l6": "language.minilm_l6",
    "bart-base": "language.bart_base",
    "distilgpt2": "language.distilgpt2",
    "lstm-tagger": "language.lstm_tagger",
    "resnet50-int8": "quantised.resnet50_int8",
    "deeplabv3-resnet50-int8": "quantised.deeplabv3_int8",
    "ssd-mobilenet-300": "detectors.ssd_mobilenet",
    "ssd-resnet34-1200": "detectors.ssd_resnet34",
    "bert-large-qdq": "quantised.bert_large_qdq",
    "3d-unet": "unet3d.unet3d",
}

# Name -> the data set that --full adds, and "module.function" for its inputs.
FULL_SIZE = {"3d-unet": ("test_data_set_2", "unet3d.full_size")}


def work(maker: str, source: str, folder: Path) -> None:
    start = time.monotonic()
    warnings.simplefilter("ignore")  # The exporters warn hundreds of times per model.
    pkgutil.resolve_name(f"models.zoo.{maker}")(
        pkgutil.resolve_name(f"models.zoo.{source}"), folder
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{folder}: built in {time.monotonic() - start:.0f} s, peak {peak:.1f} GiB")


def build(maker: str, source: str, folder: Path) -> bool:
    """Works in a new process, so that memory is returned and one failure does not stop the rest."""
    if folder.exists():
        print(f"{folder}: already built", flush=True)
        return True
    context = multiprocessing.get_context("forkserver")
    child = context.Process(target=work, args=(maker, source, folder))
    child.start()
    child.join()
    return child.exitcode == 0


def main(models: dict[str, str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", metavar="OUT", type=Path, nargs="?")
    parser.add_argument("names", metavar="NAME", nargs="*", help="default: all")
    parser.add_argument("--list", action="store_true", help="print the names and stop")
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--small", action="store_true", help="build the instances of small.py")
    size.add_argument("--full", action="store_true", help="add 3d-unet's 224x224x160 data set")
    args = parser.parse_intermixed_args()
    if args.list:
        print("\n".join(models))
        return 0
    if args.out is None:
        parser.error("OUT is required")
    if unknown := [name for name in args.names if name not in models]:
        parser.error(f"no model named {', '.join(unknown)}; see --list")

    if args.small:
        models = {name: f"small.{source.partition('.')[2]}" for name, source in models.items()}
        multiprocessing.set_forkserver_preload(["models.zoo.small"])  # Slower than most exports.
    failed = []
    for name in args.names or models:
        built = build("exporter.make_model", models[name], args.out / name)
        if built and args.full and name in FULL_SIZE:
            data_set, source = FULL_SIZE[name]
            built = build("exporter.add_data_set", source, args.out / name / data_set)
        if not built:
            failed.append(name)
    if failed:
        print(f"failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(MODELS))
