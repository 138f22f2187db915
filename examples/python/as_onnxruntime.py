"""A program for ONNX Runtime, with one line changed."""

from pathlib import Path

import numpy as np

import onnxc as onnxruntime

DIGITS = Path(__file__).parents[1] / "digits"
image = np.loadtxt(DIGITS / "sample.txt", np.float32).reshape(1, 1, 8, 8)

session = onnxruntime.InferenceSession(DIGITS / "digits.onnx", providers=["CPUExecutionProvider"])
[probabilities] = session.run(None, {session.get_inputs()[0].name: image})
print("class", probabilities.argmax())
