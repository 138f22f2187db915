"""Usage: tune.py MODEL SAMPLES TARGET MAX_LOSS MAP FACTS. Runs onnxc.tune."""

import json
import sys
from pathlib import Path

import onnxc

if __name__ == "__main__":
    model, samples, target, max_loss, precision_map, facts = sys.argv[1:]
    result = onnxc.tune(model, samples, max_loss=float(max_loss), target=target, threads=1)
    result.save(precision_map)
    Path(facts).write_text(json.dumps({"metric": str(result.metric), "own_loss": result.loss}))
