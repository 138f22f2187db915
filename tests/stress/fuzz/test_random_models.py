"""A minute of the random-model tester, and proof that it notices bugs in kernels."""

import faulthandler
import os
import signal
import subprocess
import sys
from contextlib import closing

import numpy as np
import onnx
import pytest

from random_models.case import FIRST_WITH_PRECISIONS
from random_models.engines import Mutant
from random_models.generate import generate
from random_models.kernel_generators import KERNEL_NAMES
from random_models.reduction import reduce
from random_models.tally import Tally
from random_models.verdict import Verdict, Waivers
from random_models.workers import judge_seeds

SEEDS = range(800)


def first_wrong_number(mutant):
    """A bug may also end a run, as when it spoils an index. That does not count here."""
    with closing(judge_seeds(SEEDS, mutant=mutant)) as verdicts:
        for seed, verdict in verdicts:
            if verdict.failure.startswith("compiled code differs from the evaluator"):
                return seed, verdict
    pytest.fail(f"no seed catches {mutant}")


def test_a_minute_of_models_agree():
    tally = Tally()
    for seed, verdict in judge_seeds(SEEDS):
        tally.add(seed, verdict)
    assert tally.failures == {}
    assert tally.excess_waivers() == []
    assert tally.gaps() == []


def test_models_agree_under_precision_maps():
    tally = Tally()
    for seed, verdict in judge_seeds(range(FIRST_WITH_PRECISIONS, FIRST_WITH_PRECISIONS + 500)):
        tally.add(seed, verdict)
    assert tally.failures == {}
    assert tally.excess_waivers() == []
    assert tally.precisions
    assert tally.gaps() == []


@pytest.mark.parametrize(
    ("seeds", "order"),
    [("0:100", "forward"), ("100:200", "reverse"), ("1000000:1000100", "forward")],
)
def test_models_agree_on_a_gpu(double, seeds, order):
    double(order=order)
    command = [sys.executable, "-m", "random_models", "--gpu", "--jobs=1", seeds]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    result = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "100 models, 0 failed" in result.stdout


@pytest.mark.parametrize("comparison", ["in_code", "in_definitions"])
@pytest.mark.parametrize(("waived", "is_excess"), [(9, False), (10, True)])
def test_the_waived_share_is_bounded(comparison, waived, is_excess):
    waivers, tally = Waivers(1000), Tally()
    waivers.waive("rounding", waived)
    for seed in SEEDS:
        tally.add(seed, Verdict(**{comparison: waivers}))
    assert bool(tally.excess_waivers()) == is_excess


@pytest.mark.parametrize("kind", ["LOST_STORE", "LOST_TERM"])
@pytest.mark.parametrize("generator", KERNEL_NAMES)
def test_a_planted_miscompile_is_caught(generator, kind):
    _, verdict = first_wrong_number(Mutant(generator, kind))
    assert generator in verdict.generators


def test_a_failure_is_reduced(tmp_path):
    mutant = Mutant("window", "LOST_STORE")
    seed, verdict = first_wrong_number(mutant)
    small = onnx.load(reduce(seed, verdict.failure, tmp_path, mutant))
    (node,) = small.graph.node
    assert node.op_type.endswith(("Pool", "Conv"))


def test_a_seed_gives_one_model():
    for seed in range(50):
        first, second = generate(seed), generate(seed)
        assert first.model == second.model
        np.testing.assert_equal(first.runs, second.runs)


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
