"""`--emit so`, called through onnx-mlir's interface."""

import ctypes
import errno
import json
import platform
import re
import subprocess
import sys
from ctypes import POINTER, c_char_p, c_int, c_int64, c_void_p

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

import onnxc as package
from harness.command import ROOT, assert_refused, onnxc
from harness.native import (
    C_RUNTIMES,
    assert_classifies,
    build_c,
    build_for_onnx_mlir,
    needed_by,
    run,
    symbols_of,
)
from harness.oracle import node_model
from harness.small_models import (
    by_onnx_runtime,
    dense,
    endless,
    identity,
    parse,
    random,
    save,
    sum_and_difference,
)

X = random(5, 37)
SIZES = POINTER(c_int64)
PROTOTYPES = {
    "run_main_graph": (c_void_p, c_void_p),
    "omTensorCreate": (c_void_p, c_void_p, SIZES, c_int64, c_int),
    "omTensorSetStridesWithPyArrayStrides": (None, c_void_p, SIZES),
    "omTensorGetDataPtr": (c_void_p, c_void_p),
    "omTensorGetShape": (SIZES, c_void_p),
    "omTensorGetRank": (c_int64, c_void_p),
    "omTensorGetBufferSize": (c_int64, c_void_p),
    "omTensorListCreate": (c_void_p, POINTER(c_void_p), c_int64),
    "omTensorListGetOmtByIndex": (c_void_p, c_void_p, c_int64),
    "omTensorListDestroy": (None, c_void_p),
    "omInputSignature": (c_char_p, c_char_p),
    "omOutputSignature": (c_char_p, c_char_p),
    "omCompilationInfo": (c_char_p,),
}


def emit(model, folder, *flags, name="model"):
    onnxc(
        "compile", save(model, folder / "in.onnx"), "--emit=so", "-o", folder / f"{name}.so", *flags
    )
    return folder / f"{name}.so"


class Library:
    def __init__(self, path):
        self.c = ctypes.CDLL(str(path), use_errno=True)
        for name, (result, *arguments) in PROTOTYPES.items():
            getattr(self.c, name).restype, getattr(self.c, name).argtypes = result, arguments

    def tensor(self, array, number=None):
        number = number or helper.np_dtype_to_tensor_dtype(array.dtype)
        sizes = c_int64 * array.ndim
        made = self.c.omTensorCreate(array.ctypes.data, sizes(*array.shape), array.ndim, number)
        self.c.omTensorSetStridesWithPyArrayStrides(made, sizes(*array.strides))
        return made

    def run(self, *tensors, read=np.float32):
        """The first output, or None."""
        inputs = self.c.omTensorListCreate((c_void_p * len(tensors))(*tensors), len(tensors))
        outputs = self.c.run_main_graph(inputs)
        self.c.omTensorListDestroy(inputs)
        if not outputs:
            return None
        first = self.c.omTensorListGetOmtByIndex(outputs, 0)
        data = ctypes.string_at(
            self.c.omTensorGetDataPtr(first), self.c.omTensorGetBufferSize(first)
        )
        shape = self.c.omTensorGetShape(first)[: self.c.omTensorGetRank(first)]
        if read is str:
            result = [ctypes.string_at(int(address)) for address in np.frombuffer(data, np.uint64)]
        else:
            result = np.frombuffer(data, read).reshape(shape)
        self.c.omTensorListDestroy(outputs)
        return result


def assert_is_dense(path, x=X):
    library = Library(path)
    expected = by_onnx_runtime(dense(), features=x)[0]
    np.testing.assert_allclose(library.run(library.tensor(x)), expected, 1e-4, 1e-5)


@pytest.fixture(scope="module")
def dense_so(tmp_path_factory):
    return emit(dense(), tmp_path_factory.mktemp("library"), name="Dense")


@pytest.mark.unsanitized(reason="needs the sanitizers' library")
def test_it_needs_no_compiler_to_make_and_nothing_to_run(tmp_path):
    path = save(dense(), tmp_path / "model.onnx")
    onnxc("compile", path, "-o", tmp_path / "model.so", under=["env", "PATH=/nowhere"])
    path.unlink()
    assert [
        name for name in needed_by(tmp_path / "model.so") if not C_RUNTIMES.fullmatch(name)
    ] == []
    assert_is_dense(tmp_path / "model.so")


def test_it_exports_what_the_headers_declare(dense_so):
    headers = [ROOT / "include/OnnxMlirRuntime.h", ROOT / "include/onnxc/onnxc.h"]
    text = "".join(path.read_text() for path in headers)
    declared = set(re.findall(r"\b(om[A-Z]\w+|onnxc_\w+|OM_DATA_TYPE_\w+)[(\[]", text))
    declared -= {"onnxc_compile", "onnxc_compile_bytes", "onnxc_compile_to_file", "onnxc_save"}
    twinned = "run_main_graph omQueryEntryPoints omInputSignature omOutputSignature"
    twins = {
        f"{name}_dense" for name in [*twinned.split(), "omCompilationInfo", "onnxc_load_embedded"]
    }
    assert symbols_of(dense_so) == declared | twins | {"run_main_graph"}


@pytest.mark.parametrize("x", [X[:1], X[:0], np.asfortranarray(X), X[::-2]])
def test_any_batch_and_any_strides(dense_so, x):
    assert_is_dense(dense_so, x)


@pytest.mark.parametrize("strip", ["strip", "llvm-strip-22"])
def test_it_survives_strip(dense_so, tmp_path, strip):
    run(strip, dense_so, "-o", tmp_path / "stripped.so")
    assert_is_dense(tmp_path / "stripped.so")


def test_it_can_be_made_from_a_program_and_from_python(tmp_path):
    package.compile(dense()).save(tmp_path / "python.so")
    assert_is_dense(tmp_path / "python.so")
    package.compile_to_file(dense(), tmp_path / "model.oxc")
    onnxc("compile", tmp_path / "model.oxc", "--emit=so", "-o", tmp_path / "library")
    assert_is_dense(tmp_path / "library")


def test_signatures(tmp_path):
    x = np.zeros((2, 3), np.uint8)
    model, _ = node_model("Equal", [x, x], dynamic=True, outputs=['a "b"\n'])
    c = Library(emit(model, tmp_path, "--shapeInformation=0:2x-1,1:2x3")).c
    assert json.loads(c.omInputSignature(b"run_main_graph")) == [
        {"type": "ui8", "dims": [2, -1], "name": "x0"},
        {"type": "ui8", "dims": [2, 3], "name": "x1"},
    ]
    assert json.loads(c.omOutputSignature(b"run_main_graph_model")) == [
        {"type": "i1", "dims": [2, 3], "name": 'a "b"\n'}
    ]
    assert c.omInputSignature(b"other") is c.omInputSignature(None) is None
    assert json.loads(c.omCompilationInfo())["op_stats"] == {"Equal": 1}


def test_wrong_inputs_are_named(dense_so, capfd):
    library = Library(dense_so)
    no_data = library.c.omTensorCreate(None, (c_int64 * 2)(5, 37), 2, 1)
    for tensors, saying in [
        ([], "takes 1 inputs, not 0"),
        ([None], "input 'features' cannot be used: it is a null pointer"),
        ([no_data], "input 'features' cannot be used: its data is a null pointer"),
        ([library.tensor(X, 99)], "no element type has the number 99"),
        ([library.tensor(X, 6)], "found: i32[5,37]\n  expected: f32[batch,37]"),
        ([library.tensor(X[0])], "the rank is 1, not 2"),
    ]:
        ctypes.set_errno(0)
        assert (library.run(*tensors), ctypes.get_errno()) == (None, errno.EINVAL)
        assert saying in capfd.readouterr().err
    assert library.c.run_main_graph(None) is None
    assert_is_dense(dense_so)


@pytest.mark.parametrize(
    ("seconds", "saying"),
    [("0.05", "0.05 s has passed\n  at node '"), ("soon", "'ONNXC_TIMEOUT' cannot be 'soon'")],
)
def test_a_timeout_stops_an_endless_loop(seconds, saying, tmp_path, monkeypatch, capfd):
    library, x = Library(emit(endless(), tmp_path)), random(4)
    monkeypatch.setenv("ONNXC_TIMEOUT", seconds)
    assert library.run(library.tensor(x)) is None
    assert saying in capfd.readouterr().err


def test_strings_and_patterns(tmp_path):
    texts = (c_char_p * 2)(b"ab", "é".encode())
    pointers = np.frombuffer(texts, np.uint64)
    library = Library(emit(identity("string"), tmp_path))
    assert library.run(library.tensor(pointers, 8), read=str) == list(texts)
    model, _ = node_model("RegexFullMatch", [np.array(["", ""], object)], pattern="[a-z]+")
    library = Library(emit(model, tmp_path, name="pattern"))
    assert library.run(library.tensor(pointers, 8), read=bool).tolist() == [True, False]


def test_four_bit_integers_take_a_byte_each(tmp_path):
    x = np.int8([[-8, 7, 1]])
    library = Library(emit(node_model("Transpose", [x.astype(ml_dtypes.int4)])[0], tmp_path))
    assert library.run(library.tensor(x, 21), read=np.int8).tolist() == x.T.tolist()


def test_a_deferred_subgraph_runs(tmp_path):
    model = parse("fold (float[6] x, int64[n] shape) => (float[] y) { y = Reshape(x, shape) }")
    library, x, shape = Library(emit(model, tmp_path)), random(6), np.int64([3, 1, 2])
    assert library.run(library.tensor(x), library.tensor(shape)).shape == (3, 1, 2)


def test_two_models_link_into_one_program(tmp_path):
    negate = parse("negate (float[2, 2] x) => (float[2, 2] y) { y = Neg(x) }")
    noise = parse("noise () => (float[1] y) { y = RandomUniform<shape = [1], seed = 1.0>() }")
    libraries = [
        emit(sum_and_difference(), tmp_path, name="Pair"),
        emit(negate, tmp_path, "--tag=neg"),
        emit(noise, tmp_path, name="noise"),
    ]
    source = ROOT / "tests/e2e/interfaces/two_models.c"
    program = build_c(source, tmp_path / "two", f"-I{ROOT}/include", *libraries)
    assert run(program).splitlines() == [
        "2 entry points, the second run_main_graph_neg",
        "f32[2,2] is 2x2xf32=[-2 -4][-6 -8]",
        "the C API says that the input is x",
        "the noise goes on",
    ]


def test_emit_lib_names_the_file_as_onnx_mlir_does(tmp_path):
    path = save(dense(), tmp_path / "a.b.onnx")
    onnxc("--EmitLib", path)
    onnxc("compile", path, "-EmitLib", "-o", tmp_path / "base.so", "--tag=NONE")
    assert sorted(each.name for each in tmp_path.iterdir()) == ["a.b.onnx", "a.b.so", "base.so.so"]
    assert "run_main_graph_a.b" in symbols_of(tmp_path / "a.b.so")
    assert Library(tmp_path / "base.so.so").c.omInputSignature(b"run_main_graph_NONE") is None


def test_refusals_leave_no_file(dense_so, tmp_path):
    path = save(dense(), tmp_path / "model.onnx")
    other = "neon" if platform.machine() == "x86_64" else "avx2"
    for flag, saying in [
        ("--tag=Bad Tag", "cannot be a tag"),
        (f"--target={other}", "--shell"),
        (f"--shell={path}", "not an empty runtime stub"),
        (f"--shell={dense_so}", "not an empty runtime stub"),
        ("--shapeInformation=1:2x2", "names input 1"),
    ]:
        assert_refused("--EmitLib", path, flag, saying=[saying])
    onnxc("--EmitLib", path, "--shapeInformation=0=2x2", status=2)
    assert list(tmp_path.iterdir()) == [path]


# As systemd's MemoryDenyWriteExecute does: PR_SET_MDWE with PR_MDWE_REFUSE_EXEC_GAIN, then exec.
DENYING = """if True:
    import ctypes, os, sys
    assert ctypes.CDLL(None).prctl(65, *map(ctypes.c_ulong, [1, 0, 0, 0])) == 0
    os.execvp(sys.argv[1], sys.argv[1:])
"""


def test_it_runs_where_no_memory_may_be_made_executable(digit, tmp_path):
    under = [sys.executable, "-c", DENYING]
    if subprocess.run([*under, "true"], check=False).returncode != 0:
        pytest.skip("this kernel has no such policy")
    model, image, scores = digit
    onnxc("compile", model, "-o", tmp_path / "model.so")
    program = build_for_onnx_mlir(tmp_path / "model.so", tmp_path / "classify")
    assert_classifies(run(*under, program, 1, 8, input=image.read_bytes()), scores)
    saying = ["unsupported-cpu", "--emit so"]
    assert_refused("run", model, "--input=1x1x8x8xf32", saying=saying, under=under)
