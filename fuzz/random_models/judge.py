"""Runs a case in all three ways, and decides whether the differences are faults."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
import onnx
from onnx import helper, numpy_helper

import onnxc
from random_models import engines
from random_models.builder import onnx_type
from random_models.case import Case, Tensors
from random_models.comparison import Difference, compare, distance
from random_models.engines import PlantedFault, RefusedByOnnxRuntimeError, Setup
from random_models.generators import generator_of
from random_models.numbers import BF16, F32, FLOATS, I4, U4
from random_models.operators import with_inner_nodes
from random_models.partings import known_parting, run_reference, run_unsaturated
from random_models.rounding import Noise, disturbed

VARIANTS = {
    Noise.ONE_ULP: 4,
    Noise.REORDERING: 24,
    Noise.WINOGRAD: 96,
    Noise.MERGING: 8,
    Noise.WIDE_HALVES: 8,
}
PLAIN_NOISES = (Noise.ONE_ULP, Noise.REORDERING)
OPAQUE = (np.dtype(np.void), np.dtype(object), BF16, I4, U4)
"""Types that ONNX Runtime does not hand to NumPy, or that have no distance."""
IN_ONNX_RUNTIME = "ONNX Runtime"


@dataclass
class Verdict:
    failure: str = ""
    """It starts with its kind, up to a colon. Empty if the case has passed."""
    generators: set[str] = field(default_factory=set)
    set_aside: set[str] = field(default_factory=set)
    """The reasons for which differences were excused."""
    refusal: str = ""
    """Why ONNX Runtime has not run the case."""


def differences(
    case: Case, found: Sequence[Tensors], expected: Sequence[Tensors]
) -> list[Difference]:
    compared = (
        compare(name, run, found[run][name], array, case.arithmetic.get(name, F32))
        for run, arrays in enumerate(expected)
        for name, array in arrays.items()
    )
    return [difference for difference in compared if difference]


def beyond_rounding(
    case: Case, left: list[Difference], noises: Sequence[Noise], reasons: set[str]
) -> list[Difference]:
    for noise in noises:
        for seed in range(VARIANTS[noise]):
            if not left:
                return left
            variant = engines.evaluate(disturbed(case, noise, seed), case.runs)
            left = [each for each in left if each.remains([variant[each.run][each.name]])]
            if not left:
                reasons.add(noise.value)
    return left


def with_every_result(case: Case) -> onnx.ModelProto:
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    del model.graph.output[:]
    for name in (name for node in model.graph.node for name in node.output):
        if case.dtypes[name] not in OPAQUE:
            dtype = onnx_type(case.dtypes[name])
            model.graph.output.append(helper.make_tensor_value_info(name, dtype, None))
    return model


def operands(node: onnx.NodeProto) -> set[str]:
    return {name for inner in with_inner_nodes(node) for name in inner.input}


def nodes_alone(case: Case, known: Tensors) -> Iterator[Case]:
    """For each node a case whose last node is that, with the `known` values as constants."""
    makers = {name: node for node in case.model.graph.node for name in node.output}
    constants = {tensor.name: tensor for tensor in case.model.graph.initializer}
    constants |= {name: numpy_helper.from_array(array, name) for name, array in known.items()}

    def with_makers(node: onnx.NodeProto) -> dict[str, onnx.NodeProto]:
        unknown = [makers[name] for name in sorted(operands(node) & makers.keys() - known.keys())]
        before = {name: each for maker in unknown for name, each in with_makers(maker).items()}
        return before | {node.name: node}

    for node in case.model.graph.node:
        if all(name in known for name in node.output):
            nodes = list(with_makers(node).values())
            used = sorted(set().union(*map(operands, nodes)) & constants.keys())
            outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
            graph = helper.make_graph(nodes, "alone", [], outputs, [constants[n] for n in used])
            model = helper.make_model(graph, opset_imports=case.model.opset_import)
            model.ir_version = case.model.ir_version
            yield Case(model, [{}], case.dtypes, case.arithmetic, case.exact)


def differences_at(alone: Case, theirs: Tensors) -> list[Difference]:
    left = differences(alone, [theirs], engines.evaluate(alone.model, alone.runs))
    return beyond_rounding(alone, left, PLAIN_NOISES, set())


def excuse(alone: Case) -> str | None:
    """Why the evaluator may differ from ONNX Runtime at this node."""
    if (exact := run_unsaturated(alone.model)) and not differences_at(alone, exact):
        return "ONNX Runtime saturates sums of bytes"
    if parting := known_parting(alone.model):
        return f"ONNX Runtime parts from onnxc: {parting}"
    if (reference := run_reference(alone.model)) and not differences_at(alone, reference):
        return f"ONNX's reference sides with the evaluator: {alone.model.graph.node[-1].op_type}"
    return None


def with_descendants(case: Case, names: set[str]) -> set[str]:
    for node in case.model.graph.node:
        if operands(node) & names:
            names = names | set(node.output)
    return names


def rounds_otherwise(alone: Case, theirs: Tensors) -> bool:
    """Its sigmoid and its DFT, for two, have absolute errors that a later Div makes much of."""
    (ours,) = engines.evaluate(alone.model, alone.runs)
    floats = [name for name, array in ours.items() if array.dtype in FLOATS]
    return any(distance(theirs[name], ours[name]).any() for name in floats)


def fault_in_whole_model(case: Case, found: list[Difference]) -> str:
    """A node alone has static shapes. Within the model, the evaluator must compute it alike."""
    inputs = case.runs[found[0].run]
    (ours,) = engines.evaluate(with_every_result(case), [inputs])
    outputs = {each.name: each.expected for each in found if each.name in ours}
    left = differences(case, [ours], [outputs])
    for alone in nodes_alone(case, inputs | ours):
        left = left or differences_at(alone, ours)
    return f"the evaluator differs from itself on a node alone: {left[0]}" if left else ""


def compare_node_by_node(case: Case, found: list[Difference], reasons: set[str]) -> str:
    """Explains ONNX Runtime's differences in one run, or gives the first fault.

    Each node is evaluated on the operands that it had there. A difference must follow from a node
    that differs so.
    """
    if fault := fault_in_whole_model(case, found):
        return fault
    inputs = case.runs[found[0].run]
    (theirs,) = engines.run_in_onnx_runtime(with_every_result(case), [inputs])
    excused: set[str] = set()
    nodes = list(nodes_alone(case, inputs | theirs))
    for alone in nodes:
        node = alone.model.graph.node[-1]
        if left := differences_at(alone, theirs):
            if not (reason := excuse(alone)):
                return f"ONNX Runtime differs from the evaluator at {node.op_type}: {left[0]}"
            reasons.add(reason)
            excused.update(node.output)
    excused = with_descendants(case, excused)
    left = [each for each in found if each.name not in excused]
    if not (left := beyond_rounding(case, left, PLAIN_NOISES, reasons)):
        return ""
    rounding = [alone.model.graph.node[-1] for alone in nodes if rounds_otherwise(alone, theirs)]
    excused = with_descendants(case, {name for node in rounding for name in node.output})
    if left := [each for each in left if each.name not in excused]:
        return f"ONNX Runtime differs from the evaluator, but at no node alone: {left[0]}"
    reasons.add("ONNX Runtime's error in an earlier node, where it is within tolerance")
    return ""


def judge(
    case: Case,
    setup: Setup,
    planted: PlantedFault | None = None,
    on_stage: Callable[[str], None] = lambda _: None,
) -> Verdict:
    verdict = Verdict()

    def enter(name: str) -> str:
        on_stage(name)
        return name

    stage = enter("the compiler")
    try:
        run, kernels = engines.compile_model(case.model, setup, planted)
        verdict.generators = set(map(generator_of, kernels))
        stage = enter("compiled code")
        compiled = [run(inputs) for inputs in case.runs]
        stage = enter("the evaluator")
        evaluated = engines.evaluate(case.model, case.runs)
        has_winograd = any(kernel.startswith("winograd") for kernel in kernels)
        noises = [noise for noise in Noise if noise != Noise.WINOGRAD or has_winograd]
        left = differences(case, compiled, evaluated)
        if left := beyond_rounding(case, left, noises, verdict.set_aside):
            verdict.failure = f"compiled code differs from the evaluator: {left[0]}"
            return verdict

        enter(IN_ONNX_RUNTIME)
        theirs = engines.run_in_onnx_runtime(case.model, case.runs)
        stage = enter("the comparison node by node")
        for _, found in groupby(differences(case, theirs, evaluated), lambda each: each.run):
            if failure := compare_node_by_node(case, list(found), verdict.set_aside):
                verdict.failure = failure
                break
    except RefusedByOnnxRuntimeError as error:
        verdict.refusal = str(error)
    except onnxc.Error as error:
        verdict.failure = f"{error.kind} in {stage}: {error}"
    return verdict
