"""Usage: optimise_transformer.py MODEL TYPE OUT. Applies ONNX Runtime's transformer optimiser."""

import logging
import os
import sys
from unittest.mock import Mock

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read on import.

from onnxruntime.transformers import optimizer

if __name__ == "__main__":
    model, model_type, out = sys.argv[1:]
    logging.disable(logging.WARNING)
    sys.modules["torch"] = Mock()  # It imports PyTorch only to learn which kind of GPU there is.
    # A type that it does not know may still have BERT's patterns.
    known_type = model_type if model_type in optimizer.MODEL_TYPES else "bert"
    optimised = optimizer.optimize_model(model, known_type)
    optimised.save_model_to_file(out)
