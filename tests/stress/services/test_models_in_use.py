"""A model that is saved again while it is being compiled gives the old program, or an error."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import onnxc as package
from harness.command import assert_refused, onnxc
from harness.small_models import parse, random, save, with_external_data

W = random(4096, 64)
ROWS = np.int64([1, 4000])
LOOKUP = "lookup (int64[2] i) => (float[2, 64] y) { y = Gather(w, i) }"
TOO_LARGE_TO_COPY = 257 << 20


def write(folder, layout):
    """Returns the model's path, and that of the file which has its weights."""
    path, model = folder / "model.onnx", parse(LOOKUP, w=W)
    if layout == "inline":
        return save(model, path), path
    model, data = with_external_data(model, "weights.bin")
    (folder / "weights.bin").write_bytes(data)
    if layout == "mapped":
        os.truncate(folder / "weights.bin", TOO_LARGE_TO_COPY)
    os.utime(folder / "weights.bin", (0, 0))  # A coarse clock might not tell the next write apart.
    return save(model, path), folder / "weights.bin"


def write_into(path):
    with path.open("r+b") as file:
        file.seek(file.read(2 * W.nbytes).index(W.tobytes()))
        file.write((-W).tobytes())


def write_unseen(path):
    write_into(path)
    os.utime(path, (0, 0))


def cut_short(path):
    os.truncate(path, 0)


def rename_over(path):
    path.with_name("next").write_bytes(b"another")
    path.with_name("next").replace(path)


def run_across(change, folder, layout, command):
    """The command reads the model, and then waits for its input."""
    (path, weights), pipe = write(folder, layout), folder / "rows.bin"
    os.mkfifo(pipe)
    with ThreadPoolExecutor() as pool:
        done = pool.submit(
            command, "run", path, f"--input=2xi64=@{pipe}", f"--output=@{folder}/y.npy"
        )
        with pipe.open("wb") as rows:
            change(weights)
            rows.write(ROWS.tobytes())
        done.result()


@pytest.mark.parametrize(
    ("layout", "change"),
    [
        *((layout, how) for layout in ("inline", "external") for how in (write_into, cut_short)),
        ("mapped", rename_over),
        ("mapped", os.unlink),
    ],
)
def test_the_command_compiles_the_model_that_it_read(layout, change, tmp_path):
    run_across(change, tmp_path, layout, onnxc)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), W[ROWS])


@pytest.mark.parametrize("flags", [[], ["--no-cache"]])
@pytest.mark.parametrize("change", [write_into, cut_short])
def test_the_command_refuses_a_mapped_model_that_changes(change, flags, tmp_path, monkeypatch):
    def refused(*words):
        assert_refused(*words, *flags, saying=["file-unreadable", "changed while"])

    monkeypatch.setenv("ONNXC_CACHE_DIR", str(tmp_path))
    run_across(change, tmp_path, "mapped", refused)
    assert [*tmp_path.glob("programs/*.oxc"), *tmp_path.glob("y.npy")] == []


def compile_across(change, folder, layout, compile_model):
    """The compile dumps its first two stages into pipes, and so waits between them."""
    path, weights = write(folder, layout)
    package.compile(parse(LOOKUP, w=W), dump_ir=folder / "ir")
    first, second, *_ = sorted((folder / "ir").iterdir())
    for dump in (first, second):
        dump.unlink()
        os.mkfifo(dump)
    with ThreadPoolExecutor() as pool:
        done = pool.submit(compile_model, path, dump_ir=folder / "ir")
        first.read_bytes()
        change(weights)
        second.read_bytes()
        return done.result()


@pytest.mark.parametrize("change", [write_into, cut_short])
def test_python_compiles_the_model_that_it_read(change, tmp_path):
    program = compile_across(change, tmp_path, "inline", package.compile)
    np.testing.assert_array_equal(program(ROWS), W[ROWS])


def test_python_writes_no_program_from_a_mapped_model_that_changes(tmp_path):
    def compile_to_file(path, **options):
        package.compile_to_file(path, tmp_path / "model.oxc", **options)

    with pytest.raises(package.errors.NoSuchFile, match=r"weights\.bin': it changed"):
        compile_across(write_into, tmp_path, "mapped", compile_to_file)
    assert not (tmp_path / "model.oxc").exists()


@pytest.mark.parametrize("change", [write_into, write_unseen, cut_short])
def test_a_shared_cache_outlives_a_mapped_model(change, tmp_path):
    graph = """g (float[n, 64] cache, int64[2] i) => (float[n, 64] updated) {
        what = Gather(w, i)  updated = ScatterND(cache, where, what) }"""
    path, weights = write(tmp_path, "mapped")
    model, data = with_external_data(parse(graph, w=W, where=np.int64([[0], [1]])), weights.name)
    with weights.open("r+b") as file:
        file.write(data)
    os.utime(weights, (0, 0))
    session = package.InferenceSession(save(model, path))
    change(weights)
    cache, binding = np.zeros((2, 64), np.float32), session.io_binding()
    binding.bind_cpu_input("cache", cache)
    binding.bind_cpu_input("i", ROWS)
    binding.bind_ortvalue_output("updated", package.OrtValue.ortvalue_from_numpy(cache))
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(cache, W[ROWS])


def test_a_mapped_model_that_changes_while_its_weights_are_written(tmp_path):
    """The program goes into a pipe, which holds far less than the first of its two weights."""
    graph = """g (int64[2] i) => (float[2, 64] y) {
        a = Gather(w, i)  b = Gather(v, i)  y = Add(a, b) }"""
    path, weights = write(tmp_path, "mapped")
    model, data = with_external_data(parse(graph, w=np.tile(W, (33, 1)), v=-W), weights.name)
    with weights.open("r+b") as file:
        file.write(data)
    os.utime(weights, (0, 0))
    os.mkfifo(pipe := tmp_path / "pipe.oxc")
    words = ["compile", save(model, path), "-o", pipe]
    with ThreadPoolExecutor() as pool:
        done = pool.submit(assert_refused, *words, saying=["weights.bin': it changed"])
        with pipe.open("rb") as program:
            write_into(weights)
            program.read()
        done.result()
