"""A minute of the random-model tester, and proof that it notices what it is there to notice."""

import faulthandler
import os
import signal
from contextlib import closing

import numpy as np
import onnx
import pytest

from random_models import engines
from random_models.case import Case
from random_models.comparison import compare
from random_models.engines import PlantedFault
from random_models.generate import FEWEST_NODES, MOST_NODES, generate
from random_models.generators import KERNEL_NAMES
from random_models.judge import judge
from random_models.numbers import F16, F32
from random_models.operators import with_inner_nodes
from random_models.reduction import reduce
from random_models.rounding import Noise, disturbed
from random_models.tally import Tally
from random_models.workers import judge_seeds

SEEDS = range(800)


def first_wrong_number(planted):
    """A fault may also end a run, as when it spoils an index. That does not count here."""
    with closing(judge_seeds(SEEDS, planted=planted)) as verdicts:
        for seed, verdict in verdicts:
            if verdict.failure.startswith("compiled code differs from the evaluator"):
                return seed, verdict
    pytest.fail(f"no seed catches {planted}")


def test_a_minute_of_models_agree():
    tally = Tally()
    for seed, verdict in judge_seeds(SEEDS):
        tally.add(seed, verdict)
    assert tally.failures == {}
    assert tally.rare_generators() == []
    assert tally.refusals.total() < 0.03 * len(SEEDS)


@pytest.mark.parametrize("kind", ["LOST_STORE", "LOST_TERM"])
@pytest.mark.parametrize("generator", KERNEL_NAMES)
def test_a_planted_miscompile_is_caught(generator, kind):
    _, verdict = first_wrong_number(PlantedFault(generator, kind))
    assert generator in verdict.generators


@pytest.mark.parametrize("spoil", [lambda y: 2 * y + 1000, lambda y: y[..., :-1]])
def test_a_fault_at_dynamic_sizes_that_the_evaluator_shares_is_caught(spoil, monkeypatch):
    sound, spoilt = engines.evaluate, set()

    def evaluate(model, runs):
        results, name = sound(model, runs), case.model.graph.output[0].name
        for inputs, result in zip(runs, results, strict=True):
            y = result.get(name) if inputs is case.runs[1] else None
            if y is not None and y.dtype == F32 and y.ndim and y.size and (abs(y) < 100).all():
                result[name] = spoil(y)
                spoilt.add(seed)
        return results

    monkeypatch.setattr(engines, "evaluate", evaluate)
    monkeypatch.setattr(
        engines, "compile_model", lambda model, *_: (lambda run: evaluate(model, [run])[0], [])
    )
    for seed in range(100):
        if len((case := generate(seed)).runs) == 2:
            verdict = judge(case, None)
            assert seed not in spoilt or verdict.failure or verdict.refusal, seed
    assert len(spoilt) > 10


def test_a_failure_is_reduced(tmp_path):
    planted = PlantedFault("window", "LOST_STORE")
    seed, verdict = first_wrong_number(planted)
    small = onnx.load(reduce(seed, verdict.failure, tmp_path, planted))
    (node,) = small.graph.node
    assert node.op_type.endswith(("Pool", "Conv"))


def test_a_seed_gives_one_model():
    for seed in range(50):
        first, second = generate(seed), generate(seed)
        assert first.model == second.model
        np.testing.assert_equal(first.runs, second.runs)
        nodes = [node for top in first.model.graph.node for node in with_inner_nodes(top)]
        assert FEWEST_NODES <= len(nodes) <= MOST_NODES


def crash_or_hang(seed):
    if seed == 1:
        faulthandler.disable()
        os.kill(os.getpid(), signal.SIGSEGV)
    if seed == 2:
        signal.setitimer(signal.ITIMER_PROF, signal.getitimer(signal.ITIMER_PROF)[0] / 1000)
    while seed == 2:
        pass
    return generate(seed)


def test_a_crash_or_a_hang_ends_only_its_seed():
    verdicts = dict(judge_seeds(range(4), case_of=crash_or_hang))
    kinds = [verdicts[seed].failure.partition(" ")[0] for seed in range(4)]
    assert kinds == ["", "crash", "hang", ""]


@pytest.mark.parametrize(
    ("found", "expected", "differs"),
    [
        ([1, 1.00001], [1, 1], False),
        ([1, 1.001], [1, 1], True),
        ([1, 1, 1.01, 1e9], [1, 1, 1, 1e9], True),
        ([np.nan, np.inf], [np.nan, np.inf], False),
        ([np.nan], [1], True),
        ([1], [np.nan], True),
        ([-np.inf], [np.inf], True),
        ([1], [1, 1], True),
    ],
)
def test_floats_are_compared(found, expected, differs):
    assert bool(compare("y", 0, np.array(found, F32), np.array(expected, F32), F32)) == differs


def test_large_integers_are_compared_exactly():
    assert compare("y", 0, np.array([2**62]), np.array([2**62 + 1]), F32)


@pytest.mark.parametrize(
    ("found", "variant", "remains"),
    [
        (F32.type(123), np.nan, True),
        (F32.type(np.nan), np.nan, False),
        (np.float64(1), [1, 1], True),
    ],
)
def test_a_variant_excuses_only_its_like(found, variant, remains):
    difference = compare("y", 0, np.array(found), np.array(np.inf, F32), F32)
    assert difference.remains([np.array(variant, F32)]) == remains


@pytest.mark.parametrize(("variant", "remains"), [([1, 2], True), ([1, 1, 1], False)])
def test_a_result_whose_shape_depends_on_rounding_is_excused(variant, remains):
    counts = compare("y", 0, np.array([2, 1]), np.array([1, 2]), F32)
    assert counts.remains([np.array(variant)]) == remains


def test_wide_halves_are_rounded_only_at_a_cast_or_an_output():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        g (float16[1] x, float16[1] one) => (float16[1] sum, float16[1] rest, float[1] cast) {
          sum = Add(x, one)  rest = Sub(sum, x)  cast = Cast<to=1>(sum)
        }""")
    runs = [{"x": np.array([2048], F16), "one": np.array([1], F16)}]
    dtypes = dict.fromkeys(["x", "one", "sum", "rest"], F16) | {"cast": F32}
    variant = disturbed(Case(model, runs, dtypes, dtypes), Noise.WIDE_HALVES, 0)
    (results,) = engines.evaluate(variant, runs)
    assert {name: y.item() for name, y in results.items()} == {"sum": 2048, "rest": 1, "cast": 2048}
