"""Real models against ONNX Runtime's outputs. The first run builds them: see models/README.md."""

import json
from contextlib import closing

import pytest

from bench.timing.cases import Case
from bench.timing.engines import Peer, cost_of
from bench.timing.runners import Variant
from harness.command import ONNXC, onnxc
from models.cache import full_size_data_set, provide_models
from models.zoo.build import MODELS
from models.zoo.compare import mismatch, mismatches

# NonMaxSuppression and TopK are library kernels.
DETECTORS = {"ssd-mobilenet-300", "ssd-resnet34-1200"}


def compiled(folder, scratch, *flags):
    onnxc("compile", folder / "model.onnx", "-o", scratch / "model.oxc", *flags, timeout=600)
    return scratch / "model.oxc"


@pytest.fixture(params=MODELS, scope="module")
def folder(request):
    return provide_models([request.param])[0]


@pytest.fixture(scope="module")
def program(folder, tmp_path_factory):
    path = compiled(folder, tmp_path_factory.mktemp("program"))
    yield path
    path.unlink()


def test_from_onnx(folder):
    assert list(mismatches(ONNXC, folder, folder / "model.onnx")) == []


def test_from_one_oxc(folder, program):
    assert list(mismatches(ONNXC, folder, program)) == []


def test_the_time_is_spent_in_generated_code(folder, program):
    flags = ["--inputs", folder / "test_data_set_0", "--seconds=1", "--json"]
    report = json.loads(onnxc("bench", program, *flags, timeout=600).stdout)
    assert report["generated_share"] >= (0.8 if folder.name in DETECTORS else 0.95)


def test_unet_with_a_fixed_batch(tmp_path):
    [folder] = provide_models(["3d-unet"])
    data_set = folder / "test_data_set_0"
    program = compiled(folder, tmp_path, "--dim=batch=1")
    onnxc("run", program, "--inputs", data_set, "--outputs", tmp_path, timeout=600)
    assert mismatch(folder, data_set, tmp_path) is None


@pytest.fixture(scope="module")
def full_size_unet():
    """The model's folder, its largest data set, and ONNX Runtime's peak memory on that."""
    [folder] = provide_models(["3d-unet"], full_size=True)
    data_set = full_size_data_set(folder)
    model = folder / "model.onnx"
    with closing(Peer("onnxruntime", Variant(str(model)), Case(model, [data_set]), 2)) as peer:
        return folder, data_set, peer.check()["peak_rss_mb"]


@pytest.mark.parametrize("flags", [[], ["--dim=batch=1"]], ids=["dynamic", "fixed"])
def test_unet_at_full_size_needs_no_more_memory_than_onnx_runtime(full_size_unet, flags, tmp_path):
    folder, data_set, their_peak_mb = full_size_unet
    program = compiled(folder, tmp_path, *flags)
    cost = cost_of(
        ONNXC, "run", program, "--inputs", data_set, "--outputs", tmp_path, "--threads=2"
    )
    assert mismatch(folder, data_set, tmp_path) is None
    assert cost.peak_mb <= their_peak_mb


def test_the_suite_passes_the_whole_zoo(tmp_path):
    zoo = provide_models(list(MODELS))[0].parent
    summary = onnxc("suite", zoo, "--run-dir", tmp_path, timeout=3600).stdout
    assert summary.endswith(f"{len(MODELS)} of {len(MODELS)} models passed\n")


@pytest.mark.parametrize(
    "name", ["resnet50-v2-opset7", "mobilenet-v2", "bert-base", "resnet50-int8"]
)
def test_offloaded_to_onednn(name, tmp_path):
    [folder] = provide_models([name])
    program = compiled(folder, tmp_path, "--offload=onednn")
    assert list(mismatches(ONNXC, folder, program)) == []
    if "int8" in name:  # Its convolutions are oneDNN's only with VNNI.
        return
    inputs = ["--inputs", folder / "test_data_set_0"]
    log = onnxc("run", program, *inputs, under=["env", "ONEDNN_VERBOSE=1"]).stdout
    counts = json.loads(onnxc("inspect", program, "--json").stdout)["operators"]
    assert log.count(",exec,cpu,convolution,") == counts.get("Conv", 0)
    assert log.count(",exec,cpu,matmul,") == counts.get("MatMul", 0) + counts.get("Gemm", 0)
