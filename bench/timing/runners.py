"""Loads a model into a peer, set up as a careful user would for speed."""

import importlib.metadata
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

import numpy as np

from bench.reports.machine import has_vnni

Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Variant:
    """One way for a peer to run a model."""

    model: str
    sizes: dict[str, int] = field(default_factory=dict)
    """Named dimensions that are fixed when the model is loaded."""
    as_floats: bool = False
    """OpenVINO leaves out its integer kernels, which saturate without VNNI."""
    narrow_weights: bool = False
    """They have 7 bits, so ONNX Runtime's fastest kernels cannot saturate."""
    float_type: str = "f32"
    """What OpenVINO computes in."""
    activation_group: int = 0
    """Where only weights are quantised, OpenVINO quantises activations in groups of this size."""
    avx2_only: bool = False
    """The peer's process sees no later vector extension."""


@dataclass(frozen=True)
class Call:
    """A run on inputs that are bound already, so that only the engine is timed."""

    run: Callable[[], object]
    outputs: Callable[[], list[np.ndarray]]


class Runner(Protocol):
    def load(self, variant: Variant, shapes: Shapes, threads: int) -> None: ...
    def bind(self, feed: dict[str, np.ndarray]) -> Call: ...


class OnnxRuntime:
    def __init__(self) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read on import.
        import onnxruntime

        self.library = onnxruntime

    def load(self, variant: Variant, shapes: Shapes, threads: int) -> None:
        options = self.library.SessionOptions()
        options.graph_optimization_level = self.library.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        # Without VNNI its integer sums saturate unless it is told this. With VNNI it only slows.
        if (variant.avx2_only or not has_vnni()) and not variant.narrow_weights:
            options.add_session_config_entry("session.x64quantprecision", "1")
        for name, size in variant.sizes.items():
            options.add_free_dimension_override_by_name(name, size)
        self.session = self.library.InferenceSession(
            variant.model, options, providers=["CPUExecutionProvider"]
        )

    def bind(self, feed: dict[str, np.ndarray]) -> Call:
        binding = self.session.io_binding()
        for value in self.session.get_inputs():
            binding.bind_cpu_input(value.name, feed[value.name])
        for value in self.session.get_outputs():
            binding.bind_output(value.name)
        return Call(partial(self.session.run_with_iobinding, binding), binding.copy_outputs_to_cpu)


class OpenVino:
    def __init__(self) -> None:
        import openvino

        self.library = openvino

    def load(self, variant: Variant, shapes: Shapes, threads: int) -> None:
        core = self.library.Core()
        model = core.read_model(variant.model)
        if variant.sizes:
            model.reshape({name: list(shape) for name, shape in shapes.items()})
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_HYPER_THREADING": True,  # Or it may take fewer threads than it is given.
            # By default it narrows all three.
            "INFERENCE_PRECISION_HINT": variant.float_type,
            "KV_CACHE_PRECISION": "f32",
            "DYNAMIC_QUANTIZATION_GROUP_SIZE": variant.activation_group,
        }
        if variant.as_floats:
            settings["LP_TRANSFORMS_MODE"] = False
        self.model = core.compile_model(model, "CPU", settings)

    def bind(self, feed: dict[str, np.ndarray]) -> Call:
        request = self.model.create_infer_request()
        for port in self.model.inputs:
            [name] = port.names & feed.keys()
            request.set_tensor(port, self.library.Tensor(feed[name], shared_memory=True))
        return Call(
            partial(request.infer, share_outputs=True),
            lambda: [tensor.data for tensor in request.output_tensors],
        )


class Xnnpack:
    """Runs, through LiteRT, what tflite.py has written."""

    def __init__(self) -> None:
        from ai_edge_litert import interpreter

        self.library = interpreter

    def load(self, variant: Variant, shapes: Shapes, threads: int) -> None:
        self.interpreter = self.library.Interpreter(variant.model, num_threads=threads)
        self.interpreter.allocate_tensors()

    def bind(self, feed: dict[str, np.ndarray]) -> Call:
        [image] = feed.values()
        [source] = self.interpreter.get_input_details()
        [result] = self.interpreter.get_output_details()
        flipped = np.ascontiguousarray(image[..., ::-1, ::-1].transpose(0, 2, 3, 1))
        self.interpreter.set_tensor(source["index"], flipped)
        return Call(self.interpreter.invoke, lambda: [self.interpreter.get_tensor(result["index"])])


RUNNERS: dict[str, Callable[[], Runner]] = {
    "onnxruntime": OnnxRuntime,
    "openvino": OpenVino,
    "xnnpack": Xnnpack,
}


def version_of(peer: str) -> str:
    return importlib.metadata.version("ai-edge-litert" if peer == "xnnpack" else peer)
