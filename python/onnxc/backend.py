"""onnxc as an `onnx.backend`. The module's functions are those of the class."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

from onnxc import _core
from onnxc._compat.inference_session import InferenceSession
from onnxc._compat.session_options import ONNXC_PROVIDER
from onnxc._element_types import element_type
from onnxc._program import as_text
from onnxc.errors import refusal

_TEST_RUNNERS_OPTIONS = {"atol", "rtol"}  # ONNX's BackendTest passes these on to `prepare`.


class OnnxcRep(BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self.session = session
        self._names = [port.name for port in session.get_inputs()]
        self._outputs = namedtupledict("Outputs", [port.name for port in session.get_outputs()])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is a dict, a list in the order of the model's inputs, or the only input."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) > len(self._names):
                message = f"the model takes {len(self._names)} inputs, not {len(values)}"
                raise refusal("bad-input", f"{message}: {self._names}")
            inputs = dict(zip(self._names, values, strict=False))
        return self._outputs(*self.session.run(None, inputs))


class OnnxcBackend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        kind, _, number = device.upper().partition(":")
        if kind == "CUDA":
            return (number or "0") in map(str, _core.usable_gpus())
        return kind == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> OnnxcRep:
        """Takes the options of `onnxc.compile`."""
        kind = device.partition(":")[0].upper()
        if kind not in ("CPU", "CUDA"):
            raise refusal("bad-argument", f"onnxc has no device {device!r}", "Use CPU or CUDA.")
        options = {name: kwargs[name] for name in kwargs if name not in _TEST_RUNNERS_OPTIONS}
        if kind == "CUDA":
            options["device"] = device.lower()
        # One provider entry for each, since an option may come several times.
        providers = [(ONNXC_PROVIDER, {name: value}) for name, value in as_text(options)]
        return OnnxcRep(InferenceSession(model, providers=providers))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """`inputs` has an array for each of the node's inputs that is not left out."""
        given = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        declared = [
            helper.make_tensor_value_info(name, element_type(array.dtype).number, array.shape)
            for name, array in given.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        newest = onnx.defs.onnx_ml_opset_version() if node.domain == "ai.onnx.ml" else 1
        opset = kwargs.pop(
            "opset_version", newest if node.domain else onnx.defs.onnx_opset_version()
        )
        model = helper.make_model(
            helper.make_graph([node], "node", declared, outputs),
            opset_imports=[helper.make_opsetid(node.domain, opset)],
        )
        return cls.prepare(model, device, **kwargs).run(given)


is_compatible = OnnxcBackend.is_compatible
prepare = OnnxcBackend.prepare
run_model = OnnxcBackend.run_model
run_node = OnnxcBackend.run_node
supports_device = OnnxcBackend.supports_device
