"""Reads and writes the tensors of a test_data_set_N folder."""

from pathlib import Path

import numpy as np
import onnx

Feed = dict[str, np.ndarray]


def read_feed(data_set: Path) -> Feed:
    tensors = map(onnx.load_tensor, sorted(data_set.glob("input_*.pb")))
    return {tensor.name: onnx.numpy_helper.to_array(tensor).copy() for tensor in tensors}


def write_tensors(folder: Path, prefix: str, tensors: Feed) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for index, (name, array) in enumerate(tensors.items()):
        onnx.save_tensor(onnx.numpy_helper.from_array(array, name), folder / f"{prefix}_{index}.pb")
