"""The losses and the tables of `make bench-precision`, and its peers' processes."""

import math
from contextlib import closing

import numpy as np
import onnx
import pytest

from bench.precision.loss import agreement
from bench.precision.subject import kept
from bench.reports.machine import cpu_features, has_vnni
from bench.reports.precision import TUNED, comparison_rows, contests, markdown, mean_rows
from bench.reports.precision_manual import lead
from bench.timing.cases import Case
from bench.timing.engines import Peer
from bench.timing.runners import Variant
from models.tensor_files import write_tensors


def test_scores_lose_by_divergence_and_show_their_top1():
    references = [np.log([[0.75, 0.25]]), np.log([[0.75, 0.25]])]
    outputs = [np.log([[0.25, 0.75]]), references[1] + 1000]
    # The first diverges by log(3) / 2, and the second not at all.
    assert agreement("scores", references, outputs) == pytest.approx(
        {"loss": 3**0.25 - 1, "top1": 0.5}
    )


def test_the_divergence_is_from_float32():
    found = agreement("scores", [np.log([[0.5, 0.5]])], [np.log([[0.9, 0.1]])])
    assert found["loss"] == pytest.approx(0.5 / 0.3 - 1)


def test_embeddings_lose_by_cosine_and_each_sample_weighs_the_same():
    references = [np.float32([[[1, 0], [1, 0]]]), np.float32([[[3, 4]]])]
    outputs = [np.float32([[[0, 1], [1, 0]]]), np.float32([[[6, 8]]])]
    assert agreement("embeddings", references, outputs) == pytest.approx(
        {"loss": 0.25, "pooled_cosine": (math.sqrt(0.5) + 1) / 2}
    )


@pytest.mark.parametrize("output", [np.float32([[1, np.nan]]), np.float32([1, 2])])
def test_a_broken_output_has_no_loss(output):
    with pytest.raises(ValueError, match="wrong shape, or is not finite"):
        agreement("scores", [np.float32([[1, 2]])], [output])


def engine(ms, loss=None, peer=None):
    fields = {"min_ms": ms, "median_ms": ms, "loss": loss, "peer": peer}
    return {"wrong": None} | {name: value for name, value in fields.items() if value is not None}


def result(model, tuned):
    engines = {
        "ORT f32": engine(12, peer="onnxruntime"),
        "ORT static": engine(2, 0.05, "onnxruntime"),
        "ORT dynamic": engine(5, 0.009, "onnxruntime"),
        "NNCF static": engine(6, 0.04, "openvino"),
        "NNCF controlled": engine(8, 0.02, "openvino"),
        "ORT exact": engine(9, 0.004, "onnxruntime"),
        "NNCF weights": engine(13, 0.0001, "openvino"),
        "OpenVINO bf16": {"wrong": "it <b>crashed</b>"},
        "onnxc int8": engine(1, 0.03),
        TUNED: tuned,
    }
    about = {"machine": "a CPU", "versions": {"onnxc": "onnxc 1"}, "turns": "1 round"}
    return about | {"model": model, "target": "host", "threads": {"1": {"engines": engines}}}


RESULTS = {"a": result("a", engine(3, 0.005)), "b": result("b", engine(12, 0.001))}


def test_onnxc_is_compared_with_the_fastest_peer_at_each_loss():
    rows = [list(row.values()) for row in comparison_rows(contests(RESULTS, "host"), TUNED)]
    assert rows == [
        ["a", "4.00x, 0.50%", "3.00 (ORT exact)", "1.67 (ORT dynamic)", "0.67 (ORT static)"],
        # The only peer that is as accurate is slower than float32.
        ["b", "1.00x, 0.10%", "none", "0.42 (ORT dynamic)", "0.17 (ORT static)"],
    ]


def test_means_are_geometric_and_say_what_they_leave_out():
    assert [list(row.values()) for row in mean_rows(contests(RESULTS, "host"))] == [
        ["onnxc int8", "0 of 2", "12.00", "5.00", "5.00", "2.00"],
        [TUNED, "2 of 2", "2.00", "3.00 (1 of 2)", "0.83", "0.33"],
    ]


def test_the_lead_table_has_each_peers_best_and_counts_missed_budgets():
    text = " ".join(lead(RESULTS | {"b": result("b", engine(12, 0.011))}).split())
    assert "2.00 times ONNX Runtime's float32 speed (1 of 2 models within the budget)" in text
    assert "| a | 12.0 | 4.00x, 0.50% | 2.40x, 0.90% | 1.50x, 2.00% |" in text


def test_failures_are_listed_as_code():
    text = markdown(RESULTS | {"c": {"failure": "no model"}})
    assert "- a, OpenVINO bf16: `it <b>crashed</b>`" in text
    assert "- c: `no model`" in text


def test_what_is_kept_is_found_again_only_for_a_new_key(tmp_path):
    calls = iter(range(3))
    found = [kept(tmp_path / "x.json", [key], lambda: {"call": next(calls)}) for key in "aab"]
    assert [each["call"] for each in found] == [0, 0, 1]


@pytest.mark.skipif(
    not (has_vnni() and "cpuid_fault" in cpu_features()), reason="needs VNNI and CPUID faulting"
)
@pytest.mark.parametrize(
    ("settings", "pair"),
    [
        ({"narrow_weights": True}, 2 * 255 * 127),
        ({"narrow_weights": True, "avx2_only": True}, 2**15 - 1),  # vpmaddubsw saturates.
        ({"avx2_only": True}, 2 * 255 * 127),
    ],
)
def test_a_peer_can_be_held_to_avx2(tmp_path, settings, pair):
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["" : 17]> g (uint8[4,64] a) => (int32[4,16] y)'
        f"<int8[64,16] b = {{{','.join(['127'] * 1024)}}}> {{ y = MatMulInteger(a, b) }}"
    )
    onnx.save(model, tmp_path / "model.onnx")
    feed = {"a": np.full((4, 64), 255, np.uint8)}
    write_tensors(tmp_path, "input", feed)
    np.savez(tmp_path / "full.npz", **feed)
    np.savez(tmp_path / "zero.npz", a=0 * feed["a"])
    case = Case(tmp_path / "model.onnx", [tmp_path])
    with closing(Peer("onnxruntime", Variant(str(case.model), **settings), case, 1)) as peer:
        outputs = peer.first_outputs([tmp_path / "full.npz", tmp_path / "zero.npz"])
    assert [np.unique(output).tolist() for output in outputs] == [[32 * pair], [0]]
