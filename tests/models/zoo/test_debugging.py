"""`bisect` and `reduce` on torchvision's Faster R-CNN. $ONNXC_DETECTOR_SIDE makes it smaller."""

import json
import os
import subprocess
import sys

import onnx
import pytest

from harness.command import ONNXC, ROOT, onnxc
from models.cache import CACHE, provide_environment

SIDE = os.environ.get("ONNXC_DETECTOR_SIDE", "800")
ONNX_RUNTIME = ["--reference=onnxruntime", f"--python={sys.executable}"]
KERNEL = [f"/backbone/body/layer4/layer4.1/{name}" for name in ("conv3/Conv", "Add", "relu_2/Relu")]


@pytest.fixture(scope="module")
def detector():
    folder = CACHE / f"faster-rcnn-{SIDE}"
    if not folder.exists():
        command = [provide_environment(), "-m", "models.zoo.faster_rcnn", SIDE, folder]
        subprocess.run(command, cwd=ROOT, check=True)
    return [folder / "model.onnx", "--inputs", folder / "test_data_set_0"]


def with_bug(*arguments):
    environment = os.environ | {"ONNXC_PLANTED": " ".join(KERNEL)}
    command = [ONNXC.with_name("onnxc_planted"), *arguments]
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=False)


def test_flipped_ties_are_rounding(detector):
    finding = json.loads(onnxc("bisect", *detector, "--json", *ONNX_RUNTIME, timeout=3600).stdout)
    assert finding["verdict"] in ("rounding", "same")


def test_a_bug_in_one_kernel_is_named_and_cut_out(detector, tmp_path):
    small = tmp_path / "small.onnx"
    done = with_bug("reduce", *detector, "-o", small)
    assert f"wrong-values from pass 'schedule', at node '{KERNEL[0]}'" in done.stdout
    assert len(onnx.load(small).graph.node) < 20
    finding = json.loads(with_bug("bisect", small, "--inputs", tmp_path / "small.inputs").stdout)
    assert {node["name"] for node in finding["nodes"]} >= set(KERNEL)
