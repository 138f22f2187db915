"""ONNX's own BackendTest, through onnxc.backend and through the provider."""

import ctypes
import re
import unittest
import warnings

import numpy as np
import onnx
import onnx.backend.test
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx.backend.base import Backend, BackendRep

import onnxc.backend
import onnxc.ort
from excuses import excuses

pytestmark = pytest.mark.slow


def to_ort(value):
    """ONNX Runtime takes no array of the types that NumPy lacks, but does take their bytes."""
    if isinstance(value, np.generic):
        value = np.asarray(value)
    if not isinstance(value, np.ndarray) or value.dtype.isbuiltin != 2:
        return value
    number = helper.np_dtype_to_tensor_dtype(value.dtype)
    made = onnxruntime.OrtValue.ortvalue_from_shape_and_type(list(value.shape), number)
    raw = numpy_helper.from_array(value).raw_data
    assert len(raw) == made.tensor_size_in_bytes()
    ctypes.memmove(made.data_ptr(), raw, len(raw))
    return made


def from_ort(value):
    if value.element_type() == onnx.TensorProto.STRING:
        return value.numpy()
    raw = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    tensor = onnx.TensorProto(data_type=value.element_type(), dims=value.shape(), raw_data=raw)
    return numpy_helper.to_array(tensor)


class ProviderRep(BackendRep):
    def __init__(self, session):
        self.session = session

    def run(self, inputs, **options):
        ports = self.session.get_inputs()
        feed = {port.name: to_ort(value) for port, value in zip(ports, inputs, strict=True)}
        if not any(
            re.search(r"bfloat|float[468]e|int[24]\)", port.type)
            for port in self.session.get_outputs()
        ):
            return self.session.run(None, feed)
        wrap = onnxruntime.OrtValue.ortvalue_from_numpy
        feed = {name: wrap(v) if isinstance(v, np.ndarray) else v for name, v in feed.items()}
        return [from_ort(value) for value in self.session.run_with_ort_values(None, feed)]


class Provider(Backend):
    @classmethod
    def supports_device(cls, device):
        return device == "CPU"

    @classmethod
    def prepare(cls, model, device="CPU", **options):
        if not all(output.type.HasField("tensor_type") for output in model.graph.output):
            raise unittest.SkipTest("an output is no tensor")
        try:
            return ProviderRep(onnxc.ort.session(model, cpu_fallback=False, cache=False, threads=1))
        except Exception:
            try:
                onnxruntime.InferenceSession(model.SerializeToString())
            except Exception:
                raise unittest.SkipTest("ONNX Runtime cannot load it") from None
            raise


class BackendTest(onnx.backend.test.BackendTest):
    @classmethod
    def assert_similar_outputs(cls, ref_outputs, outputs, *arguments, **options):
        """ONNX's own calls len() on a scalar in a sequence, so no backend could pass."""
        if isinstance(ref_outputs, np.ndarray) and ref_outputs.ndim == 0:
            ref_outputs, outputs = [ref_outputs], [outputs]
        super().assert_similar_outputs(ref_outputs, outputs, *arguments, **options)


@pytest.mark.parametrize(
    ("backend", "least"), [(onnxc.backend, 2200), (Provider, 1750)], ids=["backend", "provider"]
)
def test_onnxs_own_backend_test(backend, least, tmp_path, monkeypatch):
    monkeypatch.setenv("ONNX_HOME", str(tmp_path))
    onnxruntime.set_default_logger_severity(4)
    with warnings.catch_warnings(action="ignore"):  # The cases overflow on purpose.
        tests = BackendTest(backend)
    for name, mode in excuses():
        if mode == "compiled":
            tests.exclude(f"^test_{name.rpartition('/')[2]}_cpu$")
    result = tests.test_suite.run(unittest.TestResult())
    failed = [f"{test.id()}: {trace[-400:]}" for test, trace in result.errors + result.failures]
    assert not failed, "\n".join(failed)
    passed = result.testsRun - len(result.skipped)
    print(f"{passed} passed")
    assert passed >= least
