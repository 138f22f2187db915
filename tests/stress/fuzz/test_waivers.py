"""What the random-model tester waives for one element must not cover another."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from random_models import engines
from random_models.case import Case
from random_models.definitions import check_definitions
from random_models.differences import STRICT, compare
from random_models.judge import check_code
from random_models.numbers import F32
from random_models.verdict import Waivers

CONV = "(float[1,16,8,8] x) => (float[1,16,8,8] y) { y = Conv<pads=[1,1,1,1]>(x, w) }"


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, F32)


def case_of(graph, inputs, **constants):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 23]> g {graph}')
    model.graph.initializer.extend(numpy_helper.from_array(x, n) for n, x in constants.items())
    (y,) = model.graph.output
    dtype = helper.tensor_dtype_to_np_dtype(y.type.tensor_type.elem_type)
    return Case(model, [inputs], {node.output[0]: dtype for node in model.graph.node})


def evaluated(case, at=None, change=None):
    (results,) = engines.evaluate(case.model, case.runs)
    if change:
        results["y"] = results["y"].copy()
        results["y"][at] = change(results["y"][at])
    return [results]


@pytest.mark.parametrize(
    ("found", "expected", "differs"),
    [
        ([1, 1.000001], [1, 1], False),
        ([1, 1.0001], [1, 1], True),
        ([1.01, 1e9, 1e9], [1, 1e9, 1e9], True),
        ([1e-9, 1, 1], [0, 1, 1], True),
        ([np.nan, np.inf], [np.nan, np.inf], False),
        ([np.nan], [1], True),
        ([1], [np.nan], True),
        ([-np.inf], [np.inf], True),
        ([1], [1, 1], True),
    ],
)
def test_floats_are_compared(found, expected, differs):
    assert bool(compare("y", np.array(found, F32), np.array(expected, F32), STRICT)) == differs


def test_large_integers_are_compared_exactly():
    assert compare("y", np.array([2**62]), np.array([2**62 + 1]), STRICT)


@pytest.mark.parametrize(
    ("found", "variant", "is_explained"),
    [([123], [np.nan], False), ([np.nan], [np.nan], True), ([1e9], [1, 1], False)],
)
def test_a_variant_explains_only_its_like(found, variant, is_explained):
    difference = compare("y", np.array(found, F32), np.array([np.inf], F32), STRICT)
    assert difference.moved_as_far(np.array(variant, F32)).all() == is_explained


@pytest.mark.parametrize(
    ("around", "pixel", "at", "change", "passes"),
    [
        (1, 1e9, (3, 3), lambda y: y + 2000, True),
        (1, 1e9, (3, 5), lambda y: y + 0.01, False),
        (1, np.nan, (3, 5), lambda y: np.nan, False),
        (1, np.inf, (3, 3), lambda y: np.nan, False),
        (0, 1, (3, 5), lambda y: 1e-9, False),
    ],
    ids=["in the window", "beside it", "NaN spreads", "infinity is lost", "noise for zero"],
)
def test_a_convolution_is_held_to_its_own_window(around, pixel, at, change, passes):
    x = normal(1, 16, 8, 8) * around
    x[0, :, 3, 3] = pixel
    case = case_of(CONV, {"x": x}, w=abs(normal(16, 16, 3, 3)) / 12)
    failure = check_code(case, evaluated(case, (0, 0, *at), change), evaluated(case), Waivers())
    assert (not failure) == passes


@pytest.mark.parametrize(("x", "passes"), [([0.1] * 10, True), ([0.125] * 8 + [0, 0], False)])
def test_a_tie_is_waived_and_counted_unless_it_is_exact(x, passes):
    graph = "(float[10] x) => (float[1] y) { s = ReduceSum(x) y = Floor(s) }"
    case, waivers = case_of(graph, {"x": np.array(x, F32)}), Waivers()
    failure = check_code(case, [{"y": np.zeros(1, F32)}], evaluated(case), waivers)
    assert (not failure, waivers.share) == (passes, passes)


def passes_with_a_bug(case, at, monkeypatch):
    """The bug is in the definition, so each run of the evaluator has it."""
    evaluate, round_at_random = engines.evaluate, engines.round_at_random

    def spoilt(results):
        y = results["y"].copy()
        y[at] = np.nan_to_num(y[at]) + 0.01
        return {"y": y}

    with monkeypatch.context() as patch:
        patch.setattr(engines, "evaluate", lambda *args: list(map(spoilt, evaluate(*args))))
        patch.setattr(engines, "round_at_random", lambda m: lambda x: spoilt(round_at_random(m)(x)))
        return not check_definitions(case, evaluated(case), Waivers())


def test_a_nan_waives_its_own_row(monkeypatch):
    x = normal(64, 8)
    x[5, 2] = np.nan
    graph = "(float[64,8] x) => (float[64,1] y) { y = ReduceMax(x, axes) }"
    case = case_of(graph, {"x": x}, axes=np.int64([1]))
    assert passes_with_a_bug(case, (5, 0), monkeypatch)
    assert not passes_with_a_bug(case, (6, 0), monkeypatch)


@pytest.mark.parametrize("has_nan", [False, True])
def test_a_causal_mask_waives_nothing(has_nan, monkeypatch):
    q, k = normal(1, 2, 6, 4), normal(1, 2, 6, 4)[..., ::-1].copy()
    q[0, 0, 0, 0] = np.nan if has_nan else 0
    mask = np.triu(np.full((6, 6), -np.inf, F32), 1)
    graph = """(float[1,2,6,4] q, float[1,2,6,4] k, float[6,6] mask) => (float[1,2,6,4] y) {
        y = Attention(q, k, k, mask) }"""
    case = case_of(graph, {"q": q, "k": k, "mask": mask})
    assert not check_definitions(case, evaluated(case), Waivers())
    assert not passes_with_a_bug(case, (0, 0, 3, 1), monkeypatch)
