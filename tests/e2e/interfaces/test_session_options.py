"""A setting that changes results is followed or refused, whichever module's object holds it."""

import pickle
import re
import sys
import threading
import warnings
from copy import deepcopy
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

import onnxc
import onnxc.ort
from harness.command import ROOT
from harness.native import BUILD, run
from harness.small_models import dense, endless, move_out, parse, random, save

FOLDER = "session.model_external_initializers_file_folder_path"
ONES, SEVENS = np.ones(512, np.float32), np.full(512, 7, np.float32)
FEED = {"x": np.zeros(512, np.float32)}

# The module of the options, and what makes the session.
WAYS = {
    "onnxruntime": (onnxruntime, onnxruntime.InferenceSession),
    "own options": (onnxc, onnxc.InferenceSession),
    "foreign options": (onnxruntime, onnxc.InferenceSession),
    "provider": (onnxruntime, onnxc.ort.session),
}


class Way:
    def __init__(self, name):
        self.name = name
        self.module, self.maker = WAYS[name]
        self.options = self.module.SessionOptions()
        self.kept = []  # ONNX Runtime's options do not keep their values alive.

    def value(self, array):
        self.kept.append(self.module.OrtValue.ortvalue_from_numpy(array))
        return self.kept[-1]

    def open(self, model):
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        return self.maker(source, self.options)

    def first(self, model, feed=FEED):
        return self.open(model).run(None, feed)[0].flat[0]


def ways(*names):
    return pytest.fixture(params=names)(lambda request: Way(request.param))


way = ways(*WAYS)
onnxc_way = ways("own options", "foreign options", "provider")
session_way = ways("own options", "foreign options")


def adding():
    """y = |x + w + v|, where w is 1 and v is 10."""
    graph = """adding (float[512] x) => (float[512] y) {
        a = Add(x, w)  b = Add(a, v)  y = Abs(b) }"""
    return parse(graph, w=ONES, v=10 * ONES)


def split(folder, *present):
    """Each weight lies in a file of its own name. Only some of those are written."""
    model = adding()
    for tensor in model.graph.initializer:
        data = move_out(tensor, tensor.name)
        if tensor.name in present:
            (folder / tensor.name).write_bytes(data)
    return save(model, folder / "model.onnx")


def test_an_added_initializer(way):
    way.options.add_initializer("w", way.value(SEVENS))
    way.options.add_initializer("of another model", way.value(ONES))
    assert way.first(adding()) == 17


def test_an_added_initializer_may_be_empty(way):
    model = parse("g (float[512] x) => (y) { y = Concat<axis = 0>(x, w) }", w=ONES)
    way.options.add_initializer("w", way.value(np.zeros(0, np.float32)))
    assert way.open(model).run(None, FEED)[0].shape == (512,)


def test_the_compile_cache_tells_added_initializers_apart(onnxc_way):
    for number in (2, 3):
        fresh = Way(onnxc_way.name)
        fresh.options.add_initializer("w", fresh.value(number * ONES))
        assert fresh.first(adding()) == 10 + number


@pytest.mark.parametrize("name", ["outer", "inner"])
def test_an_added_initializer_stands_for_a_constant_in_any_graph(way, name):
    model = parse("""nested (float[512] x, bool c) => (float[512] y) {
        outer = Constant<value = float[1] {1}>()
        y = If(c) <then_branch = yes () => (float[512] p) {
                inner = Constant<value_floats = [1.0]>()  q = Add(x, inner)  p = Add(q, outer) },
            else_branch = no () => (float[512] r) { r = Neg(x) }> }""")
    way.options.graph_optimization_level = way.module.GraphOptimizationLevel.ORT_DISABLE_ALL
    way.options.add_initializer(name, way.value(np.float32([7])))
    assert way.first(model, FEED | {"c": np.array(True)}) == 8


def test_an_added_initializer_of_a_type_that_numpy_lacks(way):
    graph = "wide (float[2] x) => (float[2] y) { f = Cast<to = 1>(w)  y = Add(x, f) }"
    bits = np.array([7, 8], ml_dtypes.bfloat16).view(np.uint16)
    value = way.module.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, onnx.TensorProto.BFLOAT16)
    way.options.graph_optimization_level = way.module.GraphOptimizationLevel.ORT_DISABLE_ALL
    way.options.add_initializer("w", value)
    assert way.first(parse(graph, w=np.ones(2, ml_dtypes.bfloat16)), {"x": ONES[:2]}) == 8


def test_an_added_initializer_is_the_default_of_its_input(way):
    model = parse("g (float[512] x, float[512] w) => (float[512] y) { y = Add(x, w) }", w=ONES)
    way.options.add_initializer("w", way.value(SEVENS))
    session = way.open(model)
    assert [session.run(None, f)[0][0] for f in (FEED, FEED | {"w": 3 * ONES})] == [7, 3]


def test_an_added_initializer_of_another_type_is_refused(session_way):
    session_way.options.add_initializer("w", session_way.value(np.ones(512)))
    with pytest.raises(onnxc.Error, match=r"(?s)'w' has another type.*f64\[512\]"):
        session_way.open(adding())


def test_external_initializers(way, tmp_path):
    way.options.add_external_initializers(["w", "v"], [way.value(SEVENS), way.value(ONES)])
    path = split(tmp_path)
    assert way.first(path.read_bytes()) == way.first(path) == 8


def test_an_external_initializer_beside_one_from_its_file(way, tmp_path):
    way.options.add_external_initializers(["w"], [way.value(SEVENS)])
    assert way.first(split(tmp_path, "v")) == 17


def test_an_external_initializer_beside_an_added_one(way, tmp_path):
    way.options.add_external_initializers(["w"], [way.value(SEVENS)])
    way.options.add_initializer("v", way.value(2 * ONES))
    assert way.first(split(tmp_path, "v")) == 9


@pytest.mark.parametrize("depth", [1, 2])
def test_an_external_initializer_beside_an_added_one_in_a_body(way, depth, tmp_path):
    work = "inner = Constant<value_floats = [1.0]>()  q = Add(w, inner)  p0 = Add(q, x)"
    for n in range(depth):
        work = f"""p{n + 1} = If(c) <then_branch = yes () => (float[512] p{n}) {{ {work} }},
            else_branch = no () => (float[512] r{n}) {{ r{n} = Neg(x) }}>"""
    model = parse(f"g (float[512] x, bool c) => (float[512] p{depth}) {{ {work} }}", w=ONES)
    move_out(model.graph.initializer[0], "absent")
    way.options.graph_optimization_level = way.module.GraphOptimizationLevel.ORT_DISABLE_ALL
    way.options.add_external_initializers(["w"], [way.value(SEVENS)])
    way.options.add_initializer("inner", way.value(np.float32([20])))
    assert way.first(save(model, tmp_path / "model.onnx"), FEED | {"c": np.array(True)}) == 27


def test_an_external_initializer_that_the_model_lacks(way, tmp_path):
    way.options.add_external_initializers(["lacking"], [way.value(SEVENS)])
    with pytest.raises(Exception, match="lacking"):
        way.open(split(tmp_path, "v", "w"))


def test_external_files_in_memory(way, tmp_path):
    buffers = [SEVENS.tobytes(), ONES.tobytes()]
    way.options.add_external_initializers_from_files_in_memory(["w", "v"], buffers, [2048, 2048])
    path = split(tmp_path, "v", "w")
    assert way.first(path.read_bytes()) == way.first(path) == 8


def test_an_external_file_in_memory_for_a_constant_node(way, tmp_path):
    model = adding()
    tensor = model.graph.initializer.pop(0)
    (tmp_path / "w.bin").write_bytes(move_out(tensor, "w.bin"))
    tensor.name = "not its output's name"
    model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], value=tensor))
    way.options.add_external_initializers_from_files_in_memory(["w.bin"], [SEVENS], [2048])
    assert way.first(save(model, tmp_path / "model.onnx")) == 17


def test_the_folder_of_external_data(way, tmp_path):
    path, tuned = split(tmp_path, "v", "w"), tmp_path / "tuned"
    tuned.mkdir()
    SEVENS.tofile(tuned / "w")
    ONES.tofile(tuned / "v")
    way.options.add_session_config_entry(FOLDER, str(tuned))
    assert way.first(path.read_bytes()) == way.first(path) == 8


def test_the_folder_of_external_data_is_a_fence_too(session_way, tmp_path):
    path, tuned = split(tmp_path, "v", "w"), tmp_path / "tuned"
    session_way.options.add_session_config_entry(FOLDER, str(tuned))
    with pytest.raises(onnxc.Error, match="there is no folder"):
        session_way.open(path)
    tuned.mkdir()
    (tuned / "w").symlink_to("../w")
    with pytest.raises(onnxc.Error, match="leads outside"):
        session_way.open(path)


def test_dimension_overrides(way):
    model = parse("g (float[n, c, ?] x) => (int64[3] y) { y = Shape(x) }")
    model.graph.input[0].type.tensor_type.shape.dim[2].denotation = "DATA_FEATURE"
    way.options.add_free_dimension_override_by_name("n", 4)
    way.options.add_free_dimension_override_by_denotation("data_feature", 5)
    session = way.open(model)
    assert session.get_inputs()[0].shape == [4, "c", 5]
    with pytest.raises(Exception, match=r"(?i)dimension"):
        session.run(None, {"x": random(4, 1, 6)})


@pytest.mark.parametrize("setting", ["initializer", "external", "files", "folder"])
def test_a_compiled_program_refuses_other_weights(session_way, setting, tmp_path):
    options, path = session_way.options, tmp_path / "model.oxc"
    onnxc.compile_to_file(adding(), path)
    assert session_way.first(path) == 11
    if setting == "initializer":
        options.add_initializer("w", session_way.value(SEVENS))
    elif setting == "external":
        options.add_external_initializers(["w"], [session_way.value(SEVENS)])
    elif setting == "files":
        options.add_external_initializers_from_files_in_memory(["w"], [SEVENS], [2048])
    else:
        options.add_session_config_entry(FOLDER, str(tmp_path))
    with pytest.raises(onnxc.errors.InvalidArgument, match="options"):
        session_way.open(path)


@pytest.mark.parametrize("module", ["onnxc", "onnxruntime"])
def test_a_program_of_format_1_refuses_other_weights(module):
    """In a process of its own, where no other OrtValue is alive."""
    code = f"""if True:
        import sys, numpy, onnxc, {module} as module
        options = module.SessionOptions()
        onnxc.InferenceSession(sys.argv[1], options)
        value = module.OrtValue.ortvalue_from_numpy(numpy.ones(2, "f"))
        options.add_initializer("w", value)
        try:
            onnxc.InferenceSession(sys.argv[1], options)
        except onnxc.errors.InvalidArgument as error:
            print(error)"""
    path, env = ROOT / "tests/data/format-1/evaluated.oxc", {"PYTHONPATH": onnxc.prefix().parent}
    assert "bring weights" in run(sys.executable, "-Bc", code, path, env=env)


def test_a_program_without_weights_is_not_taken_for_format_1(tmp_path):
    way, path = Way("foreign options"), tmp_path / "model.oxc"
    onnxc.compile_to_file(parse("g (float[512] x) => (float[512] y) { y = Exp(x) }"), path)
    way.options.add_initializer("of another model", way.value(SEVENS))
    assert way.first(path) == 1


def test_a_custom_operator_is_refused_only_where_it_would_run():
    way = Way("foreign options")
    way.options.register_custom_ops_library(str(BUILD / "lib/libcustom_operator.so"))
    assert way.first(adding()) == 11

    built_in = parse("g (float[512] x) => (float[512] y) { y = com.microsoft.QuickGelu(x) }")
    built_in.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    function = parse("""g (float[512] x) => (float[512] y) { y = test.custom.Twice(x) }
        <domain: "test.custom", opset_import: ["" : 17]> Twice (a) => (b) { b = Neg(a) }""")
    function.opset_import.append(helper.make_opsetid("test.custom", 1))
    for model in (built_in, function):
        theirs = onnxruntime.InferenceSession(model.SerializeToString(), way.options)
        assert theirs.run(None, {"x": ONES})[0][0] == 2
        with pytest.raises(onnxc.errors.Unsupported, match=r"custom (QuickGelu|Twice)"):
            way.open(model)
        assert Way("foreign options").first(model, {"x": ONES}) != 2


def keys_in(header):
    folder = Path((BUILD / "ort_headers.txt").read_text())
    keys = re.findall(r'const char\* const k\w+ =\s+"(.+?)";', (folder / header).read_text())
    assert len(keys) == (folder / header).read_text().count("static const char*") > 0
    return keys


# With the value that would change results. Any other key must leave them as they are.
REFUSED = {
    "mlas.use_lut_gemm": "1",
    "optimization.enable_cast_chain_elimination": "1",
    "optimization.enable_gelu_approximation": "1",
    "session.enable_quant_qdq_cleanup": "1",
    "session.load_model_format": "ORT",
}
WRITE_FILES = {"ep.context_enable", "session.collect_node_memory_stats_to_file"}


def test_every_session_key_of_onnx_runtimes_header():
    for key in keys_in("onnxruntime_session_options_config_keys.h"):
        way = Way("own options")
        way.options.add_session_config_entry(key, REFUSED.get(key, "1"))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            if key in REFUSED:
                with pytest.raises(onnxc.errors.InvalidArgument, match=re.escape(key)):
                    way.open(adding())
            else:
                assert way.first(adding()) == 11, key
        expected = [f"onnxc writes no file for '{key}'"] if key in WRITE_FILES else []
        assert [str(each.message) for each in caught] == expected


@pytest.mark.filterwarnings("error")
def test_every_run_key_of_onnx_runtimes_header():
    session, options = Way("own options").open(adding()), onnxc.RunOptions()
    for key in keys_in("onnxruntime_run_options_config_keys.h"):
        options.add_run_config_entry(key, "0")
    assert session.run(None, FEED, options)[0][0] == 11
    options.add_run_config_entry("memory.shrink", "1")
    with pytest.warns(UserWarning, match=r"'memory\.shrink'"):
        session.run(None, FEED, options)


@pytest.mark.parametrize("name", ["SessionOptions", "RunOptions"])
def test_every_attribute_of_onnx_runtimes_options(name):
    theirs, ours = getattr(onnxruntime, name)(), getattr(onnxc, name)()
    for attribute in (each for each in dir(theirs) if not each.startswith("_")):
        value, own = getattr(theirs, attribute), getattr(ours, attribute)
        assert callable(own) if callable(value) else own == getattr(value, "value", value)


@pytest.mark.parametrize("key", ["optimization.enable_gelu_approximation", "mlas.use_lut_gemm"])
def test_an_entry_that_would_change_results_is_refused(onnxc_way, key):
    onnxc_way.options.add_session_config_entry(key, "0")
    assert onnxc_way.first(adding()) == 11
    fresh = Way(onnxc_way.name)
    fresh.options.add_session_config_entry(key, "1")
    with pytest.raises(Exception, match=f"'{key}' asks for"):
        fresh.open(adding())


def test_an_unknown_key_is_named(onnxc_way, capfd):
    onnxc_way.options.add_session_config_entry("session.be_quick", "1")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert onnxc_way.first(adding()) == 11
    assert all(each.filename == __file__ for each in caught)
    said = capfd.readouterr().err + "".join(str(each.message) for each in caught)
    assert said.count("onnxc does not know config entry 'session.be_quick'") == 1


def test_a_misspelt_option_of_onnxcs_is_refused(onnxc_way):
    onnxc_way.options.add_session_config_entry("onnxc.precisoin", "bf16")
    with pytest.raises(Exception, match="no option 'precisoin'"):
        onnxc_way.open(adding())


def test_an_unknown_keyword_is_named():
    with pytest.warns(UserWarning, match="no keyword 'precision'"):
        onnxc.InferenceSession(dense(), precision="bf16", enable_fallback=0)


def test_denormals_as_zero(onnxc_way):
    """Not tried on ONNX Runtime, which would leave this thread in that mode."""
    if onnxc_way.module is onnxruntime:  # It takes the mode of the first session in a process.
        onnxruntime.InferenceSession(dense().SerializeToString())
    model = parse("g (float[n] x) => (float[n] y) { y = Add(x, x) }")
    feed = {"x": np.full(1 << 20, 1e-40, np.float32)}
    assert Way(onnxc_way.name).open(model).run(None, feed)[0].all()
    onnxc_way.options.add_session_config_entry("session.set_denormal_as_zero", "1")
    onnxc_way.options.intra_op_num_threads = 3
    assert not onnxc_way.open(model).run(None, feed)[0].any()


def test_a_load_is_cancelled(way):
    way.options.set_load_cancellation_flag(True)
    with pytest.raises(Exception, match=r"(?i)cancel"):
        way.open(adding())


def test_reading_onnx_runtimes_options_leaves_no_trace(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    way, providers = Way("foreign options"), onnxruntime.get_available_providers()
    way.options.enable_profiling, way.options.optimized_model_filepath = True, "out.onnx"
    with pytest.warns(UserWarning, match="writes no file"):
        assert way.first(adding()) == 11
    assert (way.options.enable_profiling, way.options.optimized_model_filepath) == (
        True,
        "out.onnx",
    )
    assert (way.options.has_providers(), onnxruntime.get_available_providers()) == (
        False,
        providers,
    )
    assert (list(tmp_path.iterdir()), capfd.readouterr().err) == ([], "")


@pytest.mark.parametrize("key", sorted(WRITE_FILES))
def test_an_entry_that_asks_for_a_file_is_a_warning(key, session_way, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    session_way.options.add_session_config_entry(key, "1")
    with pytest.warns(UserWarning, match=f"writes no file for '{key}'"):
        assert session_way.first(adding()) == 11
    assert session_way.options.get_session_config_entry(key) == "1"
    assert list(tmp_path.iterdir()) == []


def test_options_can_be_copied():
    way = Way("own options")
    way.options.add_initializer("w", way.value(SEVENS))
    way.options = pickle.loads(pickle.dumps(deepcopy(way.options)))
    assert way.first(adding()) == 17


@pytest.mark.parametrize("module", [onnxruntime, onnxc])
def test_terminate_stops_a_run(module):
    session, options = onnxc.InferenceSession(endless()), module.RunOptions()
    threading.Timer(0.05, setattr, [options, "terminate", True]).start()
    for _ in range(2):
        with pytest.raises(onnxc.errors.Cancelled):
            session.run(None, {"x": random(4)}, options)


@pytest.mark.parametrize("module", [onnxruntime, onnxc])
def test_an_adapter_is_refused(module, tmp_path):
    path, written = str(tmp_path / "tuned.onnx_adapter"), onnxruntime.AdapterFormat()
    weights = {"w": onnxruntime.OrtValue.ortvalue_from_numpy(SEVENS)}
    written.set_parameters(weights)
    written.export_adapter(path)
    adapter, options = onnxruntime.LoraAdapter(), module.RunOptions()
    adapter.Load(path)
    model = parse("g (float[512] x, float[512] w) => (float[512] y) { y = Add(x, w) }", w=ONES)
    with pytest.raises(onnxc.Error, match="LoRA adapter"):  # noqa: PT012
        options.add_active_adapter(adapter)
        onnxc.InferenceSession(model).run(None, FEED, options)


@pytest.mark.parametrize(
    ("name", "seeding"),
    [
        ("onnxruntime", onnxruntime),
        ("own options", onnxc),
        ("provider", onnxruntime),
        ("provider", onnxc),
    ],
)
def test_set_seed(name, seeding):
    model = parse("g (float[512] x) => (float[512] y) { y = RandomUniformLike(x) }")

    def draws(seed):
        seeding.set_seed(seed)
        session = Way(name).open(model)
        return [session.run(None, FEED)[0].tolist() for _ in range(2)]

    first = draws(1)
    assert first[0] != first[1]
    assert draws(1) == first != draws(2)
