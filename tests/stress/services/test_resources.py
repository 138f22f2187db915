"""When time, memory or the disk runs out, onnxc says so and leaves nothing half done."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import onnxc as package
from harness.command import ONNXC, assert_refused, onnxc
from harness.folders import MODES
from harness.native import BUILD, run
from harness.small_models import dense, parse, random, save

ENDLESS = """g (float[1] x) => (float[?] y) {{
    [forever] y = Loop<body = body (int64 i, bool go, float[?] s) => (bool on, float[?] t) {{
        on = Identity(go)  {}
    }}>("", "", x)
}}"""
# The outer product of x with itself, twice over.
SQUARES = """g (float[n, 1] x) => (float[1, 1] y) {
    t = Transpose(x)  [outer] square = MatMul(x, t)  row = MatMul(t, square)  y = MatMul(row, x)
}"""
VAST_SUM = """g (float[1] x) => (float y) {
    wide = Expand(x, size)  [sum] y = ReduceSum<keepdims = 0>(wide)
}"""


def saved(folder, graph, **weights):
    return save(parse(graph, **weights), folder / "model.onnx")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("command", ["run", "bench"])
def test_a_timeout_stops_an_endless_loop(command, mode, tmp_path):
    flags = [saved(tmp_path, ENDLESS.format("t = Neg(s)")), "--input=1xf32=1", "--timeout=1"]
    assert_refused(command, *flags, *MODES[mode], saying=["timed-out", "limit of 1 s"])


def test_a_timeout_stops_one_long_kernel(tmp_path):
    model = saved(tmp_path, VAST_SUM, size=np.array([1 << 44]))
    assert_refused("run", model, "--input=1xf32=1", "--timeout=0.5", saying=["timed-out"])


# Each takes little memory and far more than five seconds. `x` is a single 1.
SLOW_KERNELS = {
    "RoiAlign": """image = Expand(x, rank4)  box = Expand(x, four)
        y = RoiAlign<output_height = 999, output_width = 999,
            sampling_ratio = 999>(image, box, zero)""",
    "NonMaxSuppression": """boxes = Expand(x, box_shape)  scores = Expand(x, score_shape)
        y = NonMaxSuppression(boxes, scores, many)""",
    "TfIdfVectorizer": """ones = Expand(x, many)  tokens = Cast<to = 7>(ones)
        y = TfIdfVectorizer<mode = "TF", min_gram_length = 2, max_gram_length = 2,
            max_skip_count = 9999999, ngram_counts = [0, 0], ngram_indexes = [0],
            pool_int64s = [1, 1]>(tokens)""",
    "Pow": """noise = RandomUniform<shape = [1, 65536]>()  wide = Cast<to = 11>(noise)
        tall = Transpose(wide)
        powers = Pow(wide, tall)  sums = ReduceSum(powers, one)  y = Cast<to = 1>(sums)""",
    "Det": """noise = RandomUniform<shape = [4000, 4000]>()  y = Det(noise)""",
}


@pytest.mark.parametrize("operator", SLOW_KERNELS)
def test_a_timeout_stops_a_slow_kernel(operator, tmp_path):
    sizes = {"rank4": [1, 1, 1, 1], "four": [1, 4], "zero": [0], "many": [1 << 20]}
    sizes |= {"one": [1]}
    sizes |= {"box_shape": [1, 1 << 20, 4], "score_shape": [1, 1, 1 << 20]}
    graph = f"g (float[1] x) => (y) {{ {SLOW_KERNELS[operator]} }}"
    model = parse(graph, **{name: np.int64(size) for name, size in sizes.items()})
    path = save(model, tmp_path / "model.onnx")
    start = time.process_time()
    with pytest.raises(package.Error, match="timed-out"):
        package.compile(path, timeout=1, threads=1, cache=False)(np.ones(1, np.float32))
    assert time.process_time() - start < 5


def test_a_timeout_stops_a_read_that_never_ends(tmp_path):
    os.mkfifo(tmp_path / "model.onnx")
    flags = [tmp_path / "model.onnx", "-o", tmp_path / "model.oxc", "--timeout=0.1"]
    assert_refused("compile", *flags, saying=["timed-out"])
    assert not (tmp_path / "model.oxc").exists()


def long_chain(length):
    nodes = " ".join(f"v{i + 1} = {('Sin', 'Abs')[i % 2]}(v{i})" for i in range(length))
    return parse(f"g (float[9] v0) => (float[9] v{length}) {{ {nodes} }}")


def test_a_timeout_stops_a_compile(tmp_path):
    model = save(long_chain(30_000), tmp_path / "model.onnx")
    flags = ["-o", tmp_path / "model.oxc", "--timeout=0.02"]
    assert_refused("compile", model, *flags, saying=["timed-out"])
    with pytest.raises(package.Error, match="timed-out"):
        package.compile(model, timeout=0.02, cache=False)
    assert list(tmp_path.iterdir()) == [model]


def test_a_timeout_that_is_not_reached_costs_no_wait(tmp_path):
    onnxc("run", save(dense(), tmp_path / "m.onnx"), "--input=1x37xf32=1", "--timeout=1e30")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("rows", "under"),
    [
        (20_000, ["env", "ONNXC_MEMORY_MB=500"]),
        pytest.param(
            20_000,
            ["prlimit", f"--as={1 << 30}"],
            id="address-space",
            marks=pytest.mark.unsanitized(reason="caps the address space"),
        ),
        (2_000_000, []),
    ],
)
def test_a_run_that_needs_too_much_names_the_node_and_the_bytes(rows, under, mode, tmp_path):
    flags = [saved(tmp_path, SQUARES), f"--input={rows}x1xf32=1", "--threads=1", *MODES[mode]]
    saying = ["out-of-memory", "'outer'", f"{4 * rows * rows} bytes"]
    assert_refused("run", *flags, saying=saying, under=under)


def test_a_loop_that_grows_a_little_at_a_time_is_stopped_too(tmp_path):
    graph = """g (float[999] x) => (float[?, 999] all) {
        all = Loop<body = body (int64 i, bool go) => (bool on, float[999] t) {
            on = Identity(go)  t = Neg(x)
        }>("", "")
    }"""
    flags = [saved(tmp_path, graph), "--input=999xf32=1"]
    assert_refused("run", *flags, saying=["out-of-memory"], under=["env", "ONNXC_MEMORY_MB=200"])


LISTS = {
    "sequence": """e = SequenceEmpty()
        s = Loop<body = body (int64 i, bool go, seq(float[0]) a) => (bool on, seq(float[0]) b) {
            on = Identity(go)  b = SequenceInsert(a, x)
        }>("", "", e)
        y = SequenceLength(s)""",
    "trips": """y = Loop<body = body (int64 i, bool go) => (bool on, float[0] t) {
            on = Identity(go)  t = Identity(x)
        }>("", "")""",
    "parts": "wide = Expand(x, size)  s = SplitToSequence(wide)  y = SequenceLength(s)",
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("growth", LISTS)
def test_long_lists_of_empty_tensors_count(growth, mode, tmp_path):
    model = saved(tmp_path, f"g (float[0] x, int64[2] size) => (y) {{ {LISTS[growth]} }}")
    flags = [model, "--input=0xf32=0", "--input=2xi64=9000000 0", *MODES[mode]]
    assert_refused("run", *flags, saying=["out-of-memory"], under=["env", "ONNXC_MEMORY_MB=200"])


def test_a_limit_on_memory_that_is_no_number_is_refused(tmp_path):
    flags = [saved(tmp_path, SQUARES), "--input=5000x1xf32=1"]
    saying = ["bad-argument", "ONNXC_MEMORY_MB cannot be '100M'"]
    assert_refused("run", *flags, saying=saying, under=["env", "ONNXC_MEMORY_MB=100M"])


@pytest.mark.unsanitized(reason="ASan's own memory is over the limit")
def test_a_small_program_is_written_in_little_memory(tmp_path):
    model, program = save(dense(), tmp_path / "dense.onnx"), tmp_path / "dense.oxc"
    run(ONNXC, "compile", model, "-o", program, env={"ONNXC_MEMORY_MB": 100})
    onnxc("run", program, "--input=3x37xf32=1")


@pytest.mark.parametrize("growth", ["StringConcat(a, a)", "Concat<axis = 0>(a, a)"])
def test_the_contents_of_strings_count(growth, tmp_path):
    graph = f"""g (int64 n) => (y) <string[1] s = {{"{"a" * 999}"}}> {{
        y = Loop<body = body (int64 i, bool go, string[?] a) => (bool on, string[?] t) {{
            on = Identity(go)  t = {growth}
        }}>(n, "", s)
    }}"""
    flags = [saved(tmp_path, graph, opset=20), "--input=i64=19"]
    assert_refused("run", *flags, saying=["out-of-memory"], under=["env", "ONNXC_MEMORY_MB=200"])


@pytest.fixture
def heavy(tmp_path):
    """A model, and a folder that holds an older program."""
    (tmp_path / "out").mkdir()
    (tmp_path / "out/model.oxc").write_text("old")
    graph = "g (float[1, 4096] x) => (y) { y = MatMul(x, w) }"
    return saved(tmp_path, graph, w=random(4096, 4096)), tmp_path / "out"


def contents_of(folder):
    return {path.name: path.read_bytes()[:9] for path in folder.iterdir()}


def test_a_write_past_a_limit_on_size_keeps_the_old_program(heavy):
    model, out = heavy
    limited = ["prlimit", "--fsize=1000000"]
    assert_refused(
        "compile", model, "-o", out / "model.oxc", saying=["write-failed"], under=limited
    )
    assert contents_of(out) == {"model.oxc": b"old"}


def test_a_full_disk_gets_no_program(heavy):
    model, out = heavy
    script = 'mount -t tmpfs -o size=1m tmpfs "$0" && { "$@"; s=$?; ls -A "$0"; exit $s; }'
    under = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, out]
    if subprocess.run([*under, "true"], capture_output=True).returncode != 0:
        pytest.skip("this system allows no private mount")
    result = onnxc("compile", model, "-o", out / "model.oxc", status=1, under=under)
    assert (result.stdout, "No space left" in result.stderr) == ("", True)


def test_a_kill_during_a_write_keeps_the_old_program(heavy):
    model, out = heavy

    def is_writing(process):
        opened = run("ls", "-l", f"/proc/{process.pid}/fd")
        return f"{out}/" in opened

    with subprocess.Popen([ONNXC, "compile", model, "-o", out / "model.oxc"]) as process:
        while True:  # It runs a millisecond at a time.
            process.send_signal(signal.SIGSTOP)
            if is_writing(process):
                break
            assert process.poll() is None
            process.send_signal(signal.SIGCONT)
            time.sleep(0.001)
        process.kill()
    assert contents_of(out) == {"model.oxc": b"old"}


def test_the_library_raises_no_signal_in_its_host(heavy):
    script = """if True:
        import os, resource, signal, sys, onnxc
        program = onnxc.compile(sys.argv[1])
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        reader, writer = os.pipe()
        if os.fork() == 0:
            os._exit(len(os.read(reader, 1)))
        os.close(reader)
        for path in (f"/proc/self/fd/{writer}", sys.argv[2]):
            try:
                program.save(path)
            except onnxc.Error as error:
                print(error)
    """
    model, out = heavy
    said = run(
        sys.executable, "-c", script, model, out / "new.oxc", env={"PYTHONPATH": BUILD / "python"}
    )
    assert "Broken pipe" in said
    assert "File too large" in said
