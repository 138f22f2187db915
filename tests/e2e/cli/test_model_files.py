"""Model files that must be refused, and odd but ordinary ones that must work."""

import numpy as np
import pytest

from harness.command import assert_refused, onnxc
from harness.small_models import (
    assert_computes,
    dense,
    move_out,
    parse,
    random,
    save,
    with_external_data,
)

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize 9\n" % (b"0" * 64)
NOT_MODELS = {
    "empty": (b"", "empty"),
    "truncated": (dense().SerializeToString()[:1500], "damaged-model"),
    "text": (b"These are my notes on the model.\n", "not-onnx"),
    "png": (b"\x89PNG\r\n\x1a\n" + bytes(64), "not-onnx"),
    "lfs-pointer": (LFS_POINTER, "Git LFS"),
    "web-page": (b"<!DOCTYPE html>\n<html><body>Sign in</body></html>\n", "HTML"),
}


@pytest.fixture(params=["compile", "run", "bench", "inspect"])
def command(request, tmp_path):
    return ["compile", "-o", tmp_path / "out"] if request.param == "compile" else [request.param]


def save_split(folder, location, padding=0):
    """Saves the dense model without its weights; returns its path and the weights' bytes."""
    model, data = with_external_data(dense(), location, padding)
    return save(model, folder / "model.onnx"), data


def assert_is_dense(path, folder):
    assert_computes(path, dense(), folder, random(3, 37))


def test_missing_file(command, tmp_path):
    assert_refused(*command, tmp_path / "absent.onnx", saying=["absent.onnx", "does not exist"])


def test_folder_in_place_of_a_file(command, tmp_path):
    (tmp_path / "model.onnx").mkdir()
    assert_refused(*command, tmp_path / "model.onnx", saying=["model.onnx", "file-unreadable"])


@pytest.mark.parametrize(("content", "cause"), NOT_MODELS.values(), ids=NOT_MODELS)
def test_not_a_model(command, content, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # The folder's name would give the cause away.
    (tmp_path / "download.onnx").write_bytes(content)
    assert_refused(*command, "download.onnx", saying=["download.onnx", cause])


def test_a_file_named_onnx_never_loads_as_a_program(command, dense_oxc):
    disguised = dense_oxc.rename(dense_oxc.with_name("disguised.onnx"))
    assert_refused(*command, disguised, saying=["disguised.onnx", "not-onnx"])


def test_missing_external_data(command, tmp_path):
    path, _ = save_split(tmp_path, "weights.bin")
    assert_refused(*command, path, saying=["external-data", "weights.bin"])


@pytest.mark.parametrize("output", ["weights.bin", "link"])
def test_a_program_never_replaces_external_data(output, tmp_path):
    path, data = save_split(tmp_path, "weights.bin")
    (tmp_path / "weights.bin").write_bytes(data)
    (tmp_path / "link").symlink_to("weights.bin")
    assert "would overwrite" in onnxc("compile", path, "-o", tmp_path / output, status=2).stderr
    assert (tmp_path / "weights.bin").read_bytes() == data


def test_external_data_cut_short(command, tmp_path):
    path, data = save_split(tmp_path, "weights.bin")
    (tmp_path / "weights.bin").write_bytes(data[:-1])
    assert_refused(*command, path, saying=["external-data", "weights.bin"])


@pytest.mark.parametrize(
    "location",
    ["../outside.bin", "sub/../../outside.bin", "{}/outside.bin", "link", "up/outside.bin"],
)
def test_external_data_outside_the_folder(location, tmp_path):
    folder, location = tmp_path / "model", location.format(tmp_path)
    path, data = save_split(folder, location)
    (tmp_path / "outside.bin").write_bytes(data)
    (folder / "sub").mkdir()
    (folder / "link").symlink_to("../outside.bin")
    (folder / "up").symlink_to("..")
    assert_refused("run", path, "--input=1x37xf32", saying=["external-data", location])


def test_text_from_a_model_cannot_drive_the_terminal(tmp_path):
    model = dense()
    model.graph.node[0].name = model.graph.node[0].op_type = "Evil\x1b[2J"
    message = onnxc("inspect", save(model, tmp_path / "model.onnx"), status=1).stderr
    assert "Evil" in message
    assert "\x1b" not in message


def test_a_failed_compile_leaves_the_old_output(dense_oxc, tmp_path):
    bad = parse("bad (float[3] a, float[4] b) => (float[3] c) { [clash] c = Add(a, b) }")
    path = save(bad, tmp_path / "bad.onnx")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert_refused("compile", path, "-o", dense_oxc, saying=["shape-mismatch", "clash"])
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_an_output_that_cannot_be_written(dense_onnx, tmp_path):
    output = tmp_path / "absent" / "model.oxc"
    assert_refused("compile", dense_onnx, "-o", output, saying=["write-failed", "model.oxc"])


def test_model_and_data_are_links_into_one_folder(tmp_path):
    """As in the Hugging Face cache."""
    path, data = save_split(tmp_path / "blobs", "model.onnx_data")
    path.rename(tmp_path / "blobs/5e1f")
    (tmp_path / "blobs/a07c").write_bytes(data)
    snapshot = tmp_path / "snapshots/main"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../blobs/5e1f")
    (snapshot / "model.onnx_data").symlink_to("../../blobs/a07c")
    assert_is_dense(snapshot / "model.onnx", tmp_path)


@pytest.mark.parametrize("flags", [[], ["-O0"]], ids=["compiled", "O0"])
@pytest.mark.parametrize("padding", [1, 2, 4099])
def test_unaligned_external_data(padding, flags, tmp_path):
    path, data = save_split(tmp_path, "weights.bin", padding)
    (tmp_path / "weights.bin").write_bytes(data)
    assert_computes(path, dense(), tmp_path, random(3, 37), flags=flags)


def test_more_data_files_than_descriptors(tmp_path):
    weights = {f"w{index}": np.full(2, index, np.float32) for index in range(3000)}
    graph = f"""many (float[6000] x) => (float[6000] y) {{
        all = Concat <axis = 0> ({", ".join(weights)})
        y = Add(x, all)
    }}"""
    split = parse(graph, **weights)
    for tensor in split.graph.initializer:
        (tmp_path / tensor.name).write_bytes(move_out(tensor, tensor.name))
    path = save(split, tmp_path / "model.onnx")
    few_descriptors = ["prlimit", "--nofile=256"]
    assert_computes(path, parse(graph, **weights), tmp_path, random(6000), under=few_descriptors)


def test_spaces_and_unicode_in_paths(tmp_path):
    folder = tmp_path / "mes modèles 模型"
    path, data = save_split(folder, "poids é/重み 1.bin")
    (folder / "poids é").mkdir()
    (folder / "poids é/重み 1.bin").write_bytes(data)
    onnxc("compile", path, "-o", folder / "résultat final.oxc")
    assert_is_dense(path, folder)
    assert_is_dense(folder / "résultat final.oxc", folder)


def test_a_bare_file_name_finds_its_data(tmp_path, monkeypatch):
    path, data = save_split(tmp_path, "weights.bin")
    (tmp_path / "weights.bin").write_bytes(data)
    monkeypatch.chdir(tmp_path)
    assert_is_dense(path.name, tmp_path)
