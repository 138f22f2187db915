"""Runs the digit reader in the stock ONNX Runtime, with onnxc as its execution provider."""

from pathlib import Path

import numpy as np

import onnxc.ort

DIGITS = Path(__file__).parents[1] / "digits"
image = np.loadtxt(DIGITS / "sample.txt", np.float32).reshape(1, 1, 8, 8)

session = onnxc.ort.session(DIGITS / "digits.onnx", cpu_fallback=False, threads=2)
[probabilities] = session.run(None, {"image": image})
print("class", probabilities.argmax())
