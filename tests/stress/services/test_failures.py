"""A failure leaves things whole: the process, and files that belong together."""

import os
import subprocess
import sys

import numpy as np
import pytest

from harness.command import ROOT, assert_refused, onnxc
from harness.native import BUILD, build_c, run
from harness.small_models import assert_computes, dense, parse, random, save

# In a new child for each amount of spare memory. LLVM starts in each, and so takes all its locks.
COMPILE_TWICE = """if True:
    import os, resource, signal, sys
    import numpy as np, onnxc
    path, limit, field, threads, *spares = sys.argv[1:]
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:int(threads)])
    limit = getattr(resource, limit)
    before = resource.getrlimit(limit)
    for spare in map(int, spares):
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            continue
        signal.alarm(100)
        used = int(open("/proc/self/status").read().split(field)[1].split()[0])
        resource.setrlimit(limit, ((used + spare) * 1024, before[1]))
        try:
            kind = onnxc.compile(path, cache=False) and "none"
        except onnxc.Error as error:
            kind = error.kind
        except MemoryError:
            kind = "out-of-memory"
        resource.setrlimit(limit, before)
        y = onnxc.compile(path, cache=False)(np.ones((2, 16), "f"))
        assert np.allclose(y.sum(1), 1)
        os._exit({"none": 10, "out-of-memory": 11}[kind])
"""


@pytest.mark.unsanitized(reason="caps the address space")
@pytest.mark.parametrize(
    ("limit", "field", "threads"), [("RLIMIT_DATA", "VmData:", 2), ("RLIMIT_AS", "VmSize:", 1)]
)
def test_a_compile_works_after_one_ran_out_of_memory(limit, field, threads, tmp_path):
    graph = """g (float[b, 16] x) => (float[b, 17] y) {
        a = MatMul(x, w)  n = LayerNormalization(a, g)  y = Softmax(n)
    }"""
    model = save(parse(graph, w=random(16, 17), g=random(17)), tmp_path / "model.onnx")
    kilobytes = [*range(0, 3000, 250), *range(3000, 30_000, 3000), 200_000]
    arguments = [model, limit, field, threads, *kilobytes]
    said = run(
        sys.executable, "-c", COMPILE_TWICE, *arguments, env={"PYTHONPATH": BUILD / "python"}
    )
    assert set(said.split()) == {"10", "11"}, said


FAIL_INSIDE_LLVM = """if True:
    import ctypes, os, signal, sys
    import numpy as np, onnxc
    path, *counts = sys.argv[1:]
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    for count in map(int, counts):
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            continue
        signal.alarm(100)
        ctypes.c_long.in_dll(ctypes.CDLL(None), "allocations_to_failure").value = count
        for saying in "out-of-memory", "new process":
            try:
                onnxc.compile(path, cache=False)
            except onnxc.Error as error:
                assert saying in str(error), error
            else:
                os._exit(1)
        onnxc.compile(path, cache=False, optimize=False)(np.ones((2, 37), "f"))
        os._exit(0)
"""


@pytest.mark.unsanitized(reason="replaces malloc")
def test_a_failure_inside_llvm_makes_later_compiles_fail_and_not_hang(tmp_path):
    source = ROOT / "tests/stress/services/failing_malloc.c"
    library = build_c(source, tmp_path / "failing_malloc.so", "-shared", "-fPIC")
    preloaded = f"{os.environ.get('LD_PRELOAD', '')} {library}"
    environment = {"PYTHONPATH": BUILD / "python", "LD_PRELOAD": preloaded}
    model, counts = save(dense(), tmp_path / "model.onnx"), range(100, 4000, 300)
    said = run(sys.executable, "-c", FAIL_INSIDE_LLVM, model, *counts, env=environment)
    assert said.split() == ["0"] * len(counts)


# A thread's stack is as large as the limit on the first one's, which does not fit.
NO_THREADS = ["prlimit", f"--stack={4 << 30}", f"--as={3 << 30}"]


@pytest.mark.unsanitized(reason="caps the address space")
def test_threads_that_only_help_are_done_without(tmp_path):
    model = save(dense(), tmp_path / "model.onnx")
    flags = ["--threads=4", "--no-cache"]
    assert_computes(model, dense(), tmp_path, random(999, 37), flags=flags, under=NO_THREADS)


@pytest.mark.unsanitized(reason="caps the address space")
@pytest.mark.parametrize("flag", ["--timeout=99", "--callers=2"])
def test_a_thread_that_is_needed_and_cannot_start(flag, tmp_path):
    model = save(dense(), tmp_path / "model.onnx")
    saying = ["limit-exceeded", "cannot start", "ulimit", flag[2:].partition("=")[0]]
    assert_refused("bench", model, flag, saying=saying, under=NO_THREADS)


@pytest.fixture
def two_outputs(tmp_path):
    """Flags for a run whose second output is the larger, and a folder with older outputs."""
    graph = "g (float[1] x) => (float[1] small, large) { small = Neg(x)  large = Expand(x, n) }"
    model = save(parse(graph, n=np.int64([9999])), tmp_path / "model.onnx")
    out = tmp_path / "out"
    out.mkdir()
    for name in "output_0.pb", "output_1.pb", "a.bin", "b.bin":
        (out / name).write_bytes(b"old")
    return [model, "--input=1xf32=1", "--no-cache"], out


def contents_of(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("command", ["run", "bench"])
@pytest.mark.parametrize(
    "outputs",
    [
        ["--outputs={}"],
        ["--output=@{}/a.bin", "--output=@{}/b.bin"],
        ["--output=+{}/a.bin", "--output=+{}/b.bin"],
        ["--output=@{}/new.bin", "--output=@{}/b.bin"],
        ["--output=@{}/a.bin", "--output=", "--outputs={}"],
    ],
)
def test_a_failed_write_leaves_all_old_outputs(command, outputs, two_outputs):
    flags, out = two_outputs
    before = contents_of(out)
    flags += [flag.format(out) for flag in outputs]
    assert_refused(command, *flags, saying=["write-failed"], under=["prlimit", "--fsize=9999"])
    assert contents_of(out) == before


def test_a_folder_in_the_way_leaves_all_old_outputs(two_outputs):
    flags, out = two_outputs
    (out / "output_1.pb").unlink()
    (out / "output_1.pb").mkdir()
    before = contents_of(out)
    assert_refused("run", *flags, "--outputs", out, saying=["write-failed", "output_1.pb"])
    assert contents_of(out) == before


@pytest.mark.parametrize("first", ["a.bin", "new.bin"])
def test_a_file_that_cannot_be_replaced_brings_back_the_others(first, two_outputs):
    flags, out = two_outputs
    script = 'mount --bind "$0" "$0" && exec "$@"'
    under = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, out / "b.bin"]
    if subprocess.run([*under, "true"], capture_output=True).returncode != 0:
        pytest.skip("this system allows no private mount")
    before = contents_of(out)
    flags += [f"--output=@{out}/{first}", f"--output=@{out}/b.bin"]
    assert_refused("run", *flags, saying=["write-failed", "b.bin"], under=under)
    assert contents_of(out) == before


def test_a_trace_that_fails_leaves_all_old_outputs(two_outputs):
    flags, out = two_outputs
    before = contents_of(out)
    flags += ["--outputs", out, "--seconds=0", "--trace=/dev/full"]
    assert_refused("bench", *flags, saying=["write-failed"])
    assert contents_of(out) == before


@pytest.mark.parametrize(("signs", "kept"), [("++", b"old"), ("@+", b"")])
def test_outputs_share_a_file_under_two_names(signs, kept, two_outputs):
    flags, out = two_outputs
    (out / "link.bin").symlink_to("a.bin")
    onnxc("run", *flags, f"--output={signs[0]}{out}/a.bin", f"--output={signs[1]}{out}/link.bin")
    assert (out / "a.bin").read_bytes() == kept + np.float32([-1] + [1] * 9999).tobytes()
    assert len(contents_of(out)) == 5


def test_more_outputs_than_descriptors(tmp_path):
    names = [f"y{i}" for i in range(200)]
    nodes = " ".join(f"{name} = Identity(x)" for name in names)
    model = parse(f"g (float[1] x) => ({', '.join(names)}) {{ {nodes} }}")
    flags = [save(model, tmp_path / "model.onnx"), "--input=1xf32=1", "--outputs", tmp_path / "out"]
    for _ in "new", "replaced":
        onnxc("run", *flags, "-O0", under=["prlimit", "--nofile=64"])
        assert set(contents_of(tmp_path / "out")) == {f"output_{i}.pb" for i in range(200)}
