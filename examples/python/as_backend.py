"""Runs the digit reader through ONNX's backend interface."""

from pathlib import Path

import numpy as np
import onnx

import onnxc.backend

DIGITS = Path(__file__).parents[1] / "digits"
image = np.loadtxt(DIGITS / "sample.txt", np.float32).reshape(1, 1, 8, 8)

[probabilities] = onnxc.backend.prepare(onnx.load(DIGITS / "digits.onnx")).run(image)
print("class", probabilities.argmax())
