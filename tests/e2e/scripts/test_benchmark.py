"""What `make bench` runs, on a zoo that holds one tiny stand-in."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

from bench.reports.chart import chart
from bench.reports.tables import markdown, mean_rows, roofline_rows, scaling_rows, speed_rows
from bench.timing.cases import Case
from bench.timing.engines import EngineFailed, Final, Peer, cost_of
from bench.timing.measure import summarise
from bench.timing.peer import repeat
from bench.timing.runners import Variant
from bench.timing.variants import Trials, named_sizes
from harness.command import ONNXC, ROOT
from harness.values import write_values
from models.zoo.build import MODELS
from models.zoo.compare import tensor_mismatch

NAME = "mobilenet-v2"
X = np.float32([1, 4, 9])


def model_of(body):
    header = '<ir_version: 9, opset_import: ["" : 17]>'
    return onnx.parser.parse_model(f"{header} g (float[n] x) => (float[n] y) {{ {body} }}")


def write_case(folder, inputs, golds, body="y = Sqrt(x)"):
    model = model_of(body)
    data_sets = [folder / f"test_data_set_{index}" for index in range(len(inputs))]
    for data_set, x, gold in zip(data_sets, inputs, golds, strict=True):
        write_values(data_set, "input", model.graph.input, [x])
        write_values(data_set, "output", model.graph.output, [gold])
    onnx.save(model, folder / "model.onnx")
    rules = {"outputs": {"*": {"rule": "close", "relative_to_max": 1e-6}}}
    (folder / "tolerance.json").write_text(json.dumps(rules))
    return Case(folder / "model.onnx", data_sets)


@pytest.fixture
def zoo(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "onnxc/zoo"


def bench(*arguments, checkout=ROOT):
    command = [sys.executable, "-m", "bench", *arguments, f"--onnxc={ONNXC}"]
    environment = os.environ | {"PYTHONPATH": f"{checkout}:{ONNXC.parents[1] / 'python'}"}
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=120)


def benchmark(*arguments):
    quickly = ["--seconds=0.01", "--rounds=1", "--peers=onnxruntime", "--results=results.json"]
    return bench(*arguments, *quickly)


def test_breadth_checks_times_and_resumes(tmp_path):
    write_case(tmp_path / "hf-t5", [X], [np.sqrt(X)])
    write_case(tmp_path / "hf-opt", [X], [np.sqrt(X) * np.float32(1 + 1e-5)])
    flags = [f"--keep={tmp_path}", f"--results={tmp_path / 'results.json'}", "--seconds=0"]
    first, again = (bench("breadth", "hf-t5", "hf-opt", "--resume", *flags) for _ in range(2))
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["hf-t5"]["failure"] is None
    assert results["hf-t5"]["onnxc_ms"] > 0
    assert results["hf-opt"]["failure"]
    assert (first.returncode, again.returncode) == (1, 1)
    assert ("hf-t5" in first.stderr, "hf-t5" in again.stderr) == (True, False)
    assert again.stdout == first.stdout


def test_results_are_stored_printed_and_resumed(zoo, tmp_path):
    write_case(zoo / NAME, [X], [np.sqrt(X)])
    first = benchmark("zoo", NAME)
    assert first.returncode == 0, first.stderr
    stored = json.loads((tmp_path / "results.json").read_text())
    assert first.stdout == markdown(stored) + "\n"
    assert list(stored[NAME]["trials"]["onnxruntime"]) == ["as exported", "static"]
    assert list(stored[NAME]["threads"]) == ["1", "2"]
    engines = stored[NAME]["threads"]["2"]["engines"]
    assert {name: engine["wrong"] for name, engine in engines.items()} == {
        "onnxc": None,
        "onnxruntime": None,
    }

    write_case(zoo / "vit-base", [X], [X])
    second = benchmark("zoo", NAME, "vit-base", "--resume")
    assert second.returncode == 1
    assert "vit-base was not timed: `wrong outputs on test_data_set_0" in second.stdout
    updated = json.loads((tmp_path / "results.json").read_text())
    assert updated[NAME] == stored[NAME]
    assert list(updated["vit-base"]) == ["failure"]


def test_the_whole_zoo_refreshes_the_manual_and_keeps_other_results(zoo, tmp_path):
    checkout = tmp_path / "checkout"
    for folder in ("bench", "models", "docs"):
        shutil.copytree(ROOT / folder, checkout / folder, ignore=shutil.ignore_patterns("results"))
    shutil.copy(ROOT / "README.md", checkout)
    manual = [checkout / name for name in ("README.md", "docs/performance.md", "docs/speed.svg")]
    before = [page.read_text() for page in manual]
    write_case(zoo / NAME, [X], [np.sqrt(X)])

    def run(*arguments):
        quickly = ["--threads=1", "--seconds=0.01", "--rounds=1"]
        result = bench("zoo", *quickly, *arguments, checkout=checkout)
        assert result.returncode == 0, result.stderr

    run(NAME, "--peers")
    alone = {path: path.read_text() for path in checkout.glob("bench/results/*/*")}
    assert sorted(path.name for path in alone) == ["zoo-threads-1.json", "zoo-threads-1.md"]
    run(NAME, "--peers=onnxruntime")
    assert [page.read_text() for page in manual] == before

    [data] = checkout.glob("bench/results/*/zoo-onnxruntime-threads-1.json")
    result = json.loads(data.read_text())[NAME]
    engines = result["threads"]["1"]["engines"]
    engines["onnxc"]["min_ms"], engines["onnxruntime"]["min_ms"] = 4, 7
    data.write_text(json.dumps(dict.fromkeys(MODELS, result)))
    run("--resume", "--peers=onnxruntime")
    readme, performance, svg = (" ".join(page.read_text().split()) for page in manual)
    assert "1.75 times ONNX Runtime's speed" in readme
    assert "| 3d-unet | 4.00 | 7.00 |" in performance
    assert f"(../bench/results/{data.parent.name}/{data.stem}.md)" in performance
    assert svg.count(">1.75<") == len(MODELS)
    assert result["machine"] in data.with_suffix(".md").read_text()
    assert {path: path.read_text() for path in alone} == alone


@pytest.mark.parametrize(
    ("arguments", "saying"),
    [
        (["zoo", "nothing"], "resnet50-v1.5"),
        (["unseen"], "timm:ARCHITECTURE"),
        (["unseen", "timm:../x"], "timm:ARCHITECTURE"),
        (["zoo", "--threads=0"], "positive"),
        (["zoo", NAME], "holds no results"),
    ],
)
def test_refused(zoo, tmp_path, arguments, saying):
    (tmp_path / "results.json").write_text('{"something": "else"}')
    result = benchmark(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert saying in result.stderr


def start_peer(case, model=None):
    return closing(Peer("onnxruntime", Variant(str(model or case.model)), case, threads=1))


def test_a_peer_is_checked_on_every_data_set(tmp_path):
    with start_peer(write_case(tmp_path, [X, X[:2]], [np.sqrt(X), X[:2]])) as peer:
        assert peer.turn(0)["runs"] == 1
        assert peer.wrong.startswith("test_data_set_1: output 'y'")


def test_a_peer_that_cannot_load_says_why(tmp_path):
    case = write_case(tmp_path, [X], [X], "y = Unheard(x)")
    with start_peer(case) as peer, pytest.raises(EngineFailed, match="Unheard"):
        peer.turn(0)


def test_a_wrong_variant_does_not_win_a_final(tmp_path):
    case = write_case(tmp_path, [X], [np.sqrt(X)])
    onnx.save(model_of("y = Identity(x)"), tmp_path / "wrong.onnx")
    with start_peer(case, tmp_path / "wrong.onnx") as wrong, start_peer(case) as right:
        final = Final({"wrong": wrong, "right": right})
        final.turn(0)
    assert (final.winner, final.wrong) == ("right", None)


@pytest.mark.unsanitized(reason="ASan holds on to freed memory")
def test_the_memory_of_a_peers_activations(tmp_path):
    x = np.ones(1 << 23, np.float32)
    with start_peer(write_case(tmp_path, [x], [x])) as peer:
        assert 31 < peer.turn(0)["activation_mb"] < 48  # The output takes 32.


def test_a_commands_peak_memory_is_not_that_of_its_caller():
    assert 100 < cost_of(sys.executable, "-Sc", "b'x' * (100 << 20)").peak_mb < 130
    ballast = b"x" * (100 << 20)
    assert cost_of(sys.executable, "-Sc", "").peak_mb < len(ballast) / 2**21


def test_only_shapes_that_never_change_are_made_static(tmp_path):
    assert named_sizes(write_case(tmp_path, [X, X], [X, X])) == {"n": 3}
    assert named_sizes(write_case(tmp_path, [X, X[:2]], [X, X])) == {}


@pytest.mark.parametrize(
    ("outcomes", "finalists"),
    [
        ({"a": 10.5, "b": 10, "c": 10.7}, ["b", "a"]),
        ({"a": "wrong", "b": 20, "c": 10}, ["c"]),
        ({"a": 5001, "b": 5000, "c": 5002}, ["b"]),
        ({"a": "wrong", "b": "wrong", "c": "wrong"}, ["a"]),
    ],
)
def test_finalists(outcomes, finalists):
    trials = Trials({label: Variant(label) for label in "abc"}, outcomes)
    assert list(trials.finalists(most=2)) == finalists


@pytest.mark.parametrize(("seconds_a_run", "runs"), [(0.25, 8), (1.5, 2), (60, 1)])
def test_slow_models_are_run_less_often(seconds_a_run, runs):
    spent = []
    times = repeat(lambda: spent.append(seconds_a_run), 2, clock=lambda: sum(spent))
    assert times == [1000 * seconds_a_run] * runs


@pytest.mark.parametrize(("callers", "times"), [(1, (2, 5)), (2, (10, 20))])
def test_the_summary_of_turns(callers, times):
    rest = {"first_run_ms": 99, "runs": 1, "peak_rss_mb": 1, "activation_mb": 1}
    turns = [
        {"min_ms": ms, "median_ms": ms + 1, "runs_per_second": rate} | rest
        for ms, rate in ((4, 50), (2, 100), (9, 25))
    ]
    summary = summarise(turns, callers)
    assert (summary["min_ms"], summary["median_ms"]) == times


@pytest.mark.parametrize(
    ("actual", "gold", "rule", "matches"),
    [
        (X, -X, {"rule": "finite"}, True),
        (X * np.inf, X, {"rule": "finite"}, False),
        (X[:2], X, {"rule": "finite"}, False),
        (X + 0.8, X, {"rule": "close", "relative_to_max": 0.1}, True),
        (X + 1, X, {"rule": "close", "relative_to_max": 0.1}, False),
        (X.astype(np.float64), X, {"rule": "close", "relative_to_max": 0.1}, False),
        (X * np.nan, X * np.nan, {"rule": "close", "relative_to_max": 0.1}, False),
        (X * 1.09, X, {"rule": "rms", "relative": 0.1}, True),
        (X * 1.11, X, {"rule": "rms", "relative": 0.1}, False),
        (X[None, :0:-1], X[None], {"rule": "mostly", "relative_to_max": 0, "share": 0.6}, True),
        (X[None, :0:-1], X[None], {"rule": "mostly", "relative_to_max": 0, "share": 0.7}, False),
    ],
)
def test_the_rules_of_the_zoo(actual, gold, rule, matches):
    assert (tensor_mismatch(actual, gold, rule) is None) == matches


def run_of(peak=100, wrong=(), **times):
    return {
        "peak": {"fma_peak_gflops": peak},
        "engines": {
            name: {"min_ms": ms, "median_ms": ms + 1, "wrong": "bad" if name in wrong else None}
            for name, ms in times.items()
        },
    }


RUNS = {
    "<a>": run_of(onnxc=1, onnxruntime=2, openvino=1.5),
    "b": run_of(onnxc=1, onnxruntime=8, openvino=0.5, wrong=["openvino"]),
}
RESULTS = {name: {"quantised": False, "threads": {"1": run}} for name, run in RUNS.items()}


def test_a_wrong_peer_is_marked_and_does_not_count():
    _, row = speed_rows(RUNS)
    assert row["OpenVINO ms"] == "wrong: 0.500 (1.50)"
    assert (row["Times OpenVINO"], row["Times the fastest"]) == ("", "8.00 (4.50)")
    means = [(r["Against"], r["Models"], r["Mean of minima"]) for r in mean_rows(RESULTS)]
    assert means == [
        ("ORT", "2 float", "4.00"),
        ("OpenVINO", "1 float", "1.50"),
        ("the fastest", "2 float", "3.46"),
    ]


def test_shares_of_the_peak():
    threads = {"1": run_of(peak=100, onnxc=30), "2": run_of(peak=200, onnxc=20)}
    results = {"a": {"work": {"flops": 2.7e9}, "threads": threads}}
    assert next(scaling_rows(results))["Share"] == "0.75"
    assert next(roofline_rows(results))["1 thread"] == "90.0 of 100.0: 90%"


def test_the_chart_shows_each_ratio():
    words = {text.strip() for text in ElementTree.fromstring(chart(RESULTS)).itertext()}
    assert {"<a>", "2.00", "1.50", "8.00", "OpenVINO is wrong"} <= words
