"""The execution provider, inside the stock ONNX Runtime."""

import os
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx import helper
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

import onnxc.ort
from harness.comparison import assert_same
from harness.native import BUILD, needed_by, symbols_of
from harness.oracle import node_model
from harness.small_models import (
    dense,
    endless,
    parse,
    random,
    save,
    with_default,
    with_external_data,
)

X = random(5, 37)


def options(*, level="ORT_DISABLE_ALL", **entries):
    made = onnxruntime.SessionOptions()
    made.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    made.register_custom_ops_library(str(BUILD / "lib/libcustom_operator.so"))
    made.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    for key, value in entries.items():
        made.add_session_config_entry(key, value)
    return made


def split_of(model, level="ORT_DISABLE_ALL", **feeds):
    """Checks the outputs. Returns the operators of each fused graph, and those left to the CPU."""
    model = copy(model)
    model.opset_import.append(helper.make_opsetid("test.custom", 1))
    session = onnxc.ort.session(model, options(level=level))
    reference = onnxruntime.InferenceSession(model.SerializeToString(), options())
    assert_same(session.run(None, feeds), reference.run(None, feeds), 1e-4, 1e-5)
    fused, left = [], []
    for part in session.get_provider_graph_assignment_info():
        operators = sorted(node.op_type for node in part.get_nodes())
        fused.append(operators) if part.ep_name == onnxc.ort.NAME else left.extend(operators)
    return sorted(fused), sorted(left)


@pytest.mark.parametrize("level", ["ORT_DISABLE_ALL", "ORT_ENABLE_ALL"])
def test_a_model_is_one_fused_graph(level):
    fused, left = split_of(dense(), level, features=X)
    assert (len(fused), left) == (1, [])


def test_one_compile_serves_every_shape_and_thread(tmp_path):
    model, data = with_external_data(dense(), "weights.bin")
    (tmp_path / "weights.bin").write_bytes(data)
    session = onnxc.ort.session(save(model, tmp_path / "model.onnx"), cpu_fallback=False, threads=2)
    reference = onnxruntime.InferenceSession(dense().SerializeToString())
    feeds = [{"features": random(rows, 37)} for rows in range(0, 300, 13)]
    with ThreadPoolExecutor(4) as pool:
        for feed, outputs in zip(
            feeds, pool.map(lambda f: session.run(None, f), feeds), strict=True
        ):
            assert_same(outputs, reference.run(None, feed), 1e-4, 1e-5)


def test_a_custom_operator_splits_the_model_as_little_as_can_be():
    model = parse("""split (float[n, 37] x) => (float[n, 37] y, float[n, 37] z) {
        a = Sin(x)  b = test.custom.Twice(a)  side = Cos(x)  c = Add(b, side)  y = Abs(c)
        d = test.custom.Twice(x)  z = Neg(d) }""")
    assert split_of(model, x=X) == ([["Abs", "Add"], ["Cos", "Neg", "Sin"]], ["Twice", "Twice"])


def test_it_says_why_it_leaves_a_node(capfd):
    model = parse(
        "split (float[2] x) => (float[2] y) { a = Sin(x) [odd] y = test.custom.Twice(a) }"
    )
    model.opset_import.append(helper.make_opsetid("test.custom", 1))
    onnxc.ort.session(model, options())
    assert "Twice" not in capfd.readouterr().err
    onnxc.ort.session(model, options(), explain=True)
    said = (
        "'odd' (Twice) is left to ONNX Runtime: onnxc has no operator Twice in domain test.custom"
    )
    assert capfd.readouterr().err.count(said) == 1
    with pytest.raises(Fail, match="fallback"):
        onnxc.ort.session(model, options(), cpu_fallback=False)


def test_quantised_groups_stay_whole():
    weights = np.random.default_rng(0).integers(-8, 8, (37, 4), np.int8)
    graph = """quantised (float[n, 37] x) => (float[n, 4] y) {
        w = DequantizeLinear(wq, s)  q = QuantizeLinear(x, s)  d = DequantizeLinear(q, s)
        t = test.custom.Twice(d)  tq = QuantizeLinear(t, s)  td = DequantizeLinear(tq, s)
        side = DequantizeLinear(q, s)  sum = Add(td, side)  y = MatMul(sum, w) }"""
    fused, left = split_of(parse(graph, wq=weights, s=np.float32(0.125)), x=X)
    assert left == ["DequantizeLinear", "QuantizeLinear", "Twice"]
    assert fused == [["Add", *["DequantizeLinear"] * 3, "MatMul"], ["QuantizeLinear"]]


BRANCHES = """branches (float[n, 37] x, bool c) => (float[n, 37] y) {{
    a = Sin(x)
    y = If(c) <then_branch = yes () => (float[n, 37] p) {{ m = Mul(a, w)  p = {}(m) }},
               else_branch = no () => (float[n, 37] q) {{ q = Sub(x, w) }}> }}"""


@pytest.mark.parametrize("condition", [True, False])
def test_control_flow(condition):
    feeds = {"x": X, "c": np.array(condition)}
    assert split_of(parse(BRANCHES.format("Cos"), w=random(37)), **feeds) == ([["If", "Sin"]], [])
    fused, left = split_of(parse(BRANCHES.format("test.custom.Twice"), w=random(37)), **feeds)
    assert (fused, left) == ([["Mul"], ["Sin"], ["Sub"]], ["If", "Twice"])


@pytest.mark.parametrize("last", ["Cos", "test.custom.Twice"])
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_branch_reads_external_data(is_nested, last, tmp_path):
    branch = """If(c) <then_branch = yes () => (float[n, 37] {0}p) {{ {1} }},
        else_branch = no () => (float[n, 37] {0}q) {{ {0}q = Neg(x) }}>"""
    work = branch.format("a", f"m = MatMul(x, w)  ap = {last}(m)")
    work = branch.format("b", f"bp = {work}") if is_nested else work
    model = parse(
        f"g (float[n, 37] x, bool c) => (float[n, 37] y) {{ y = {work} }}", w=random(37, 37)
    )
    model.opset_import.append(helper.make_opsetid("test.custom", 1))
    model, data = with_external_data(model, "weights.bin")
    (tmp_path / "weights.bin").write_bytes(data)
    session = onnxc.ort.session(save(model, tmp_path / "model.onnx"), options())
    [y], product = session.run(None, {"x": X, "c": np.array(True)}), X @ random(37, 37)
    np.testing.assert_allclose(y, np.cos(product) if last == "Cos" else 2 * product, 1e-4, 1e-4)
    parts = session.get_provider_graph_assignment_info()
    assert any(part.ep_name == onnxc.ort.NAME for part in parts)


@pytest.mark.parametrize("in_branch", [False, True])
def test_it_takes_what_an_earlier_provider_leaves(in_branch):
    """The CPU provider has no Relu for int16."""
    work = "a = Abs(x)  b = Relu(a)  {} = Neg(b)"
    branches = f"""y = If(c) <then_branch = yes () => (int16[3] p) {{ {work.format("p")} }},
        else_branch = no () => (int16[3] q) {{ q = Abs(x) }}>"""
    work = branches if in_branch else work.format("y")
    model, given = parse(f"g (int16[3] x, bool c) => (int16[3] y) {{ {work} }}"), options()
    [cpu] = [each for each in onnxruntime.get_ep_devices() if each.ep_name.startswith("CPU")]
    given.add_provider_for_devices([cpu], {})
    given.add_provider_for_devices(onnxc.ort.devices(), {})
    feeds = {"x": np.int16([-1, 2, -3]), "c": np.array(True)}
    assert onnxc.ort.session(model, given).run(None, feeds)[0].tolist() == [-1, -2, -3]


TEXTS = np.array(["a\0c", "a", "b", "c"], object)


def encoder(op_type, attributes):
    model = parse("g (string[4] x) => (y) { y = Identity(x) }")
    model.graph.node[0].CopyFrom(
        helper.make_node(op_type, ["x"], ["y"], domain="ai.onnx.ml", **attributes)
    )
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 2))
    return model


@pytest.mark.parametrize(
    ("op_type", "attributes", "is_taken"),
    [
        ("LabelEncoder", {"keys_strings": ["a", "b"], "values_int64s": [1, 2]}, True),
        ("LabelEncoder", {"keys_strings": ["a", "b"], "values_strings": ["x", "y"]}, True),
        ("LabelEncoder", {"keys_strings": ["a\0c", "b"], "values_int64s": [1, 2]}, False),
        ("LabelEncoder", {"keys_strings": ["a\0c", "b"], "values_strings": ["x", "y\0z"]}, False),
        ("OneHotEncoder", {"cats_strings": ["a", "b"]}, True),
        ("OneHotEncoder", {"cats_strings": ["a\0c", "b"]}, False),
    ],
)
def test_a_string_may_hold_a_zero(op_type, attributes, is_taken):
    model = encoder(op_type, attributes)
    assert split_of(model, x=TEXTS) == (([[op_type]], []) if is_taken else ([], [op_type]))
    if is_taken:
        onnxc.ort.session(model, cpu_fallback=False)
    else:
        with pytest.raises(Fail, match="fallback"):
            onnxc.ort.session(model, cpu_fallback=False)


@pytest.mark.parametrize("is_vouched_for", [False, True])
@pytest.mark.parametrize("is_counted", [False, True])
def test_a_provider_that_is_added_by_hand_doubts_strings(is_counted, is_vouched_for):
    values = {"values_int64s": [1, 2]} if is_counted else {"values_strings": ["x", "y"]}
    model, given = encoder("LabelEncoder", {"keys_strings": ["a", "b"], **values}), options()
    given.add_provider_for_devices(onnxc.ort.devices(), {"plain_strings": str(is_vouched_for)})
    session = onnxruntime.InferenceSession(model.SerializeToString(), given)
    [part] = session.get_provider_graph_assignment_info()
    assert (part.ep_name == onnxc.ort.NAME) == (is_counted or is_vouched_for)


def test_ranks_that_onnx_runtime_does_not_check():
    model = parse("g (float s, float[37] x) => (y) { a = Mul(s, w)  y = Add(a, x) }", w=random(37))
    for scalar in (np.array(2, np.float32), X, random(2, 1, 1)):
        assert split_of(model, s=scalar, x=X[0]) == ([["Add", "Mul"]], [])
    model = parse("g (seq(float[n]) items) => (y) { y = ConcatFromSequence<axis = 0>(items) }")
    assert split_of(model, items=[X, X]) == ([["ConcatFromSequence"]], [])
    model = parse("""g (x) => (y) <float[n] a, float[n] b> {
        a = Sin(x)  b = test.custom.Twice(a)  y = Abs(b) }""")
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", 1, None))
    assert split_of(model, x=X) == ([["Abs"], ["Sin"]], ["Twice"])


def test_a_sequence_is_not_copied_for_one_item():
    model = parse("""g (seq(float[n, 37]) items, int64 i) => (int64 count, float[n, 37] y) {
        count = SequenceLength(items)  item = SequenceAt(items, i)  y = Sin(item) }""")
    feeds = {"items": [X, 2 * X], "i": np.array(1)}
    assert split_of(model, **feeds) == ([["Sin"]], ["SequenceAt", "SequenceLength"])
    assert onnxc.ort.session(model, cpu_fallback=False).run(None, feeds)[0] == 2


def test_fused_graphs_draw_different_numbers():
    model = parse("""g (float[n, 37] x) => (float[n, 37] a, float[n, 37] c) {
        a = RandomUniformLike(x)  b = test.custom.Twice(a)  c = RandomUniformLike(b) }""")
    model.opset_import.append(helper.make_opsetid("test.custom", 1))
    first, second = onnxc.ort.session(model, options(), seed=1).run(None, {"x": X})
    assert (first != second).all()


def test_a_faulty_branch_fails_only_when_it_runs():
    model = parse(
        """faulty (float[3] x, bool c) => (float[n] y) {
        y = If(c) <then_branch = yes () => (float[3] p) { p = test.custom.Twice(x) },
                   else_branch = no () => (float[1] q) { q = Gather(x, far) }> }""",
        far=np.int64([7]),
    )
    split_of(model, x=random(3), c=np.array(True))
    model.opset_import.append(helper.make_opsetid("test.custom", 1))
    with pytest.raises(InvalidArgument, match="index-out-of-range"):
        onnxc.ort.session(model, options()).run(None, {"x": random(3), "c": np.array(False)})


def test_stale_sizes_at_a_border_do_no_harm():
    model = parse("""stale (float[n] x, float s) => (float[n] y) <float[1] a, float[1] b> {
        a = Sin(x)  b = test.custom.Twice(a)  y = Mul(b, s) }""")
    assert split_of(model, x=random(3), s=random(1)) == ([["Mul"], ["Sin"]], ["Twice"])


def test_settings_do_not_outlast_their_session():
    given = options()
    with pytest.raises(Exception, match="free dimension overrides"):
        onnxc.ort.session(dense(), given, cpu_fallback=False, dims={"batch": 2})
    model = parse("split (float[2] x) => (float[2] y) { a = Sin(x)  y = test.custom.Twice(a) }")
    model.opset_import.append(helper.make_opsetid("test.custom", 1))
    assert onnxc.ort.session(model, given).run(None, {"x": [0, 0]})[0].tolist() == [0, 0]


def test_only_tensors_leave_a_fused_graph():
    model = parse("""lists (float[n, 37] x) => (seq(float[n, 37]) kept, float[n, 37] y) {
        a = Sin(x)  kept = SequenceConstruct(a, x)
        inner = SequenceConstruct(a)  y = ConcatFromSequence<axis = 0>(inner) }""")
    fused, left = split_of(model, x=X)
    assert left == ["SequenceConstruct"]
    assert fused == [["ConcatFromSequence", "SequenceConstruct", "Sin"]]


def test_strings_sequences_and_overridden_initializers_come_in():
    texts = np.array(["é", "", "b"], object)
    assert split_of(node_model("StringConcat", [texts, texts])[0], x0=texts, x1=texts)[1] == []
    items = [random(2), random(3)]
    assert split_of(node_model("ConcatFromSequence", [items], axis=0)[0], x0=items)[1] == []
    for feeds in ({"x": random(3)}, {"x": random(3), "offset": random(3)}):
        assert split_of(with_default(), **feeds) == ([["Add"]], [])


def test_a_failure_is_a_status_and_the_session_goes_on():
    graph = "lookup (int64[n] ids) => (float[n] y) { [embed] y = Gather(table, ids) }"
    session = onnxc.ort.session(parse(graph, table=np.float32([5, 6, 7])))
    session.enable_fallback()
    with pytest.raises(InvalidArgument, match=r"(?s)index-out-of-range.*'embed' \(Gather"):
        session.run(None, {"ids": [3]})
    assert session.run(None, {"ids": [2]})[0] == 7
    assert session.get_providers()[0] == onnxc.ort.NAME


@pytest.mark.parametrize("cpu_fallback", [True, False])
def test_a_model_that_onnxc_refuses_does_not_fall_back(cpu_fallback):
    model, _ = node_model("Resize", [random(1, 4), None, np.float32([1, 2])], nearest_mode="best")
    with pytest.raises(Fail, match="nearest_mode"):
        onnxc.ort.session(model, cpu_fallback=cpu_fallback)


def test_options():
    with pytest.raises(Exception, match="there is no option 'thread'"):
        onnxc.ort.session(dense(), thread=2)
    onnxc.ort.session(endless())
    with pytest.raises(Fail, match="timed-out"):
        onnxc.ort.session(endless(), timeout=0.5).run(None, {"x": random(4)})


@pytest.mark.parametrize("threads", [1, 3])
def test_it_takes_a_thread_count(threads):
    given = options()
    given.intra_op_num_threads = threads
    session = onnxc.ort.session(dense(), given)
    before = set(Path("/proc/self/task").iterdir())
    session.run(None, {"features": random(9000, 37)})
    assert len(set(Path("/proc/self/task").iterdir()) - before) == threads - 1


def test_it_uses_the_compile_cache(tmp_path, monkeypatch):
    monkeypatch.setitem(os.environ, "ONNXC_CACHE_DIR", str(tmp_path / "cache"))
    changed = dense()
    changed.graph.initializer[1].raw_data = bytes(4 * 19)
    for model, entries in [(dense(), 1), (dense(), 1), (changed, 2)]:
        split_of(model, features=X)
        assert len(list((tmp_path / "cache").rglob("*.oxc"))) == entries


def test_native_code_is_neither_read_nor_written(tmp_path):
    attributes = {"source": onnxc.ort.NAME, "embed_mode": 1, "ep_cache_context": "\x7fELF"}
    model, _ = node_model("EPContext", [X], domain="com.microsoft", **attributes)
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y0", 1, X.shape))
    with pytest.raises(Fail, match="native code"):
        onnxc.ort.session(model)
    entries = {"ep.context_enable": "1", "ep.context_file_path": str(tmp_path / "out.onnx")}
    with pytest.raises(Exception, match="writes no EPContext"):
        onnxc.ort.session(dense(), options(**entries))


def test_the_plugin_links_nothing_of_onnx_runtime():
    assert symbols_of(onnxc.ort.library_path()) == {"CreateEpFactories", "ReleaseEpFactory"}
    assert not any("onnxruntime" in name for name in needed_by(onnxc.ort.library_path()))
