"""The forms in which models, their data and their tolerances come."""

import io
import json
import pickle
import shutil
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from harness.command import ROOT, assert_refused
from harness.small_models import by_onnx_runtime, dense, identity, random, save, with_external_data
from suites import (
    PAIR,
    A,
    B,
    add_model,
    add_passing,
    add_wrong,
    flags_for,
    rows_of,
    run_suite,
    stages_of,
)

PYTORCH = ROOT / "tests/data/pytorch"


def test_what_is_found_and_how_it_is_named(root):
    add_passing(root / "deep/er")
    (add_passing(root / "zoo style") / "model.onnx").rename(root / "zoo style/pair-v1.onnx")
    (root / "zoo style/._pair-v1.onnx").write_text("what macOS adds")
    save(PAIR, root / "deep/first.onnx")
    save(PAIR, root / "deep/second.ONNX")
    (add_passing(root / "lost") / "model.onnx").unlink()
    (root / "deep/circle").symlink_to(root)
    (root / "linked").symlink_to(root / "deep/er")
    assert stages_of(run_suite(root, "--reference=evaluator", status=1)) == {
        "deep/er": None,
        "deep/first.onnx": None,
        "deep/second.ONNX": None,
        "linked": None,
        "lost": "setup",
        "zoo style": None,
    }
    assert stages_of(run_suite(root / "zoo style")) == {"zoo style": None}


def test_no_model_and_no_stored_output_is_passed_over(root):
    (add_passing(root / "hub") / "model_int8.onnx").write_text("broken")
    (add_wrong(root / "two") / "model.onnx").rename(root / "two/first.onnx")
    save(PAIR, root / "two/second.onnx")
    save(PAIR, add_wrong(root / "stray") / "test_data_set_0/left behind.onnx")
    (add_passing(root / "half") / "test_data_set_0/output_1.pb").unlink()
    (root / "manifest.json").write_text('{"of": "another tool"}')
    report = run_suite(root, "--reference=evaluator", status=1)
    assert rows_of(report)["half"]["gold"] == "evaluator"
    failing = dict.fromkeys(["stray", "two/first.onnx", "two/second.onnx"], "comparison")
    assert (
        stages_of(report) == {"half": None, "hub": None, "hub/model_int8.onnx": "import"} | failing
    )


def test_a_resumed_run_finds_the_file_that_was_missing(root):
    model, data = with_external_data(dense(), "weights.bin")
    save(model, root / "bare.onnx")
    run_suite(root, "--stages=import", status=1)
    (root / "weights.bin").write_bytes(data)
    run_suite(root, "--stages=import", "--resume")


def test_npy_and_raw_files(root):
    x = random(3, 37)
    [y] = by_onnx_runtime(dense(), features=x)
    for name, scores in (("right", y), ("wrong", y + 1)):
        folder = add_model(root / f"npy {name}", dense()) / "test_data_set_0"
        folder.mkdir()
        np.save(folder / "input_0.npy", x)
        np.save(folder / "output_0.npy", scores)
        folder = add_model(root / f"shark {name}", dense())
        x.tofile(folder / "input.0.bin")
        scores.tofile(folder / "golden_output.0.bin")
        (y - 1).tofile(folder / "output.0.bin")
    add_model(root / "short", dense()).joinpath("input_0.bin").write_bytes(bytes(5))
    report = run_suite(root, status=1)
    assert list(stages_of(report).values()) == [None, "comparison", None, "comparison", "gold"]
    assert "input_0.bin': it has 5 bytes" in rows_of(report)["short"]["message"]


def test_npz_files(root):
    np.savez(add_model(root / "named", PAIR) / "inputs.npz", right=B, left=A)
    np.savez_compressed(root / "named/outputs.npz", difference=A - B, sum=A + B)
    np.savez(add_model(root / "in order", PAIR) / "input_0.npz", A, B)
    np.savez(root / "in order/output_0.npz", A + B, A - B)
    np.savez(add_model(root / "wrong", PAIR) / "inputs.npz", A, B)
    np.savez(root / "wrong/outputs.npz", A + B, B - A)
    report = run_suite(root, status=1)
    assert stages_of(report) == {"in order": None, "named": None, "wrong": "comparison"}
    assert {row["gold"] for row in report["models"]} == {"stored"}


def test_outputs_go_by_their_names(root):
    folder = add_passing(root / "swapped") / "test_data_set_0"
    (folder / "output_0.pb").rename(folder / "other")
    (folder / "output_1.pb").rename(folder / "output_0.pb")
    (folder / "other").rename(folder / "output_1.pb")
    run_suite(root)


def with_pytorch_input(folder, model, path, outputs):
    shutil.copy(path, add_model(folder, model, None, outputs) / "test_data_set_0/input_0.pt")


def test_pytorch_files(root):
    """tests/data/pytorch/README.md says what the files hold."""
    left, right = np.float32([[0, 1], [2, 3]]), np.float32([[1, 5], [3, 7]])
    for name in ("list", "named"):
        with_pytorch_input(root / name, PAIR, PYTORCH / f"{name}.pt", [left + right, left - right])
    with_pytorch_input(
        root / "uint16", identity("uint16"), PYTORCH / "uint16.pt", [np.uint16([1, 65535])]
    )
    folder = add_model(root / "shark", identity("uint16"))
    for name in ("m.input.pt", "m.goldoutput.pt"):
        shutil.copy(PYTORCH / "uint16.pt", folder / name)
    assert {row["gold"] for row in run_suite(root)["models"]} == {"stored"}


def test_a_pickle_is_never_run_nor_trusted(root, tmp_path):
    class MakesAFile:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    with zipfile.ZipFile(PYTORCH / "list.pt") as real:
        files = {name: real.read(name) for name in real.namelist()}
    circle = []
    circle.append(circle)
    changes = {
        "runs no code": {"list/data.pkl": pickle.dumps(MakesAFile(), 2)},
        "nest without end": {"list/data.pkl": pickle.dumps(circle, 2)},
        "malformed": {"list/data.pkl": files["list/data.pkl"][:-20]},
        "beyond its storage": {"list/data/1": bytes(8)},
    }
    for saying, change in changes.items():
        with zipfile.ZipFile(tmp_path / "changed.pt", "w") as changed:
            for name, contents in (files | change).items():
                changed.writestr(name, contents)
        with_pytorch_input(root / saying, PAIR, tmp_path / "changed.pt", [A, B])
    for row in run_suite(root, status=1)["models"]:
        assert row["stage"] == "gold"
        assert row["name"] in row["cause"]
    assert not (tmp_path / "ran").exists()


def test_archives(root, tmp_path):
    add_passing(tmp_path / "right/pair é")
    add_wrong(tmp_path / "wrong")
    for name in ("right", "wrong"):
        for form in ("gztar", "zip"):
            shutil.make_archive(root / name, form, tmp_path / name)
    (root / "truncated.tar.gz").write_bytes((root / "right.tar.gz").read_bytes()[:-200])
    (root / "empty.zip").write_bytes(b"")
    assert stages_of(run_suite(root, status=1)) == {
        "empty.zip": "setup",
        "right.tar.gz": None,
        "right.zip": None,
        "truncated.tar.gz": "setup",
        "wrong.tar.gz": "comparison",
        "wrong.zip": "comparison",
    }


def write_tar(path, *members):
    with tarfile.open(path, "w:gz") as archive:
        for name, contents in members:
            info = tarfile.TarInfo(str(name))
            info.mode = 0o777
            if isinstance(contents, bytes):
                info.size = len(contents)
                archive.addfile(info, io.BytesIO(contents))
            else:
                info.type, info.linkname = tarfile.SYMTYPE, str(contents)
                archive.addfile(info)


def test_an_archive_stays_in_its_place(root, tmp_path):
    model, outside = PAIR.SerializeToString(), tmp_path / "outside"
    outside.mkdir()
    write_tar(root / "climbs.tar.gz", ("../../../../outside/model.onnx", model))
    write_tar(root / "absolute.tar.gz", (outside / "model.onnx", model))
    write_tar(root / "links.tar.gz", ("door", outside), ("door/model.onnx", model))
    write_tar(root / "swells.tar.gz", ("model.onnx", model), ("zeros", bytes(100 << 20)))
    rows = rows_of(run_suite(root, "--cleanup=0", "--reference=evaluator", status=1))
    assert "would lie outside" in rows["climbs.tar.gz"]["cause"]
    assert rows["absolute.tar.gz"]["cause"] == rows["climbs.tar.gz"]["cause"]
    assert "take over 64 MB" in rows["swells.tar.gz"]["message"]
    assert list(outside.iterdir()) == []
    unpacked = [path for path in (tmp_path / "run").rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in unpacked) < 1 << 20
    assert not any(path.stat().st_mode & 0o111 for path in unpacked)


def test_native_code_in_an_archive_never_runs(root, tmp_path):
    program = (ROOT / "tests/data/format-1").glob("*.oxc")
    write_tar(root / "disguised.tar.gz", ("model.onnx", next(program).read_bytes()))
    planted = f"open({str(tmp_path / 'ran')!r}, 'w')".encode()
    write_tar(
        root / "modules.tar.gz", ("model.onnx", PAIR.SerializeToString()), ("numpy.py", planted)
    )
    assert stages_of(run_suite(root, status=1)) == {
        "disguised.tar.gz": "import",
        "modules.tar.gz": None,
    }
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def hub(tmp_path):
    """A stand-in on loopback. Gives its folder, and a command prefix that points onnxc to it."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "hub")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        endpoint = f"HF_ENDPOINT=http://127.0.0.1:{server.server_port}"
        yield (
            tmp_path / "hub",
            ["env", endpoint, f"CACHE_DIR={tmp_path / 'kept'}", "HF_TOKEN=", "no_proxy=*"],
        )
        server.shutdown()


def test_a_manifest(root, hub, tmp_path):
    folder, under = hub
    model, data = with_external_data(dense(), "weights.bin")
    save(model, folder / "a/b/resolve/main/onnx/a model.onnx").with_name("weights.bin").write_bytes(
        data
    )
    shutil.make_archive(folder / "a/c/resolve/v2/wrong", "zip", add_wrong(tmp_path / "wrong"))
    models = [
        {
            "name": "dense",
            "repo": "a/b",
            "file": "onnx/a model.onnx",
            "extra_files": ["onnx/weights.bin"],
        },
        {"repo": "a/c", "revision": "v2", "file": "wrong.zip"},
        {"name": "absent", "repo": "a/b", "file": "absent.onnx"},
    ]
    (root / "manifest.json").write_text(json.dumps({"models": models}), encoding="utf-8-sig")
    expected = {"a/c/wrong.zip": "comparison", "absent": "setup", "dense": None}
    report = run_suite(root, status=1, under=under)
    assert stages_of(report) == expected
    assert "404" in rows_of(report)["absent"]["message"]
    assert not (tmp_path / "kept/a/b/main/absent.onnx").exists()
    shutil.rmtree(folder)
    assert stages_of(run_suite(root, status=1, under=under)) == expected


@pytest.mark.parametrize(
    ("listed", "saying"),
    [
        ({"repo": "a/b", "file": "../x.onnx"}, "no path inside"),
        ({"repo": "a/b"}, "'file' not found"),
        ({"repo": "a/b", "files": []}, "'files' is unknown"),
    ],
)
def test_a_wrong_manifest(root, listed, saying):
    (root / "manifest.json").write_text(json.dumps({"models": [listed]}))
    assert_refused("suite", root, *flags_for(root), "--list-jobs", saying=["manifest.json", saying])


GOLD = np.float32([[[100, 1], [2, 3], [4, 5], [6, 7]]])
MOSTLY = {"rule": "mostly", "relative_to_max": 0.001, "share": 0.7}
RULES = [
    ({"rule": "close", "relative_to_max": 0.01}, GOLD + 0.9, GOLD + 1.1),
    ({"rule": "rms", "relative": 0.01}, GOLD * 1.009, GOLD * 1.011),
    (MOSTLY, GOLD[:, [3, 0, 1]], GOLD[:, [0, 0, 0, 1]]),
    ({"rule": "finite"}, GOLD * 9, GOLD * np.nan),
    ({"atol": 0.5, "rtol": 0}, GOLD + 0.4, GOLD + 0.6),
]


def test_tolerance_rules(root):
    for index, (rule, near, far) in enumerate(RULES):
        for name, result in ((f"{index} near", near), (f"{index} far", far)):
            folder = add_model(root / name, identity("float", "[a, b, c]"), [result], [GOLD])
            rules = {"outputs": {"*": {"rule": "ignore"}, "y": rule}}
            (folder / "tolerance.json").write_text(json.dumps(rules))
    for name, stage in stages_of(run_suite(root, status=1)).items():
        assert stage == (None if name.endswith("near") else "comparison"), name


def test_other_places_for_a_tolerance(root):
    add_wrong(root / "flag", 0.1)
    (add_wrong(root / "onnx") / "data.json").write_text('{"atol": 2, "model_name": "x"}')
    (add_wrong(root / "runner") / "config.txt").write_text("per_sample_tolerance: 2\r\n")
    (add_wrong(root / "strict", 0.1) / "tolerance.json").write_text('{"atol": 0.01}')
    (add_passing(root / "typo") / "tolerance.json").write_text(
        '{"outputs": {"*": {"rule": "clos"}}}'
    )
    report = run_suite(root, "--tolerance", "0.2", "0", status=1)
    assert list(stages_of(report).values()) == [None, None, None, "comparison", "setup"]
    assert "tolerance.json': there is no rule 'clos'" in rows_of(report)["typo"]["message"]
