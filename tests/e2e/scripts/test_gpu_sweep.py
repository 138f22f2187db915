"""What `make gpu-sweep` runs: on a few small models, and on kernels with planted faults."""

import os
import re
import subprocess
import sys

import pytest

from bench.gpu_sweep import assembler as assembler_module
from bench.gpu_sweep.assembler import Assembler, split_kernels
from bench.gpu_sweep.cards import CARDS
from bench.gpu_sweep.sweep import judge
from harness.command import ONNXC, ROOT, onnxc

DIGITS = ROOT / "examples/digits/digits.onnx"
PREAMBLE = ".version 7.8\n.target sm_80\n.address_size 64\n"
STORE = "st.global.f32 [%address], 0f3F800000;"
# All values are live at once, since volatile accesses keep their order.
CROWDED = "\n".join(
    [f"ld.volatile.global.f32 %value{index}, [%address+{4 * index}];" for index in range(100)]
    + [f"st.volatile.global.f32 [%address], %value{index};" for index in range(100)]
)
INDEXED_ARRAY = """
    .local .align 4 .b8 array[64];
    .reg .b64 %place, %offset;
    ld.global.u64 %offset, [%address];
    mov.u64 %place, array;
    add.u64 %place, %place, %offset;
    st.local.f32 [%place], 0f3F800000;
    ld.local.f32 %value0, [array];
    st.global.f32 [%address], %value0;"""
STATIC_SHARED = """
    .shared .align 4 .b8 tile[2048];
    st.volatile.shared.f32 [tile], 0f3F800000;"""


def kernel(number, name="matmul", body=STORE, *, threads=128, shared=0, directive=""):
    return f"""
// kernel_{number}: {name}
// {threads} threads, {shared} bytes of shared memory
.visible .entry kernel_{number}(.param .u64 kernel_{number}_param_0) {directive}
{{
    .reg .b64 %address;
    .reg .f32 %value<100>;
    ld.param.u64 %address, [kernel_{number}_param_0];
$L__BB{number}_1:
    {body}
    ret;
}}
"""


@pytest.fixture
def assembler(tmp_path):
    return Assembler(tmp_path / "ptxas.sqlite")


def sweep(cache, *arguments, command=ONNXC):
    return subprocess.run(
        [sys.executable, "-m", "bench", "gpu-sweep", f"--onnxc={command}", *arguments],
        cwd=ROOT,
        env=os.environ | {"XDG_CACHE_HOME": str(cache)},
        capture_output=True,
        text=True,
        timeout=600,
    )


@pytest.mark.parametrize("architecture", sorted({card.architecture for card in CARDS.values()}))
def test_ptxas_takes_the_launchers_own_kernels(architecture):
    source = (ROOT / "src/runtime/cuda/kernel.cpp").read_text()
    modules = re.findall(r'R"\((\.version.*?)\)";', source, re.DOTALL)
    assert len(modules) == 2
    for module in modules:
        command = [assembler_module.PTXAS, f"-arch={architecture}", "-o", os.devnull]
        subprocess.run([*command, "--input-as-string", module], check=True)


def test_small_models_and_long_rows_fit_every_card(tmp_path):
    long = ["softmax-float-static", "layer-norm-float-dynamic", "attention-float16-static"]
    run = sweep(tmp_path, DIGITS, *(f"long-{name}" for name in long))
    assert run.returncode == 0, run.stdout + run.stderr
    rows = [line.replace("|", " ").split()[:3] for line in run.stdout.splitlines()]
    assert rows[2 : 2 + len(CARDS)] == [[card, "4", "4"] for card in CARDS]


@pytest.mark.parametrize(
    ("planted", "card", "failure"),
    [
        ({"body": "mul.f32 %value0, %missing, %missing;"}, "sm_90", "matmul is refused"),
        ({"body": CROWDED, "directive": ".maxnreg 32"}, "sm_80", "matmul spills"),
        ({"body": CROWDED, "directive": ".maxnreg 32", "name": "new"}, "sm_120", "new spills"),
        ({"body": INDEXED_ARRAY, "name": "attention"}, "sm_86", "attention has a stack frame"),
        ({"body": CROWDED, "threads": 1024}, "sm_89", "registers a block, of 65536"),
        ({"threads": 1056}, "sm_90", "needs 1056 threads, of 1024"),
        ({"shared": 101377}, "sm_86", "needs 101377 bytes of shared memory, of 101376"),
        ({"shared": 48128, "body": STATIC_SHARED}, "48KB", "needs 50176 bytes of shared memory"),
    ],
)
def test_a_planted_fault_is_found_among_sound_kernels(assembler, planted, card, failure):
    listing = PREAMBLE + kernel(0, "first") + kernel(1, **planted) + kernel(2, "last", CROWDED)
    for _ in ("assembled", "remembered"):
        [found] = judge(listing, CARDS[card], assembler).failures
        assert failure in found


def test_a_kernel_may_take_all_shared_memory(assembler):
    assert judge(PREAMBLE + kernel(0, shared=101376), CARDS["sm_86"], assembler).failures == []


def test_a_spill_in_a_map_is_only_reported(assembler):
    listing = PREAMBLE + kernel(0, "map", CROWDED, directive=".maxnreg 32")
    outcome = judge(listing, CARDS["sm_90"], assembler)
    assert outcome.failures == []
    assert [remark.split()[:2] for remark in outcome.remarks] == [["map", "spills"]]


def test_a_fault_in_generated_code_is_found(assembler):
    listing = onnxc("compile", DIGITS, "--target=sm_90", "--emit=asm", "-o", "-").stdout
    [failure] = judge(listing.replace("ret;", "return;", 1), CARDS["sm_90"], assembler).failures
    assert "is refused" in failure


def test_a_listing_that_is_not_understood_does_not_pass(assembler):
    assert judge(PREAMBLE, CARDS["sm_90"], assembler).failures == ["it has no kernel"]
    with pytest.raises(ValueError, match="2 entries and 1 headings"):
        split_kernels(PREAMBLE + kernel(0) + kernel(1).replace(" threads", " lanes"))


def test_a_kernel_is_assembled_once_for_each_architecture(assembler, monkeypatch):
    calls, run_ptxas = [], assembler_module.run_ptxas

    def counted(kernels, architecture):
        calls.append((len(kernels), architecture))
        return run_ptxas(kernels, architecture)

    monkeypatch.setattr(assembler_module, "run_ptxas", counted)
    judge(PREAMBLE + kernel(0) + kernel(1, body=CROWDED) + kernel(2), CARDS["sm_80"], assembler)
    for card in ("48KB", "sm_90"):
        judge(PREAMBLE + kernel(7, "other"), CARDS[card], Assembler(assembler.database))
    assert calls == [(2, "sm_80"), (1, "sm_90")]


def test_only_what_has_passed_is_skipped_on_resuming(tmp_path):
    name = "long-softmax-float-dynamic"
    for _ in ("first", "resumed"):
        run = sweep(tmp_path, name, "--cards=sm_80", "--resume", command="false")
        assert run.returncode == 1
        assert "it does not compile" in run.stdout
    assert sweep(tmp_path, name, "--cards=sm_80", "--resume").returncode == 0
    assert sweep(tmp_path, name, "--cards=sm_80", "--resume", command="false").returncode == 0
    assert sweep(tmp_path, name, "--cards=sm_80", command="false").returncode == 1


@pytest.mark.parametrize("architecture", sorted({card.architecture for card in CARDS.values()}))
def test_ptxas_takes_the_runtimes_own_kernels(architecture, tmp_path):
    source = (ROOT / "src/runtime/cuda/kernel.cpp").read_text()
    modules = re.findall(r'R"\((.*?)\)";', source, re.DOTALL)
    assert len(modules) == 2
    for module in modules:
        (tmp_path / "kernel.ptx").write_text(module)
        command = [assembler_module.PTXAS, f"-arch={architecture}", "kernel.ptx"]
        subprocess.run(command, cwd=tmp_path, check=True)
