"""A loaded program does not change or die with its file, and damaged weights are refused."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import onnxc as package
from harness.command import assert_refused, onnxc
from harness.native import run
from harness.small_models import parse, random, save

LOOKUP = "lookup (int64[2] i) => (float[2, 256] y) { y = Gather(w, i) }"
ROWS = np.int64([1, 4000])
ROWS_FLAG = "--input=2xi64=1 4000"
W = random(4096, 256)


def lookup(path, w=W):
    package.compile(parse(LOOKUP, w=w), cache=False).save(path)
    return path


def zero_a_row(path):
    with path.open("r+b") as file:
        file.seek(file.read().index(W[4000].tobytes()))
        file.write(bytes(W[4000].nbytes))


def is_mapped(path):
    return str(path) in Path("/proc/self/maps").read_text()


CHANGES = {
    "copied over": lambda path: shutil.copyfile(lookup(path.with_name("next.oxc"), -W), path),
    "a shorter one": lambda path: shutil.copyfile(lookup(path.with_name("next.oxc"), W[:8]), path),
    "written into": zero_a_row,
    "emptied": lambda path: os.truncate(path, 0),
    "removed": os.unlink,
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_program_outlives_its_file(change, tmp_path):
    path = lookup(tmp_path / "live.oxc")
    program = package.load(path)
    assert not is_mapped(path)
    change(path)
    np.testing.assert_array_equal(program(ROWS), W[ROWS])


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_program_outlives_its_entry_in_the_cache(change, tmp_path, monkeypatch):
    monkeypatch.setenv("ONNXC_CACHE_DIR", str(tmp_path))
    package.compile(parse(LOOKUP, w=W))
    [entry] = tmp_path.glob("programs/*.oxc")
    program = package.compile(parse(LOOKUP, w=W))
    assert not is_mapped(entry)
    change(entry)
    np.testing.assert_array_equal(program(ROWS), W[ROWS])


def test_mapping_is_the_users_choice(tmp_path, monkeypatch):
    monkeypatch.setenv("ONNXC_CACHE_DIR", str(tmp_path))
    package.compile(parse(LOOKUP, w=W))
    [entry] = tmp_path.glob("programs/*.oxc")
    path = lookup(tmp_path / "live.oxc")
    programs = package.load(path, map=True), package.compile(parse(LOOKUP, w=W), map=True)
    assert is_mapped(path)
    assert is_mapped(entry)
    for program in programs:
        np.testing.assert_array_equal(program(ROWS), W[ROWS])


@pytest.mark.parametrize("mapped", [False, True])
def test_a_program_is_saved_over_its_own_file(mapped, tmp_path):
    path = lookup(tmp_path / "live.oxc")
    before = path.read_bytes()
    program = package.load(path, map=mapped)
    program.save(path)
    assert path.read_bytes() == before
    lookup(path, -W)
    np.testing.assert_array_equal(program(ROWS), W[ROWS])


def test_damaged_weights_are_refused(tmp_path):
    path = lookup(tmp_path / "m.oxc")
    zero_a_row(path)
    saying = ["damaged-program", "m.oxc", "weights"]
    assert_refused("run", path, ROWS_FLAG, saying=saying)
    assert_refused("inspect", path, saying=saying)
    assert_refused("compile", path, "-o", tmp_path / "m.so", saying=saying)
    with pytest.raises(package.Error, match="weights are damaged"):
        package.load(path)

    onnxc("run", path, ROWS_FLAG, "--map", f"--output=@{tmp_path}/y.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), [W[1], np.zeros(256)])


def test_saving_gives_damaged_weights_no_good_checksum(tmp_path):
    path = lookup(tmp_path / "m.oxc")
    zero_a_row(path)
    with pytest.raises(package.Error, match="weights are damaged"):
        package.load(path, map=True).save(tmp_path / "again.oxc")
    assert not (tmp_path / "again.oxc").exists()


def test_a_program_that_does_not_fit_can_be_mapped(tmp_path):
    path = lookup(tmp_path / "large.oxc", np.tile(W, (16, 1)))
    under = ["env", "ONNXC_MEMORY_MB=60"]
    assert_refused("run", path, ROWS_FLAG, saying=["out-of-memory", "--map"], under=under)
    onnxc("run", path, ROWS_FLAG, "--map", under=under)


def test_a_vast_file_that_is_no_program_is_not_read(tmp_path):
    path = tmp_path / "vast.oxc"
    path.touch()
    os.truncate(path, 1 << 40)
    assert_refused("run", path, saying=["damaged-program"])


def test_a_program_goes_through_a_pipe(tmp_path):
    pipe = tmp_path / "pipe.oxc"
    os.mkfifo(pipe)
    writer = ["sh", "-c", '"$2" compile "$0" -o "$1" & shift; exec "$@"']
    under = [*writer, save(parse(LOOKUP, w=W), tmp_path / "m.onnx"), pipe]
    onnxc("run", pipe, ROWS_FLAG, f"--output=@{tmp_path}/y.npy", under=under)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), W[ROWS])


LOAD_EMBEDDED = """if True:
    import ctypes, sys
    library = ctypes.CDLL(sys.argv[1])
    library.onnxc_load_embedded.restype = ctypes.c_void_p
    library.onnxc_status_text.restype = ctypes.c_char_p
    options = (ctypes.c_char_p * 2)(sys.argv[2].encode(), None)
    status = library.onnxc_load_embedded(options, ctypes.byref(ctypes.c_void_p()))
    print(library.onnxc_status_text(ctypes.c_void_p(status)).decode() if status else "loaded")
"""


def test_a_library_checks_its_weights(tmp_path):
    def load(option):
        return run(sys.executable, "-c", LOAD_EMBEDDED, path, option)

    path = lookup(tmp_path / "model.so")
    assert load("map=0") == "loaded\n"
    zero_a_row(path)
    assert "model.so': its weights are damaged" in load("map=0")
    assert load("map=1") == "loaded\n"
