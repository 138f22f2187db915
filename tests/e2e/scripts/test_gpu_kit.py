"""What the kit's dry run cannot show: its sums, and what it does when something goes wrong."""

import os
import sys
import time
from functools import partial

import pytest

from bench.gpu_kit.cases import BATCHES, NETWORKS, PRECISIONS, cases_of
from bench.gpu_kit.generator_tests import run_test, run_tests, sanitizer
from bench.gpu_kit.report import mean_rows, tables
from bench.gpu_kit.turns import OUT_OF_TIME, READY, take_turns

TESTS = """
import sys
if "--gtest_list_tests" in sys.argv:
    print("Running main() from gtest_main.cc")
    print("A/B.\\n  good  # GetParam() = 1\\n  bad\\nC.\\n  racy")
else:
    print("[       OK ]")
    sys.exit("--gtest_filter=A/B.bad" in sys.argv)
"""
SANITIZER = """
import subprocess, sys
status = subprocess.call([word for word in sys.argv[1:] if word[0] == "/" or "gtest" in word])
if "--tool=racecheck" in sys.argv and "--gtest_filter=C.racy" in sys.argv:
    print("Race reported")
    status = "--error-exitcode=1" in sys.argv
sys.exit(status)
"""


def in_a_minute():
    return time.monotonic() + 60


def timed(precision, batch, eager, compiled):
    return {
        f"{network}-{precision}-{batch}": {"onnxc": 2, "eager": 2 * x, "compiled": 2 * y}
        for network, x, y in zip(NETWORKS, eager, compiled, strict=False)
    }


def test_geometric_means_are_held_to_the_goals():
    results = timed("f32", 1, [1, 9, 3, 3, 3], [1] * 5) | timed("tf32", 1, [4, 4], [2, 2])
    results |= timed("f32", 32, [0.5, 9, 1, 1, 1], [9, 2, 1, 1, 1])
    assert [list(row.values()) for row in mean_rows(results)] == [
        ["goal", "2", "1.2", "0.8"],
        ["f32", "3.00, met", "1.00, missed", "1.00, met"],
        ["tf32", "4.00, of only 2 of 5", "2.00, of only 2 of 5", "not timed"],
        ["f16", "not timed", "not timed", "not timed"],
    ]


def test_a_dry_run_shows_no_times():
    results = {"bert-f16-32": {"matches": True, "onnxc": 777, "eager": 777, "compiled": 777}}
    assert "777" in "".join(tables(results, is_dry=False))
    text = "".join(tables(results, is_dry=True))
    assert "bert-f16-32" in text
    assert "777" not in text
    assert "goal" not in text


def test_the_dry_run_has_every_network_and_batch():
    cases = [case for precision in PRECISIONS for case in cases_of(precision, is_dry=True)]
    assert {case.network for case in cases} == set(NETWORKS)
    assert {case.batch for case in cases} == set(BATCHES)


def job(name, log):
    def note(word):
        with log.open("a") as file:
            print(word, name, file=file)

    yield {"name": name}
    if name == "raises":
        raise ValueError("no such size")
    if name == "hangs":
        time.sleep(600)
    note("ready")
    yield READY
    if name == "dies":
        os._exit(7)
    note("start")
    yield {"ms": 1}
    note("end")


def test_jobs_take_turns_and_survive_each_other(tmp_path):
    names, log = ["first", "raises", "dies", "second", "third"], tmp_path / "log"
    assert list(take_turns([partial(job, name, log) for name in names], 4, in_a_minute())) == [
        {"name": "first", "ms": 1},
        {"name": "raises", "failure": "ValueError: no such size"},
        {"name": "dies", "failure": "it ended with status 7"},
        {"name": "second", "ms": 1},
        {"name": "third", "ms": 1},
    ]
    lines = log.read_text().splitlines()
    assert sorted(lines[:3]) == ["ready dies", "ready first", "ready second"]
    assert lines[3:8] == ["start first", "end first", "start second", "end second", "ready third"]


def test_jobs_end_at_the_deadline(tmp_path):
    jobs = [partial(job, "hangs", tmp_path / "log")] * 3
    found = take_turns(jobs, 1, time.monotonic() + 0.5)
    assert [findings["failure"] for findings in found] == [OUT_OF_TIME] * 3
    assert run_test(["sleep", "600"], time.monotonic() + 0.1) == ("unfinished", "")


def script(path, text):
    path.write_text(f"#!{sys.executable}{text}")
    path.chmod(0o755)
    return path


@pytest.mark.parametrize(("tool", "failed"), [("memcheck", 1), ("racecheck", 2)])
def test_each_test_gets_its_own_verdict_from_the_sanitizer(tmp_path, monkeypatch, tool, failed):
    script(tmp_path / "compute-sanitizer", SANITIZER)
    monkeypatch.setenv("PATH", str(tmp_path))
    program, log = script(tmp_path / "tests", TESTS), tmp_path / "log"
    found = run_tests(program, "*", sanitizer(tool), jobs=2, deadline=in_a_minute(), log=log)
    assert (found["passed"], found["failed"]) == (3 - failed, failed)
    assert "failure" in found
    assert "A/B.bad" in log.read_text()
    assert ("Race reported" in log.read_text()) == (tool == "racecheck")


def test_no_tests_are_no_success(tmp_path):
    program, log = script(tmp_path / "tests", ""), tmp_path / "log"
    found = run_tests(program, "*", [], jobs=1, deadline=in_a_minute(), log=log)
    assert found == {"failure": "no test ran"}
