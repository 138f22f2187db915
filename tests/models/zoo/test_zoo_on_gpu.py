"""The zoo on a GPU: small instances run on the driver's double, and full-size ones are planned."""

import json
import re
from collections import Counter

import pytest

from harness import cuda_double
from harness.command import ONNXC, onnxc
from models.cache import provide_models, provide_small_models
from models.published.smollm import provide_smollm
from models.zoo.build import MODELS
from models.zoo.compare import mismatches

WITHOUT_HOST_STEPS = [
    "resnet50-v1.5",
    "mobilenet-v2",
    "bert-base",
    "vit-base",
    "distilgpt2",
    "resnet50-int8",
    "smollm",
]


@pytest.fixture(scope="module")
def small_zoo():
    return dict(zip(MODELS, provide_small_models(list(MODELS)), strict=True))


@pytest.mark.parametrize("name", MODELS)
def test_a_small_instance_matches_onnx_runtime(small_zoo, name, monkeypatch):
    for variable, value in cuda_double.environment().items():
        monkeypatch.setenv(variable, value)
    folder = small_zoo[name]
    assert list(mismatches(ONNXC, folder, folder / "model.onnx", "--device=cuda")) == []


def inspected(name, target, precision="f32"):
    folder = provide_smollm() if name == "smollm" else provide_models([name])[0]
    flags = [f"--target={target}", f"--precision={precision}", "--json"]
    return json.loads(onnxc("inspect", folder / "model.onnx", *flags, timeout=600).stdout)


@pytest.mark.parametrize("target", ["sm_86", "sm_90"])
@pytest.mark.parametrize("name", WITHOUT_HOST_STEPS)
def test_the_host_computes_only_shapes_and_guards(name, target):
    report = inspected(name, target)
    assert report["launches"] > 0
    assert report["evaluated"] == []


@pytest.mark.parametrize("precision", ["f32", "f16"])
@pytest.mark.parametrize("target", ["sm_86", "sm_90"])
def test_a_layer_of_bert_takes_at_most_8_launches(target, precision):
    launches = Counter()
    for kernel in inspected("bert-base", target, precision)["kernels"]:
        assert kernel["nodes"]
        names = " ".join(node["name"] for node in kernel["nodes"])
        launches[max(map(int, re.findall(r"/layer\.(\d+)/", names)), default=None)] += 1
    del launches[None]  # Embeddings, the mask and the pooler.
    assert sorted(launches) == list(range(12))
    assert max(launches.values()) <= 8
