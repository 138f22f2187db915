"""Stages, limits, resuming, choosing models, and the engines."""

import codecs
import json
import os
import pty
import shutil
import signal
import subprocess
import time
import venv
from pathlib import Path

import numpy as np
import pytest
from onnx import load_tensor, numpy_helper

from harness.command import ONNXC, assert_refused, onnxc
from harness.oracle import node_model
from harness.small_models import dense, parse, random, save, with_default
from suites import (
    LIMITS,
    PAIR,
    A,
    B,
    add_hanging,
    add_model,
    add_passing,
    add_troubled,
    add_unknown,
    add_wrong,
    flags_for,
    rows_of,
    run_suite,
    stages_of,
)


def wait_until(holds):
    for _ in range(6000):
        if holds():
            return
        time.sleep(0.01)
    raise AssertionError("it never came about")


def bare_python(root):
    venv.create(root.parent / "bare", symlinks=True)
    return root.parent / "bare/bin/python"


def processes_naming(text):
    def names_it(path):
        try:
            return str(text).encode() in path.read_bytes()
        except OSError:
            return False

    return [path for path in Path("/proc").glob("[0-9]*/cmdline") if names_it(path)]


@pytest.mark.unsanitized(reason="needs a limit on memory")
def test_each_trouble_is_one_row_and_a_killed_run_resumes(root, tmp_path):
    stages = add_troubled(root)
    whole = run_suite(root, *LIMITS, status=1)
    assert stages_of(whole) == stages
    assert [group["models"] for group in whole["groups"]] == [
        ["unknown/1", "unknown/2", "unknown/3"],
        ["truncated"],
        ["memory hog"],
        ["hangs"],
    ]
    largest = whole["groups"][0]
    assert (largest["stage"], largest["operator"]) == ("compilation", "Frobnicate")
    assert [group["cause"] for group in whole["groups"][2:]] == ["out-of-memory", "timed-out"]

    folder = tmp_path / "killed"
    arguments = ["suite", root, *flags_for(root, "killed"), *LIMITS, "--jobs=1"]
    with subprocess.Popen([ONNXC, *arguments]) as run:
        wait_until((folder / "onnxc-work/hangs/result.json").exists)
        run.send_signal(signal.SIGKILL)
    wait_until(lambda: not processes_naming(folder))
    [first] = (folder / "onnxc-results").iterdir()
    written = first.stat().st_mtime_ns
    add_passing(root / "zz new")
    assert '"--test=a fine one"' not in onnxc(*arguments, "--list-jobs").stdout
    shutil.rmtree(root / "zz new")
    onnxc(*arguments, status=1)
    assert first.stat().st_mtime_ns == written
    assert (folder / "report.json").read_text() == (tmp_path / "run/report.json").read_text()


@pytest.mark.unsanitized(reason="ASan turns the signal into a report")
def test_a_crash_is_one_row(root):
    add_hanging(root / "crashes")
    add_passing(root / "passes")
    progress = root.parent / "run/onnxc-work/crashes/result.json"
    with subprocess.Popen([ONNXC, "suite", root, *flags_for(root), "--jobs=1"]) as run:
        wait_until(lambda: progress.exists() and '"inference"' in progress.read_text())
        [child] = Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
        os.kill(int(child), signal.SIGSEGV)
    rows = rows_of(json.loads((root.parent / "run/report.json").read_text()))
    assert (rows["crashes"]["stage"], rows["crashes"]["cause"]) == (
        "inference",
        "crashed: signal SIGSEGV",
    )
    assert (rows["passes"]["passed"], run.returncode) == (True, 1)


def test_a_finished_run_is_repeated_unless_told_to_resume(root):
    add_passing(root / "a")
    add_passing(root / "b")

    def written(*flags, status=0):
        run_suite(root, *flags, status=status)
        return [p.stat().st_mtime_ns for p in sorted((root.parent / "run/onnxc-results").iterdir())]

    first, second = written(), written()
    assert not set(first) & set(second)
    assert written("--resume") == second
    add_wrong(root / "b")
    assert [time in second for time in written("--resume", status=1)] == [True, False]
    assert not set(written("--resume", "--atol=2")) & set(second)


def test_shards_cover_the_suite_and_can_be_merged(root):
    names = [add_passing(root / f"m{index}").name for index in range(5)]
    shards = [list(stages_of(run_suite(root, f"--shard={k}/2"))) for k in (1, 2)]
    assert shards == [names[::2], names[1::2]]
    assert onnxc("suite", root, *flags_for(root), "--resume", "--list-jobs").stdout == ""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_tests_file_as_people_save_it(root, encoding):
    for name in ("a", "b", "c d", "e/f", "g#1", "other"):
        add_passing(root / name)
    text = "a  \r\n\r\n# other\r\n\t c d # why\r\n.\\e\\f\\\u00a0\r\nb g#1 absent\r\na"
    (root / "tests.txt").write_bytes(text.encode(encoding))
    report = run_suite(root, "--testsfile", root / "tests.txt")
    assert list(stages_of(report)) == ["a", "b", "c d", "e/f", "g#1"]
    assert report["unmatched_names"] == ["absent"]
    assert "'absent' matches no model" in report["stderr"]


@pytest.mark.parametrize("mark", [b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE])
def test_an_empty_list_with_a_byte_order_mark(root, mark):
    add_passing(root / "a")
    (root / "failing.txt").write_bytes(mark)
    assert run_suite(root, "--expected-failures", root / "failing.txt")["unmatched_names"] == []


@pytest.mark.parametrize(
    "contents", ["a\ncaf\xe9".encode("cp1252"), b"a\nb\0c", b"a\nb\0", b"\xff\xfea\0\n\0\0\xd8"]
)
def test_a_tests_file_that_is_not_unicode(root, contents):
    add_passing(root / "a")
    (root / "tests.txt").write_bytes(contents)
    flags = [*flags_for(root), "--testsfile", root / "tests.txt"]
    assert_refused("suite", root, *flags, saying=["tests.txt", "line 2 is not text in UTF-8"])


def test_filters(root):
    for name in ("operators/add", "operators/sub", "models/add"):
        add_passing(root / name)
    assert list(stages_of(run_suite(root, "-t", "op.*b$"))) == ["operators/sub"]
    assert list(stages_of(run_suite(root, "-g", "models"))) == ["models/add"]
    assert_refused("suite", root, *flags_for(root), "-t", "add", saying=["leave no model"])
    assert_refused("suite", root, *flags_for(root), "-t", "(", saying=["no regular expression"])


@pytest.mark.parametrize(
    ("flags", "ran"),
    [
        (["--stages", "setup", "import_model"], "setup import"),
        (["--stages=compilation"], "setup import compilation"),
        (["--skip-stages", "native_inference"], "setup import compilation inference"),
        (["--skip_stages=compilation,postprocessing"], "setup import gold"),
    ],
)
def test_stages(root, flags, ran):
    add_wrong(root / "wrong")
    assert [each["stage"] for each in run_suite(root, *flags)["stages"]] == ran.split()


@pytest.mark.parametrize(
    "flags", ["--shard=3/2", "--stages=all", "--engine=tvm", "--report=r.pdf", "--memory-limit=4TB"]
)
def test_a_wrong_flag(root, flags):
    assert flags.partition("=")[2] in onnxc("suite", root, flags, status=2).stderr


def test_what_would_fail_every_model_is_refused_at_once(root):
    assert_refused("suite", root, *flags_for(root), saying=["holds no models"])
    add_passing(root / "a")
    bare = bare_python(root)
    for flags, saying in [
        (["--python=/nowhere"], "there is no program"),
        (["--engine=onnxruntime", f"--python={bare}"], "no Python that has onnxruntime"),
        (["--option=speed=11"], "no option 'speed'"),
        (["--baseline", root / "a/model.onnx"], "cannot read"),
        (["--report", root / "a/model.onnx/report.md"], "cannot make the folder"),
    ]:
        assert_refused("suite", root, *flags_for(root), *flags, saying=[saying])
    assert not (root.parent / "run/onnxc-results").exists()


def test_gold_is_stored_or_onnx_runtimes_or_the_evaluators(root):
    add_passing(root / "stored")
    add_model(root / "inputs alone", PAIR, [A, B])
    save(dense(), root / "bare.onnx")
    save(node_model("Relu", [random(2).astype(np.float64)], opset=1)[0], root / "too old.onnx")

    def golds(*flags):
        return [row["gold"] for row in run_suite(root, *flags)["models"]]

    assert golds() == ["onnxruntime", "onnxruntime", "stored", "evaluator"]
    report = run_suite(root, "--test=too old.onnx")
    assert "Relu" in report["models"][0]["gold_reason"]
    assert "own evaluator, for want of ONNX Runtime's gold: 'too old.onnx'" in report["stdout"]

    bare = bare_python(root)
    unnamed = run_suite(root, "--python=", under=["env", "ONNXC_PYTHON=", f"PATH={bare.parent}"])
    assert [row["gold"] for row in unnamed["models"]] == ["evaluator"] * 2 + ["stored", "evaluator"]
    named = run_suite(root, f"--python={bare}", status=1)
    assert list(stages_of(named).values()) == ["gold", "gold", None, "gold"]


def test_random_outputs_are_not_compared_and_the_others_are(root):
    graph = """g (float[99] x) => (float[99] y, float[99] z)
        { n = RandomNormalLike(x)  y = Neg(n)  z = Neg(x) }"""
    add_model(root / "noisy", parse(graph))
    report = run_suite(root)
    assert rows_of(report)["noisy"]["random_outputs"] == ["y"]
    assert "gold: 1 onnxruntime\nwith random outputs" in report["stdout"]


def test_a_size_applies_where_a_model_has_its_name(root):
    add_model(root / "has it", dense())
    add_model(root / "lacks it", PAIR)
    run_suite(root, "--option=dim=batch=4", "--reference=evaluator", "--cleanup=0")
    [path] = (root.parent / "run/onnxc-work").glob("has*/made-up/output_0.pb")
    assert load_tensor(path).dims == [4, 19]


def test_made_up_inputs_are_valid(root):
    graph = """text
        (int64[batch, n] input_ids, int64[batch, n] token_type_ids, int64[batch, n] mask)
        => (int64[batch, n] words, int64[batch, n] kinds, int64[batch, n] same) {
        narrow = Cast<to = 6>(input_ids)  words = Gather(vocabulary, narrow)
        kinds = Gather(one_kind, token_type_ids)  same = Identity(mask) }"""
    add_model(root / "text", parse(graph, vocabulary=np.arange(50), one_kind=np.int64([7])))
    run_suite(root, "--cleanup=0")
    folder = root.parent / "run/onnxc-work/text/made-up"
    words, _, mask = (numpy_helper.to_array(load_tensor(path)) for path in sorted(folder.iterdir()))
    assert words.shape == (1, 128)
    assert len(np.unique(words)) > 30
    assert mask.all()


@pytest.mark.parametrize("engine", ["onnxc", "provider", "onnxruntime"])
def test_engines(root, engine):
    add_passing(root / "fine")
    add_wrong(root / "wrong")
    add_unknown(root / "unknown")
    ones = np.ones(3, np.float32)
    add_model(root / "overridden", with_default(), [ones, ones], [2 * ones])
    flags = ["--engine", engine, "--benchmark", "--seconds=0.01", "--jobs=2"]
    report = run_suite(root, *flags, status=1)
    assert stages_of(report) == {
        "fine": None,
        "overridden": None,
        "unknown": "compilation",
        "wrong": "comparison",
    }
    assert rows_of(report)["unknown"]["operator"] == "Frobnicate"
    assert 0 < rows_of(report)["fine"]["time_ms"] < 1000


def test_containers_strings_and_narrow_types_reach_onnx_runtime(root):
    ml = {"domain": "ai.onnx.ml"}
    texts = np.array(["é", ""], object)
    for name, (model, feeds) in {
        "zip": node_model("ZipMap", [random(2, 2)], classlabels_strings=["a", "b"], **ml),
        "list": node_model("SequenceInsert", [[A], B]),
        "text": node_model("StringConcat", [texts, texts]),
        "narrow": node_model("Cast", [A], to=16),
    }.items():
        add_model(root / name, model, list(feeds.values()))
    assert {row["gold"] for row in run_suite(root)["models"]} == {"onnxruntime"}


def test_cleanup(root):
    add_passing(root / "fine")
    add_wrong(root / "wrong")

    def left(*flags):
        run_suite(root, *flags, status=1)
        work = root.parent / "run/onnxc-work"
        return {str(path.relative_to(work)) for path in work.rglob("*") if path.is_file()}

    assert {
        "wrong/comparison.log",
        "wrong/test_data_set_0/output_1.pb",
        "wrong/test_data_set_0/input_1.pb",
    } < left()
    assert not any(name.startswith("fine") for name in left())
    assert "fine/test_data_set_0/output_0.pb" in left("--cleanup=0")
    assert {Path(name).suffix for name in left("--cleanup=3")} == {".log"}
    assert left("--cleanup=4") == set()


def test_a_terminal_gets_a_progress_bar(root):
    add_passing(root / "fine")
    ours, theirs = pty.openpty()
    subprocess.run([ONNXC, "suite", root, *flags_for(root)], stderr=theirs, check=True)
    assert f"[{'#' * 30}] 1/1, 0 failed" in os.read(ours, 9999).decode()
    assert run_suite(root)["stderr"] == ""


def test_a_job_gets_each_flag_that_its_result_depends_on(tmp_path):
    root = add_passing(tmp_path / "models/one").parent
    given = (
        "--stages compilation native_inference --skip_stages=postprocessing --benchmark "
        "--seconds .5 --tolerance 0.1 0.2 --timeout 5 --memory-limit 1G --threads 1 "
        "--reference evaluator --get-metadata --option map=1 --offload x -d cpu -b b -c c -a d e=1"
    )
    passed_on = (
        "--stages=compilation,gold --skip-stages=comparison --benchmark --seconds=0.5 --atol=0.1 "
        "--rtol=0.2 --timeout=5 --memory-limit=1024 --threads=1 --reference=evaluator "
        "--get-metadata --option=map=1 --option=offload=x --device=cpu --backend=b "
        "--target-chip=c --iree-compile-args=d --iree-compile-args=e=1"
    )
    defaults = "--engine onnxc --atol 1e-3 -j 2 --cleanup 2 --load-inputs"
    for flags, expected in ((given, passed_on), (passed_on, passed_on), (defaults, "")):
        line = onnxc("suite", root, "-r", tmp_path / "run", "--list-jobs", *flags.split()).stdout
        assert json.loads(line)["arguments"] == [
            "suite",
            str(root),
            "--test=one",
            *expected.split(),
        ]
