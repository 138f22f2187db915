"""The three ways to run a model: compiled, in the evaluator, and in ONNX Runtime."""

import os
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnx
import onnxruntime

import onnxc
import onnxc_probe
from onnxc import _core
from random_models.case import Tensors
from random_models.generators import generator_of


@dataclass(frozen=True)
class Setup:
    target: str
    threads: int
    weight_growth: float

    @classmethod
    def of_seed(cls, seed: int) -> "Setup":
        choose = random.Random(f"setup {seed}").choice
        # One convolution is most of a small model, and the default leaves Winograd no room there.
        return cls(choose(onnxc_probe.target_names()), choose((1, 2, 3)), choose((2, 9, 9, 9)))

    def __str__(self) -> str:
        return (
            f"--target {self.target} --threads {self.threads} --weight-growth {self.weight_growth}"
        )


@dataclass(frozen=True)
class PlantedFault:
    generator: str
    kind: str
    """A name in onnxc_probe.Fault."""


class RefusedByOnnxRuntimeError(Exception):
    pass


def compile_model(
    model: onnx.ModelProto, setup: Setup, planted: PlantedFault | None = None
) -> tuple[Callable[[Tensors], Tensors], list[str]]:
    """A function that runs the model, and the names of its kernels."""

    def fault_in(kernel: str) -> onnxc_probe.Fault | None:
        if planted and generator_of(kernel) == planted.generator:
            return onnxc_probe.Fault[planted.kind]
        return None

    source = _core.Model.parse(model.SerializeToString())
    session, kernels = onnxc_probe.compile(
        source, setup.target, setup.threads, setup.weight_growth, fault_in
    )
    return onnxc.Program(session).run, kernels


def evaluate(model: onnx.ModelProto, runs: Sequence[Tensors]) -> list[Tensors]:
    program = onnxc.compile(model, optimize=False, cache=False, threads=1)
    return [program.run(inputs) for inputs in runs]


def run_in_onnx_runtime(model: onnx.ModelProto, runs: Sequence[Tensors]) -> list[Tensors]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.enable_mem_reuse = False  # It takes equal dimension names as proof.
    options.log_severity_level = 4
    options.add_session_config_entry("session.x64quantprecision", "1")
    names = [output.name for output in model.graph.output]
    try:
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
        )
        return [dict(zip(names, session.run(names, inputs), strict=True)) for inputs in runs]
    except Exception as error:  # Its exceptions have no common base.
        raise RefusedByOnnxRuntimeError(str(error)) from error
