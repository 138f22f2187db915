"""oneDNN against ONNX Runtime, with a look at what it really ran."""

import json
import math
import os
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import onnxc as package
from harness.command import assert_refused, onnxc
from harness.folders import OFFLOADING
from harness.native import assert_classifies, build_c, build_for_onnx_mlir, run
from harness.oracle import check_model, staged
from harness.small_models import by_onnx_runtime, dense, parse, random, save

ONEDNN = ["--offload", "onednn"]
VERBOSE = ["env", "ONEDNN_VERBOSE=1"]


def executed(text):
    """The kind and the whole line of each primitive that ONEDNN_VERBOSE shows."""
    return [(m[1], m[0]) for m in re.finditer(r"primitive,exec,cpu,(\w+),.*", text)]


def check(nodes, feeds, weights=None, dynamic=""):
    """Returns the primitives that computed it. `dynamic` has the axes of x that are symbols."""

    def declared(name, value):
        sizes = [
            f"d{i}" if str(i) in dynamic and name == "x" else n for i, n in enumerate(value.shape)
        ]
        return f"float[{', '.join(map(str, sizes))}] {name}".replace("[]", "")

    feeds = {name: random(*shape) for name, shape in feeds.items()}
    inputs = ", ".join(declared(*feed) for feed in feeds.items())
    weights = {
        n: w if isinstance(w, np.ndarray) else random(*w) for n, w in (weights or {}).items()
    }
    model = parse(f"g ({inputs}) => (y) {{ {nodes} }}", **weights)
    check_model(model, feeds, atol=2e-4, modes={"offloaded": [*OFFLOADING, "--threads=3"]})
    with staged(model, feeds) as (_, command):
        ran = executed(onnxc(*command, *OFFLOADING, under=VERBOSE).stdout)
    return [(kind, line) for kind, line in ran if kind != "reorder"]


IMAGE = {"x": (2, 16, 9, 7)}
FILTERS = {"w": (24, 16, 3, 3), "b": (24,)}
NORM = {"g": (16,), "b": (16,)}
OPERATIONS = {
    "conv 1-d": ("y = Conv<dilations = [2]>(x, w)", {"x": (1, 5, 30)}, {"w": (7, 5, 3)}),
    "conv 2-d": ("y = Conv<pads = [1, 0, 2, 1], strides = [2, 1]>(x, w, b)", IMAGE, FILTERS),
    "conv 3-d": ("y = Conv(x, w)", {"x": (1, 8, 5, 6, 7)}, {"w": (8, 8, 2, 3, 3)}),
    "conv grouped": ("y = Conv<group = 2>(x, w)", IMAGE, {"w": (16, 8, 3, 3)}),
    "conv depthwise": ("y = Conv<group = 16>(x, w)", IMAGE, {"w": (16, 1, 3, 3)}),
    "conv of inputs": ("y = Conv<group = 2>(x, w)", IMAGE | {"w": (16, 8, 3, 3)}, {}),
    "conv transposed": ("y = ConvTranspose<strides = [2, 2]>(x, w)", IMAGE, {"w": (16, 8, 3, 3)}),
    "matmul batched": ("y = MatMul(x, w)", {"x": (3, 1, 5, 9), "w": (1, 2, 9, 4)}, {}),
    "matmul of vectors": ("y = MatMul(x, w)", {"x": (99,)}, {"w": (99,)}),
    "matmul turned": ("y = Gemm<transA = 1, transB = 1>(x, w)", {"x": (9, 5), "w": (4, 9)}, {}),
    "pooling max": ("y = MaxPool<kernel_shape = [3, 2], ceil_mode = 1>(x)", IMAGE, {}),
    "conv for a mean": (
        "y = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(x)",
        IMAGE,
        {},
    ),
    "pooling global": ("y = GlobalAveragePool(x)", IMAGE, {}),
    "softmax": ("y = Softmax(x)", IMAGE, {}),
    "layer": ("y = LayerNormalization(x, g, b)", {"x": (3, 5, 16)}, NORM),
    "layer by instance": ("y = InstanceNormalization(x, g, b)", IMAGE, NORM),
}


@pytest.mark.parametrize("dynamic", ["", "0"])
@pytest.mark.parametrize("name", OPERATIONS)
def test_operation(name, dynamic):
    shifts = int(name.startswith("layer"))  # Rows are shifted before they are normalised.
    kind, line = check(*OPERATIONS[name], dynamic=dynamic)[shifts]
    assert kind.startswith(name.split()[0])
    assert "ref:" not in line


HALF, ONE, ROOT_OF_TWO = (np.array(number, np.float32) for number in (0.5, 1, 2**0.5))
POST_OPS = {
    "y = Relu(c)": "eltwise_elu",
    "y = LeakyRelu<alpha = 0.3>(c)": "eltwise_relu:0.3",
    "y = HardSwish(c)": "eltwise_hardswish",
    "s = Sigmoid(c)  y = Mul(s, c)": "eltwise_swish",
    "s = Add(other, c)  y = Tanh(s)": "binary_add",
}


@pytest.mark.parametrize("nodes", POST_OPS)
def test_elementwise_work_is_a_post_op(nodes):
    [(kind, line)] = check(f"c = Conv(x, w, b)  {nodes}", IMAGE | {"other": (2, 24, 7, 5)}, FILTERS)
    assert kind == "convolution"
    assert POST_OPS[nodes] in line


@pytest.mark.parametrize("operator", ["Add", "Sub", "Div"])
@pytest.mark.parametrize("shape", [(), (1,), (5,), (7, 1), (2, 1, 1, 1), (3, 1, 1, 1, 1)])
def test_broadcast_operands_on_either_side(operator, shape):
    nodes = f"c = Conv(x, w)  k = Exp(z)  l = {operator}(c, k)  r = Sub(k, c)  y = Add(l, r)"
    assert check(nodes, IMAGE | {"z": shape}, FILTERS)[0][0] == "convolution"


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [1, 0, 2, 3], [0, 2, 1, 3], [0, 2, 3, 1]])
@pytest.mark.parametrize("shape", [(4, 32, 1, 1), (3, 17, 2, 9)])
@pytest.mark.parametrize(
    "nodes",
    [
        "s = Softmax<axis = 1>(t)",
        "p = Softmax(t)  a = Sub(p, t)  s = Add(a, p)",
        "s = MaxPool<kernel_shape = [1, 1]>(t)",
        "c = Conv(t, w)  s = Sub(t, c)",
    ],
)
def test_an_operand_by_channel_on_any_layout(nodes, shape, order):
    stored = tuple(np.array(shape)[np.argsort(order)])
    weights = {"k": (1, shape[1], 1, 1), "w": (shape[1], shape[1], 1, 1)}
    check(f"t = Transpose<perm = {order}>(x)  {nodes}  y = Mul(s, k)", {"x": stored}, weights)


def test_layouts_are_kept_and_weights_reordered_once(tmp_path):
    graph = """g (float[1, 16, 20, n] x) => (y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, w)  b = Relu(a)  c = MaxPool<kernel_shape = [2, 2]>(b)
        y = Conv(c, v)
    }"""
    path = save(parse(graph, w=random(32, 16, 3, 3), v=random(32, 32, 3, 3)), tmp_path / "m.onnx")
    flags = [*ONEDNN, "--input=1x16x20x20xf32=1", "--seconds=0.1"]
    kinds = " ".join(
        kind for kind, _ in executed(onnxc("bench", path, *flags, under=VERBOSE).stdout)
    )
    one_run = "( reorder)? convolution pooling convolution( reorder)?"
    assert re.fullmatch(f"reorder reorder({one_run}){{2,}}", kinds)


def test_sizes_that_change_down_to_nothing():
    graph = """g (float[n, 8, h, w] x, float[m, k] a, float[k, 3] b) => (y, z) {
        c = Conv<pads = [3, 3, 3, 3], strides = [2, 2]>(x, f)  y = Add(c, one)
        d = MatMul(a, b)  z = Add(d, one)
    }"""
    model = parse(graph, f=random(8, 8, 3, 3), one=ONE)
    program = package.compile(model, offload="onednn", offload_threshold=0)

    def run_with(size):
        shapes = {"x": (size % 3, 8, 1 + size, 4), "a": (size % 4, size % 5), "b": (size % 5, 3)}
        feeds = {name: random(*shape) for name, shape in shapes.items()}
        y, z = program(**feeds)
        np.testing.assert_allclose(y, by_onnx_runtime(model, **feeds)[0], atol=1e-4)
        np.testing.assert_allclose(z, feeds["a"] @ feeds["b"] + 1, atol=1e-5)

    with ThreadPoolExecutor(4) as callers:  # More sizes than the cache holds, twice.
        assert len(list(callers.map(run_with, [*range(25)] * 2))) == 50


@pytest.mark.parametrize(
    ("nodes", "reason"),
    [
        ("i = Cast<to = 6>(x)  y = MatMul(i, i)", "takes f32"),
        ("m = MatMul(x, x)  y = Exp(m)", "no primitive"),
        ("y = Relu(x)", "follows nothing"),
        ("y = CumSum(x, zero)", "offers no back end"),
    ],
)
def test_what_stays_with_onnxc(nodes, reason, tmp_path):
    model = parse(f"g (float[9, 9] x) => (y) {{ {nodes} }}", zero=np.array(0))
    report = json.loads(
        onnxc("inspect", save(model, tmp_path / "m.onnx"), *ONEDNN, "--json").stdout
    )
    assert reason in report["nodes"][-1]["why_not_offloaded"]


def test_bytes_never_saturate():
    graph = "g (uint8[4, 64] x) => (y) { y = MatMulInteger(x, w) }"
    model, feeds = (
        parse(graph, w=np.full((64, 16), 127, np.int8)),
        {"x": np.full((4, 64), 255, "B")},
    )
    sums = [np.full((4, 16), 64 * 255 * 127, np.int32)]
    check_model(model, feeds, oracle=sums, modes={"offloaded": OFFLOADING})


def offloaded(nodes, x, under=VERBOSE, **weights):
    """Returns y, and the kinds of the primitives that computed it."""
    model = parse(f"g (float{list(x.shape)} x) => (y) {{ {nodes} }}", **weights)
    with staged(model, {"x": x}) as (folder, command):
        done = onnxc(*command, *OFFLOADING, "--threads=3", f"--output=@{folder}/y.npy", under=under)
        return np.load(folder / "y.npy"), [kind for kind, _ in executed(done.stdout)]


def on(isa):
    return [*VERBOSE, f"ONEDNN_MAX_CPU_ISA={isa}"]


ISAS = ["AVX2", "ALL"]  # They choose other kernels, and other layouts.


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("side", [(7, 7), (1, 41), (5, 9), (3, 5, 3)])
def test_sums_of_whole_numbers_are_exact(side, isa):
    count = np.prod(side)
    x = np.float32(np.arange(count) < np.arange(64)[:, None]).reshape(1, 64, *side)
    eye = np.eye(64, dtype="f").reshape(64, 64, *[1] * len(side))
    nodes = "c = Conv(x, w)  s = ReduceSum(c, axes)  y = Cast<to = 7>(s)"
    y, kinds = offloaded(nodes, x, on(isa), w=eye, axes=np.arange(2, x.ndim))
    np.testing.assert_array_equal(y.ravel(), np.arange(64).clip(max=count))
    assert "pooling" in kinds


@pytest.mark.parametrize("isa", ISAS)
def test_a_mean_of_whole_numbers_is_rounded_once(isa):
    x = np.float32(np.arange(41) < np.arange(42)[:, None]).reshape(1, 42, 1, 41)
    nodes = "m = AveragePool<kernel_shape = [1, 41]>(x)  y = Less(m, bounds)"
    means = np.arange(42, dtype="f").reshape(42, 1, 1) / np.float32(41)
    for bounds, expected in ((means, False), (np.nextafter(means, np.float32(2)), True)):
        y, kinds = offloaded(nodes, x, on(isa), bounds=bounds)
        assert (y == expected).all()
        assert "convolution" in kinds


def pooled(c):
    padded = np.pad(c, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=-np.inf)
    return np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3)).max((4, 5))


def softmax(c, axis):
    powers = np.exp(c - c.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def gelu(c):
    return c * (1 + np.vectorize(math.erf)(c / 2**0.5)) / 2


NOT_FINITE = {
    "d = Div(c, root)  e = Erf(d)  f = Add(e, one)  g = Mul(c, f)  y = Mul(g, half)": (
        "eltwise",
        gelu,
    ),
    "y = Relu(c)": ("convolution", lambda c: np.maximum(c, 0)),
    "r = Relu(c)  y = Div(one, r)": ("convolution", lambda c: 1 / np.abs(np.maximum(c, 0))),
    "y = Clip(c, half, one)": ("binary", lambda c: c.clip(0.5, 1)),
    "y = HardSigmoid(c)": ("binary", lambda c: (c * 0.2 + 0.5).clip(0, 1)),
    "y = LeakyRelu<alpha = 0.0>(c)": ("convolution", lambda c: np.where(c < 0, c * 0, c)),
    "y = LeakyRelu<alpha = 0.5>(c)": ("convolution", lambda c: np.where(c < 0, c / 2, c)),
    "d = Sub(c, c)  y = Min(d, one)": ("binary", lambda c: c - c),
    "d = Sub(x, x)  y = Max(c, d)": ("binary", lambda c: np.maximum(c, c - c)),
    "y = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(c)": ("pooling", pooled),
    "y = GlobalMaxPool(c)": ("pooling", lambda c: c.max((2, 3), keepdims=True)),
    "y = GlobalAveragePool(c)": ("pooling", lambda c: c.mean((2, 3), keepdims=True)),
    "y = Softmax(c)": ("softmax", lambda c: softmax(c, 3)),
    "y = Softmax<axis = 1>(c)": ("softmax", lambda c: softmax(c, 1)),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("nodes", NOT_FINITE)
def test_values_that_are_not_finite_go_where_the_formula_sends_them(nodes, isa):
    x = random(2, 20, 30, 31)
    x[0, 1, 2, 3], x[1, 19, 29, 30], x[0, 4, 5, 6] = np.nan, np.nan, np.inf
    x[0, 7, 8, 9], x[1, 2] = -np.inf, -np.inf
    weights = {"w": np.ones((20, 1, 1, 1), "f"), "half": HALF, "one": ONE, "root": ROOT_OF_TWO}
    y, kinds = offloaded(f"c = Conv<group = 20>(x, w)  {nodes}", x, on(isa), **weights)
    kind, formula = NOT_FINITE[nodes]
    np.testing.assert_allclose(y, formula(x), rtol=1e-4, atol=1e-6)
    assert kind in kinds


def test_the_norm_of_a_constant_row_is_zero():
    x = np.full((4, 768), 10000.1, "f")
    y, kinds = offloaded("y = LayerNormalization(x, g)", x, g=np.ones(768, "f"))
    np.testing.assert_array_equal(y, 0)
    assert "layer_normalization" in kinds


@pytest.mark.parametrize(
    ("nodes", "x", "w"),
    [("y = MatMul(x, w)", (64, 64), (64, 64)), ("y = Conv(x, w)", (1, 64, 8, 8), (64, 64, 1, 1))],
)
def test_the_environment_cannot_lower_the_precision(nodes, x, w):
    """oneDNN heeds the setting only on some CPUs, but its log shows it on all."""
    model, x = parse(f"g (float{list(x)} x) => (y) {{ {nodes} }}", w=random(*w)), random(*x)
    with staged(model, {"x": x}) as (folder, command):
        lowered = [*VERBOSE, "ONEDNN_DEFAULT_FPMATH_MODE=BF16"]
        log = onnxc(*command, *OFFLOADING, f"--output=@{folder}/y.npy", under=lowered).stdout
        y = np.load(folder / "y.npy")
    np.testing.assert_allclose(y, by_onnx_runtime(model, x=x)[0], atol=1e-4)
    [line] = [line for kind, line in executed(log) if kind != "reorder"]
    assert "fpmath:bf16" not in line


def test_an_error_inside_onednn_names_the_node(tmp_path):
    (tmp_path / "fail.c").write_text("int dnnl_primitive_execute(void) { return 5; }\n")
    failing = build_c(tmp_path / "fail.c", tmp_path / "fail.so", "-shared", "-fPIC")
    graph = "g (float[9, 9] x) => (y) { [first] a = Exp(x)  [square] y = MatMul(a, a) }"
    flags = [save(parse(graph), tmp_path / "m.onnx"), *ONEDNN, "--input=9x9xf32=1"]
    saying = ["'onednn' failed: could not execute", "at node 'square' (MatMul"]
    preload = f"LD_PRELOAD={os.environ.get('LD_PRELOAD', '')} {failing}"  # ASan's must stay first.
    assert_refused("run", *flags, saying=saying, under=["env", preload])


def test_a_library_keeps_its_subgraphs(digit, tmp_path):
    model, image, scores = digit
    onnxc("compile", model, *ONEDNN, "--emit=so", "-o", tmp_path / "digits.so")
    program = build_for_onnx_mlir(tmp_path / "digits.so", tmp_path / "classify")
    assert_classifies(run(program, 1, 8, input=image.read_bytes()), scores)
    assert executed(run(program, 1, 8, input=image.read_bytes(), env={"ONEDNN_VERBOSE": 1}))


def test_the_suite(tmp_path):
    save(dense(), tmp_path / "models/dense/model.onnx")
    flags = [tmp_path / "models", "--run-dir", tmp_path / "run"]
    onnxc("suite", *flags, *ONEDNN)
    assert "no back end 'other'" in onnxc("suite", *flags, "--offload=other", status=1).stdout
