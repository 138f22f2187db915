"""Usage: optimise_transformer.py MODEL TYPE OUT. Applies ONNX Runtime's transformer optimiser."""

import logging
import os
import sys
from unittest.mock import Mock

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read on import.

import onnxruntime as ort
from onnxruntime.capi.onnxruntime_pybind11_state import Fail
from onnxruntime.transformers import optimizer


def optimise(model: str, model_type: str, out: str) -> None:
    # A type that it does not know may still have BERT's patterns.
    known_type = model_type if model_type in optimizer.MODEL_TYPES else "bert"
    optimizer.optimize_model(model, known_type).save_model_to_file(out)
    try:
        ort.InferenceSession(out)
    except Fail:
        # By default a session optimises it first, and the next one may repeat names made there.
        optimizer.optimize_model(model, known_type, opt_level=0).save_model_to_file(out)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    sys.modules["torch"] = Mock()  # It imports PyTorch only to learn which kind of GPU there is.
    optimise(*sys.argv[1:])
