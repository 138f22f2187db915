"""The three ways to run a model: compiled, in the evaluator, and in ONNX Runtime."""

import os
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnx
import onnxruntime

import onnxc
import onnxc_probe
from onnxc import _core
from random_models.case import FIRST_WITH_PRECISIONS, Tensors
from random_models.cuts import SUFFIX
from random_models.differences import as_array
from random_models.kernel_generators import generator_of

Run = Callable[[dict[str, Any]], Tensors]
WITH_OLD_KERNELS = ("GlobalLpPool", "MaxRoiPool", "Multinomial", "RoiAlign")
"""ONNX Runtime has none for opset 22, which only adds a type."""


@dataclass(frozen=True)
class Setup:
    target: str
    threads: int
    weight_growth: float
    on_gpu: bool = False
    is_small: bool = False
    """Whether the GPU is described with one multiprocessor and 48 KB of shared memory."""
    precisions: int | None = None
    """The seed of a precision map."""

    @classmethod
    def of_seed(cls, seed: int, on_gpu: bool = False) -> "Setup":
        choose = random.Random(f"setup {seed}").choice
        precisions = seed if seed >= FIRST_WITH_PRECISIONS else None
        if on_gpu:
            return cls(choose(("sm_86", "sm_90")), 1, 1, on_gpu, choose((False, True)), precisions)
        # One convolution is most of a small model, and the default leaves Winograd little room.
        target, threads = choose(onnxc_probe.target_names()), choose((1, 2, 3))
        return cls(target, threads, choose((3, 9, 9, 9)), precisions=precisions)

    @property
    def rounding(self) -> str:
        """The target whose rounding the evaluator takes: a GPU's differs in float16."""
        return self.target if self.on_gpu or self.precisions is not None else "host"

    def __str__(self) -> str:
        if self.on_gpu:
            return f"--target {self.target}" + (", small" if self.is_small else "")
        return (
            f"--target {self.target} --threads {self.threads} --weight-growth {self.weight_growth}"
        )


@dataclass(frozen=True)
class Mutant:
    generator: str
    kind: str
    """A name in onnxc_probe.Mutation."""


class RefusedByOnnxRuntimeError(Exception):
    pass


def by_name(outputs: dict[str, Any]) -> Tensors:
    """Under the names that they have in the whole model."""
    return {name.removesuffix(SUFFIX): as_array(value) for name, value in outputs.items()}


def runner(program: onnxc.Program) -> Run:
    return lambda inputs: by_name(program.run(inputs))


def compile_model(
    model: onnx.ModelProto, setup: Setup, mutant: Mutant | None = None
) -> tuple[Run, list[str]]:
    """A function that runs the model, and the names of its kernels."""

    def mutation_in(kernel: str) -> onnxc_probe.Mutation | None:
        if mutant and generator_of(kernel) == mutant.generator:
            return onnxc_probe.Mutation[mutant.kind]
        return None

    source = _core.Source.parse(model.SerializeToString())
    session, kernels = onnxc_probe.compile(
        source,
        setup.target,
        setup.is_small,
        setup.threads,
        setup.weight_growth,
        setup.precisions,
        mutation_in,
    )
    return runner(onnxc.Program(session)), kernels


def evaluator(model: onnx.ModelProto, setup: Setup | None, at_random: bool) -> Run:
    source = _core.Source.parse(model.SerializeToString())
    target, precisions = (setup.rounding, setup.precisions) if setup else ("host", None)
    return runner(onnxc.Program(onnxc_probe.evaluate(source, target, precisions, at_random)))


def evaluate(
    model: onnx.ModelProto, runs: Sequence[Tensors], setup: Setup | None = None
) -> list[Tensors]:
    return list(map(evaluator(model, setup, at_random=False), runs))


def round_at_random(model: onnx.ModelProto, setup: Setup | None = None) -> Run:
    """The evaluator, which rounds in another way at each call."""
    return evaluator(model, setup, at_random=True)


def precisions_in(model: onnx.ModelProto, target: str, seed: int) -> set[str]:
    source = _core.Source.parse(model.SerializeToString())
    return set(onnxc_probe.precisions_in(source, target, seed))


def for_onnx_runtime(model: onnx.ModelProto) -> onnx.ModelProto:
    """In an opset for which it has the kernels, and with no leave to round activations."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    newest = 21 if copy.graph.node[-1].op_type in WITH_OLD_KERNELS else 27
    for opset in copy.opset_import:
        opset.version = min(opset.version, newest)
    for attribute in (each for node in copy.graph.node for each in node.attribute):
        if attribute.name == "accuracy_level":
            attribute.i = 0
    return copy


def run_in_onnx_runtime(model: onnx.ModelProto, runs: Sequence[Tensors]) -> list[Tensors]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.enable_mem_reuse = False  # It takes equal dimension names as proof.
    options.log_severity_level = 4
    options.add_session_config_entry("session.x64quantprecision", "1")
    names = [output.name for output in model.graph.output]
    source = for_onnx_runtime(model).SerializeToString()
    try:
        session = onnxruntime.InferenceSession(
            source, options, ["CPUExecutionProvider"], enable_fallback=False
        )
        results = [session.run(names, inputs) for inputs in runs]
    except Exception as error:  # Its exceptions have no common base.
        raise RefusedByOnnxRuntimeError(str(error)) from error
    return [by_name(dict(zip(names, each, strict=True))) for each in results]
