"""Compiles the digit reader, calls it, and saves and loads its program."""

import tempfile
from pathlib import Path

import numpy as np

import onnxc

DIGITS = Path(__file__).parents[1] / "digits"
image = np.loadtxt(DIGITS / "sample.txt", np.float32).reshape(1, 1, 8, 8)

program = onnxc.compile(DIGITS / "digits.onnx")
print("class", program(image).argmax())

with tempfile.TemporaryDirectory() as folder:
    program.save(Path(folder, "digits.oxc"))
    loaded = onnxc.load(Path(folder, "digits.oxc"), threads=1)
    print("class", loaded.run({"image": image})["probabilities"].argmax())
