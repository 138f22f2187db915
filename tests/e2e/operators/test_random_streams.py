"""A seed starts a stream. The numbers are our own, but repeat just where ONNX Runtime's do."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest

import onnxc as package
from harness.command import onnxc
from harness.native import BUILD, run
from harness.small_models import parse, save

X = np.full((1, 64), 0.5, np.float32)
# Each gives y from x and on, once it has its attributes. Dropout's seed is an integer.
DRAWS = {
    "RandomNormal": "y = RandomNormal<shape = [1, 64]{}>()",
    "RandomUniform": "y = RandomUniform<shape = [1, 64]{}>()",
    "RandomNormalLike": "y = RandomNormalLike<dtype = 1{}>(x)",
    "RandomUniformLike": "y = RandomUniformLike<dtype = 1{}>(x)",
    "Bernoulli": "y = Bernoulli<dtype = 1{}>(x)",
    "Multinomial": "m = Multinomial<sample_size = 64{}>(x)  y = Cast<to = 1>(m)",
    "Dropout": "y = Dropout{}(x, , on)",
}


def draw(operator, seeded=True):
    seed = "<seed = 3>" if operator == "Dropout" else ", seed = 3.0"
    return DRAWS[operator].format(seed if seeded else "")


def model_of(nodes):
    return parse(f"g (float[1, 64] x, bool on) => (float[?, 64] out) {{ {nodes} }}")


PLACES = {
    "alone": "{0}  out = Identity(y)",
    "in a branch": """out = If(on) <
        then_branch = a () => (float[1, 64] y) {{ {0} }},
        else_branch = b () => (float[1, 64] z) {{ z = Identity(x) }}>""",
    "in a loop": """n = Constant<value_int = 2>()
        all = Loop(n, "") <body = c (int64 i, bool go) => (bool next, float[1, 64] y) {{
            next = Identity(go)  {0}
        }}>
        s = Constant<value_ints = [2, 64]>()  out = Reshape(all, s)""",
}


def pattern(rows):
    """For each row, the first that equals it."""
    rows = [row.tobytes() for row in rows]
    return [rows.index(row) for row in rows]


def rows_of(engine, model, sessions, **options):
    """Each session is a list of the values of `on`, one for each run."""
    rows = []
    for runs in sessions:
        if engine is package:
            session = package.compile(model, **options)
            rows += [row for on in runs for row in session(X, np.array(on))]
        else:
            session = engine.InferenceSession(model.SerializeToString())
            rows += [
                row for on in runs for row in session.run(None, {"x": X, "on": np.array(on)})[0]
            ]
    return rows


@pytest.mark.parametrize("optimize", [True, False], ids=["compiled", "O0"])
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("operator", DRAWS)
def test_runs_go_on_and_sessions_start_again(operator, place, optimize):
    model = model_of(PLACES[place].format(draw(operator)))
    sessions = [[True, True, True], [False, True, False, True]]
    expected = pattern(rows_of(onnxruntime, model, sessions))
    assert 3 <= len(set(expected)) < len(expected)
    assert pattern(rows_of(package, model, sessions, optimize=optimize)) == expected


def test_nodes_with_one_seed_have_a_stream_each():
    nodes = "a = RandomUniformLike<seed = 3.0>(x)  b = RandomUniformLike<seed = 3.0>(x)"
    model = model_of(
        f"{nodes}  c = RandomUniformLike<seed = 4.0>(x)  out = Concat<axis = 0>(a, b, c)"
    )
    for engine in onnxruntime, package:
        assert pattern(rows_of(engine, model, [[True, True]])) == [0, 0, 2, 3, 3, 5]


def test_a_stream_goes_on_where_only_the_run_knows_the_rank():
    graph = """g (float[n] x, int64[k] shape) => (y) {
        r = Reshape(x, shape)  y = RandomUniformLike<seed = 3.0>(r)
    }"""
    program = package.compile(parse(graph))
    shapes = [64], [8, 8], [64]
    assert pattern(program(X[0], np.int64(shape)).ravel() for shape in shapes) == [0, 1, 2]


@pytest.mark.parametrize("mapped", [False, True])
def test_each_load_of_a_saved_program_starts_again(mapped, tmp_path):
    program, on = package.compile(model_of(f"{draw('RandomNormal')}  out = Identity(y)")), np.True_
    rows = [program(X, on), program(X, on)]
    program.save(tmp_path / "noise.oxc")
    loaded = package.load(tmp_path / "noise.oxc", map=mapped)
    rows += [loaded(X, on), loaded(X, on), loaded(X, on), program(X, on)]
    assert pattern(rows) == [0, 1, 0, 1, 4, 4]


def test_callers_share_one_stream():
    model = model_of(f"{draw('RandomUniform')}  out = Identity(y)")
    alone = rows_of(package, model, [[True] * 200])
    program = package.compile(model)
    with ThreadPoolExecutor(4) as pool:
        shared = list(pool.map(lambda _: program(X, np.True_).tobytes(), alone))
    assert sorted(shared) == sorted(row.tobytes() for row in alone)


@pytest.mark.parametrize("operator", DRAWS)
def test_the_option_seeds_nodes_that_have_no_seed(operator, tmp_path):
    model = model_of(f"{draw(operator, seeded=False)}  out = Identity(y)")
    rows = [row for seed in (1, 2, 1) for row in rows_of(package, model, [[True] * 2], seed=seed)]
    assert pattern(rows) == [0, 1, 2, 3, 0, 1]

    flags = [save(model, tmp_path / "m.onnx"), "--input=1x64xf32=0.5", "--input=i1=1"]
    said = [onnxc("run", *flags, f"--seed={seed}").stdout for seed in (1, 2, 1)]
    assert said[0] == said[2] != said[1]


# In a process of its own, since nothing undoes set_seed.
SET_SEED = """if True:
    import importlib, json, sys
    import numpy as np
    engine = importlib.import_module(sys.argv[1])
    def session(seed=None):
        if seed is not None:
            engine.set_seed(seed)
        made = engine.InferenceSession(sys.argv[2])
        feed = {"x": np.full((1, 64), 0.5, "f"), "on": np.array(True)}
        return lambda: rows.extend(row.tobytes() for row in made.run(None, feed)[0])
    rows = []
    a = session(1); a(); a()
    b = session(1000); b(); a()  # ONNX Runtime's Dropout counts up from its seed.
    c = session(1); c(); c()
    d = session(); d()
    engine.set_seed(1); a()
    print(json.dumps([rows.index(row) for row in rows]))
"""


@pytest.mark.parametrize("operator", ["RandomNormalLike", "Multinomial", "Dropout"])
def test_set_seed(operator, tmp_path):
    nodes = f"{draw(operator, seeded=False)}  own = RandomUniformLike<seed = 3.0>(x)"
    model = save(model_of(f"{nodes}  out = Concat<axis = 0>(y, own)"), tmp_path / "m.onnx")
    expected, found = (
        json.loads(
            run(sys.executable, "-c", SET_SEED, engine, model, env={"PYTHONPATH": BUILD / "python"})
        )
        for engine in ("onnxruntime", "onnxc")
    )
    assert found == expected
