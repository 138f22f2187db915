"""Random numbers have their distributions, and repeat only with a seed."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from harness.command import onnxc
from harness.folders import MODES
from harness.oracle import check_refused, make_model, node_model, staged
from harness.values import read_outputs

COUNT = 40_000


def run(model, feeds, mode="compiled"):
    with staged(model, feeds) as (folder, command):
        onnxc(*command, *MODES[mode], "--outputs", folder / "out")
        return read_outputs(folder / "out", model.graph.output)


@pytest.mark.parametrize(
    ("op", "inputs", "options", "mean", "variance"),
    [
        ("RandomUniform", [], {"shape": [2, COUNT // 2], "low": -1.0, "high": 5.0}, 2, 3),
        ("RandomUniformLike", [np.zeros(COUNT)], {}, 1 / 2, 1 / 12),
        ("RandomNormal", [], {"shape": [COUNT], "dtype": TensorProto.DOUBLE}, 0, 1),
        ("RandomNormalLike", [np.zeros(COUNT, np.float32)], {"mean": 3.0, "scale": 2.0}, 3, 4),
        ("Bernoulli", [np.full(COUNT, 0.25, np.float16)], {}, 1 / 4, 3 / 16),
        (
            "Multinomial",
            [np.array([[0, -np.inf, np.log(3)]])],
            {"sample_size": COUNT},
            3 / 2,
            3 / 4,
        ),
        ("Dropout", [np.ones(COUNT, np.float32), np.float32(0.2), True], {"seed": 1}, 1, 1 / 4),
    ],
)
def test_seeded_distribution(op, inputs, options, mean, variance):
    model, feeds = node_model(op, inputs, dynamic=True, **({"seed": 1.0} | options))
    plain, compiled = (run(model, feeds, mode)[0].astype(float) for mode in MODES)
    np.testing.assert_allclose(compiled, plain, atol=1e-4)
    assert compiled.size == COUNT
    assert compiled.mean() == pytest.approx(mean, abs=4 * np.sqrt(variance / COUNT))
    assert compiled.var() == pytest.approx(variance, rel=0.04)


def test_without_a_seed_nodes_and_runs_of_one_program_differ(tmp_path):
    nodes = [helper.make_node("RandomUniform", [], [name], shape=[8]) for name in "ab"]
    model = make_model(nodes, {}, "ab")
    program = tmp_path / "random.oxc"
    with staged(model, {}) as (folder, _):
        onnxc("compile", folder / "model.onnx", "-o", program)
    draws = []
    for name in "first", "second":
        onnxc("run", program, "--outputs", tmp_path / name)
        draws += read_outputs(tmp_path / name, model.graph.output)
    assert len(np.unique(draws, axis=0)) == 4


@pytest.mark.parametrize("mode", MODES)
def test_a_seeded_node_draws_anew_in_each_trip(mode):
    declare = helper.make_tensor_value_info
    go_on = declare("go_on", TensorProto.BOOL, [])
    body = helper.make_graph(
        [helper.make_node("RandomUniform", [], ["draw"], shape=[8], seed=2.0)],
        "body",
        [declare("trip", TensorProto.INT64, []), go_on],
        [go_on, declare("draw", TensorProto.FLOAT, [8])],
    )
    feeds = {"trips": np.array(5)}
    loop = helper.make_node("Loop", ["trips", ""], ["draws"], body=body)
    (draws,) = run(make_model([loop], feeds, ["draws"]), feeds, mode)
    assert len(np.unique(draws, axis=0)) == 5


def test_dropout_gives_the_mask_that_it_applied():
    x = np.arange(1, 100, dtype=np.float32)
    y, mask = run(*node_model("Dropout", [x, None, True], outputs=2, seed=3))
    assert 0 < mask.sum() < x.size
    np.testing.assert_array_equal(y, 2 * x * mask)


@pytest.mark.parametrize(
    ("op", "inputs", "options", "saying"),
    [
        ("RandomNormal", [], {"shape": [-1]}, "negative"),
        ("RandomUniformLike", [np.arange(2)], {}, "'dtype'"),
        ("Dropout", [np.ones(2), 1.0, True], {}, "less than 1"),
    ],
)
def test_refuses(op, inputs, options, saying):
    check_refused(op, inputs, saying=saying, **options)
