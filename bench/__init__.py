"""The benchmarks: see README.md."""

from models.cache import ROOT

BUILT_COMMAND = ROOT / "build/bin/onnxc"
