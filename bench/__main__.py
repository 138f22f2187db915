"""Runs one suite of benchmarks, or `report` to show stored results. Each has its own --help."""

import argparse
import importlib
import sys

# Only the chosen module is imported, since the suites need different packages.
MODULES = {
    **dict.fromkeys(["zoo", "workloads", "decoder", "unseen", "kernels"], "bench.suites.timed"),
    "quantised": "bench.suites.timed",
    "precision": "bench.suites.precision",
    "interfaces": "bench.suites.interfaces",
    "breadth": "bench.suites.breadth",
    "offload": "bench.suites.offload",
    "gpu-kit": "bench.gpu_kit.parts",
    "gpu-sweep": "bench.gpu_sweep.sweep",
    "report": "bench.reports.tables",
}


def main() -> int:
    chooser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    chooser.add_argument("suite", choices=MODULES)
    suite = chooser.parse_args(sys.argv[1:2]).suite
    module = importlib.import_module(MODULES[suite])
    parser = argparse.ArgumentParser(prog=f"{chooser.prog} {suite}", description=module.__doc__)
    parser.set_defaults(suite=suite)
    status: int = module.main(parser, sys.argv[2:])
    return status


if __name__ == "__main__":
    sys.exit(main())
