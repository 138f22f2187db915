"""Random models have every operator, and notice a bug that compiled code and evaluator share."""

from collections import defaultdict
from functools import cache

import numpy as np
import onnx
import pytest

from random_models import engines
from random_models.builder import Builder
from random_models.cuts import with_every_result
from random_models.definitions import check_definitions
from random_models.generate import GENERATORS
from random_models.node_generators import old_opset
from random_models.numbers import FLOATS
from random_models.operators import RANDOM, name_of
from random_models.tally import known_operators
from random_models.verdict import Waivers

# Each operator is defined as if a model did not have this attribute.
IGNORED_ATTRIBUTES = """
    ArgMax.select_last_index Attention.is_causal Attention.softcap AveragePool.count_include_pad
    CumSum.exclusive CumSum.reverse DepthToSpace.mode Elu.alpha Gelu.approximate Gemm.alpha
    Gemm.beta GridSample.align_corners GridSample.padding_mode GroupQueryAttention.local_window_size
    GRU.linear_before_reset InstanceNormalization.epsilon LayerNormalization.epsilon
    LpNormalization.p LRN.alpha Pad.mode Resize.coordinate_transformation_mode
    RoiAlign.sampling_ratio RotaryEmbedding.interleaved Scan.scan_input_directions
    ScatterElements.reduction ScatterND.reduction TopK.largest Trilu.upper Unique.sorted
"""
PATIENCE = 100
"""A generator is left once so many of its models in a row have brought no new operator."""


@cache
def uses():
    """For each operator, the models of one generator that have it, with its node there."""
    found = defaultdict(list)
    for generator in GENERATORS | old_opset.GENERATORS:
        seed, end = 0, PATIENCE
        while seed < end:
            generator(g := Builder(seed := seed + 1))
            case = g.finish()
            for node in case.model.graph.node:
                end = end if name_of(node) in found else seed + PATIENCE
                found[name_of(node)].append((case, node))
    return found


def uses_of(op_type):
    return [use for name, some in uses().items() if name.endswith(f" {op_type}") for use in some]


def is_caught(case, node, in_model=lambda model: model, in_results=lambda results: results):
    """The evaluator has the bug on the whole model, on a node alone, and in its variants."""
    evaluate, round_at_random = engines.evaluate, engines.round_at_random

    def evaluate_wrongly(model, runs):
        return list(map(in_results, evaluate(in_model(model), runs)))

    def round_wrongly(model):
        run = round_at_random(in_model(model))
        return lambda inputs: in_results(run(inputs))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engines, "evaluate", evaluate_wrongly)
        patch.setattr(engines, "round_at_random", round_wrongly)
        evaluated = evaluate_wrongly(with_every_result(case), case.runs)
        return f"at {node.op_type}: " in check_definitions(case, evaluated, Waivers())


def in_result_of(node, spoil):
    name = node.output[0]
    return lambda results: results | {name: spoil(results[name])} if name in results else results


def with_one_wrong_element(y):
    y = y.copy()
    for right in y.flat[-1:]:
        if y.dtype in FLOATS:
            y.flat[-1] = right * 0.99 + (0.01 if right < 0 else -0.01) if np.isfinite(right) else 1
        else:
            y.flat[-1] = f"{right}?" if y.dtype == object else right ^ y.dtype.type(1)
    return y


def test_every_operator_has_a_generator():
    assert uses().keys() == known_operators()


def test_one_wrong_element_is_caught_in_every_operator():
    def catches(case, node):
        is_random = node.op_type in RANDOM  # Only their shapes can be checked.
        spoil = (lambda y: y[:, 1:]) if is_random else with_one_wrong_element
        return is_caught(case, node, in_results=in_result_of(node, spoil))

    assert [name for name, some in uses().items() if not any(catches(*u) for u in some[:4])] == []


def test_an_ignored_attribute_is_caught():
    def catches(case, node, attribute):
        def without_it(model):
            buggy = onnx.ModelProto.FromString(model.SerializeToString())
            for each in (each for each in buggy.graph.node if each.name == node.name):
                del each.attribute[:]
                each.attribute.extend(kept for kept in node.attribute if kept.name != attribute)
            return buggy

        return is_caught(case, node, in_model=without_it)

    missed = [
        (op_type, attribute)
        for op_type, attribute in (each.split(".") for each in IGNORED_ATTRIBUTES.split())
        if not any(catches(case, node, attribute) for case, node in uses_of(op_type))
    ]
    assert missed == []


def test_a_bug_that_a_node_alone_does_not_have_is_caught():
    case, node = next(use for use in uses_of("Softmax") if len(use[0].runs) == 2)
    first, second = engines.evaluate(with_every_result(case), case.runs)
    spoilt = in_result_of(node, with_one_wrong_element)(second)
    assert "at Softmax" in check_definitions(case, [first, spoilt], Waivers())
