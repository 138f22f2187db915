"""Real models and real packages, through the provider, Python and C."""

from contextlib import closing

import onnx
import onnxruntime
import pytest

import onnxc.ort
from bench.suites.applications import APPLICATIONS
from bench.suites.interfaces import PROVIDER_MODELS, Application, difference, provide_applications
from harness import command
from harness.native import assert_classifies, build_classifier, build_for_onnx_mlir, install, run
from harness.values import write_values
from models.cache import provide_models
from models.tensor_files import read_feed
from models.zoo.compare import mismatch


@pytest.mark.parametrize("level", ["ORT_DISABLE_ALL", "ORT_ENABLE_ALL"])
@pytest.mark.parametrize("name", PROVIDER_MODELS)
def test_a_model_runs_wholly_in_the_provider(name, level, tmp_path):
    [folder] = provide_models([name])
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    session = onnxc.ort.session(folder / "model.onnx", options, cpu_fallback=False)
    assert len(session.get_provider_graph_assignment_info()) == 1
    declared = [onnx.ValueInfoProto(name=port.name) for port in session.get_outputs()]
    for data_set in folder.glob("test_data_set_*"):
        write_values(tmp_path, "output", declared, session.run(None, read_feed(data_set)))
        assert mismatch(folder, data_set, tmp_path) is None


def test_c_programs_run_resnet(tmp_path):
    [folder] = provide_models(["resnet50-v1.5"])
    [image] = read_feed(folder / "test_data_set_0").values()
    scores = onnx.numpy_helper.to_array(onnx.load_tensor(folder / "test_data_set_0/output_0.pb"))[0]
    image[0].tofile(tmp_path / "image.bin")

    command.onnxc("compile", folder / "model.onnx", "-o", tmp_path / "model.oxc")
    classify = build_classifier(install(tmp_path / "installed"), tmp_path / "classify")
    assert_classifies(run(classify, tmp_path / "model.oxc", tmp_path / "image.bin"), scores)

    command.onnxc("--EmitLib", "-O3", folder / "model.onnx", "-o", tmp_path / "model")
    classify = build_for_onnx_mlir(tmp_path / "model.so", tmp_path / "with-library")
    assert_classifies(run(classify, 3, 224, input=image[0].tobytes()), scores)


@pytest.mark.parametrize("name", APPLICATIONS)
def test_a_package_gives_the_same_answers_with_the_module_swapped(name):
    with (
        closing(Application(provide_applications(), name, "onnxc")) as ours,
        closing(Application(provide_applications(), name, "onnxruntime")) as theirs,
    ):
        assert difference(ours.answer, theirs.answer) < 1e-3
