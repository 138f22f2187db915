"""Usage: python -m models.zoo.faster_rcnn SIDE FOLDER. Exports torchvision's detector, seeded.

It sorts, thresholds and suppresses thousands of boxes, so rounding flips many ties. torchvision's
default side is 800.
"""

import os
import sys
import warnings
from functools import partial
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read on import.

from torchvision.models import detection

from models.zoo.exporter import Tests, make_model
from models.zoo.torch_tools import calibrate, export, feed, pictures, seed_weights


def faster_rcnn(side: int, path: Path) -> Tests:
    model = detection.fasterrcnn_resnet50_fpn(weights_backbone=None, min_size=side)
    seed_weights(model)
    calibrate(model.backbone, pictures(2, 3, 128, 128))
    example = feed(images=0.5 + 0.15 * pictures(1, 3, side, side))
    export(model, path, example, ["boxes", "labels", "scores"])
    return Tests([example], {"*": {"rule": "finite"}})


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # The exporter warns hundreds of times.
    make_model(partial(faster_rcnn, int(sys.argv[1])), Path(sys.argv[2]))
