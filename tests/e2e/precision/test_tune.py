"""`onnxc tune` and `onnxc.tune`.

Most tests tune for a target that this machine does not run, so that no timing decides anything.
"""

import json
import os
import re
import signal

import numpy as np
import onnx
import pytest
from precision_models import result_of, write_map

import onnxc
from harness import command
from harness.small_models import by_onnx_runtime, parse, random, save

UNTIMED = {"target": "cuda", "progress": False}


def weights(rows, columns, seed):
    return random(rows, columns, seed=seed) / np.float32(np.sqrt(rows))


def network(last="y = Identity(z)", outputs="float[n, 64] y", **more):
    graph = f"""network (float[n, 64] x) => ({outputs}) {{
        [first] a = MatMul(x, w1)
        b = Relu(a)
        [second] z = MatMul(b, w2)
        {last}
    }}"""
    return parse(graph, w1=weights(64, 128, 1), w2=weights(128, 64, 2), **more)


def fragile():
    """The difference of two nearly equal layers magnifies their errors."""
    last = """t = Tanh(z)
        [plus] p = MatMul(t, w3)
        [minus] m = MatMul(t, w4)
        d = Sub(p, m)
        e = Mul(d, gain)
        y = Add(z, e)"""
    w3 = weights(64, 64, 3)
    return network(last, w3=w3, w4=w3 + weights(64, 64, 4) / 50, gain=np.float32(50))


def rows(count=40, seed=10):
    return random(count, 20, 64, seed=seed)


def losses_on_unseen(model, tuning, folder, x):
    """The outputs of ONNX Runtime in float32, and of the saved map."""
    tuning.save(folder / "map.json")
    return by_onnx_runtime(model, x=x)[0], result_of(model, {"x": x}, precision=folder / "map.json")


def relative_error(reference, tuned):
    return np.linalg.norm(tuned - reference) / np.linalg.norm(reference)


def log_softmax(x):
    return x - np.log(np.exp(x.astype(np.float64)).sum(-1, keepdims=True))


def divergence(reference, tuned):
    p, q = log_softmax(reference), log_softmax(tuned)
    return np.expm1((np.exp(p) * (p - q)).sum(-1).mean())


def cosine(reference, tuned):
    norms = np.linalg.norm(reference, axis=-1) * np.linalg.norm(tuned, axis=-1)
    return 1 - np.mean((reference.astype(np.float64) * tuned).sum(-1) / norms)


def top1(reference, tuned):
    return np.mean(reference.argmax(-1) != tuned.argmax(-1))


def precisions(tuning):
    return {layer.name: layer.precision for layer in tuning.layers}


@pytest.mark.parametrize(
    ("name", "formula"),
    [("relative", relative_error), ("divergence", divergence), ("cosine", cosine), ("top1", top1)],
)
def test_the_loss_is_that_on_other_inputs(name, formula, tmp_path):
    tuning = onnxc.tune(network(), rows(400), 0.05, metric=name, **UNTIMED)
    assert precisions(tuning) == {"first": "int8", "second": "int8"}
    unseen = formula(*losses_on_unseen(network(), tuning, tmp_path, random(8000, 64, seed=11)))
    assert tuning.metric == name
    assert tuning.loss == pytest.approx(unseen, rel=0.3 if name == "top1" else 0.05)
    assert tuning.loss < tuning.loss_bound <= 0.05
    assert tuning.search_samples + tuning.held_out_samples == 400
    assert tuning.speedup is None
    assert "not measured" in str(tuning)


def test_the_harmful_layers_are_spared(tmp_path):
    tuning = onnxc.tune(fragile(), rows(), 0.03, metric="relative", **UNTIMED)
    assert precisions(tuning) == {"first": "int8", "second": "int8", "plus": "f32", "minus": "f32"}
    assert [(each.name, "harm" in each.why_spared) for each in tuning.spared] == [
        ("plus", True),
        ("minus", True),
    ]
    assert relative_error(*losses_on_unseen(fragile(), tuning, tmp_path, rows(1, 11)[0])) < 0.03


def test_outliers_move_into_the_weights(tmp_path):
    loud = np.where(np.arange(64) % 16 == 0, 100, 1).astype(np.float32)
    graph = "g (float[n, 64] x) => (float[n, 64] y) { y = MatMul(x, w) }"
    model = parse(graph, w=weights(64, 64, 1) / loud[:, None])
    tuning = onnxc.tune(model, (rows() + 3) * loud, 0.02, metric="relative", **UNTIMED)
    x = (rows(1, 11)[0] + 3) * loud
    reference, tuned = losses_on_unseen(model, tuning, tmp_path, x)
    preset = result_of(model, {"x": x}, precision="int8")
    assert relative_error(reference, tuned) < relative_error(reference, preset) / 10


def residual_block(side):
    graph = f"""block (float[1, 32, {side}, {side}] x) => (float[1, 32, {side}, {side}] y) {{
        a = Relu(x)
        [first] b = Conv<pads = [1, 1, 1, 1]>(a, w1)
        c = Relu(b)
        [second] d = Conv<pads = [1, 1, 1, 1]>(c, w2)
        y = Add(d, a)
    }}"""
    return parse(graph, w1=random(32, 32, 3, 3) / 17, w2=random(32, 32, 3, 3, seed=1) / 17)


def test_static_ranges_refuse_inputs_far_outside_them(tmp_path):
    model, x = residual_block(12), random(1, 32, 12, 12, seed=11)
    tuning = onnxc.tune(model, random(20, 32, 12, 12, seed=10), 0.03, **UNTIMED)
    assert relative_error(*losses_on_unseen(model, tuning, tmp_path, x)) < 0.03
    with pytest.raises(onnxc.Error, match="'x'"):
        result_of(model, {"x": 255 * x}, precision=tmp_path / "map.json")


def test_limits_hold_the_samples_and_only_inputs_that_can_be_clipped(tmp_path):
    graph = """g (float[1, 32, 12, 12] x, float[1] offset, float[1] gain)
        => (float[1, 32, 12, 12] y) {
        a = Add(x, offset)
        c = Conv(a, w)
        y = Mul(c, gain)
    }"""
    model, offsets = parse(graph, w=random(32, 32, 1, 1)), 1.2343 + random(16, 1) / 1e5
    samples = {"x": random(16, 1, 32, 12, 12), "offset": offsets, "gain": 5 + random(16, 1)}
    onnxc.tune(model, samples, 0.05, **UNTIMED).save(tmp_path / "map.json")
    limits = json.loads((tmp_path / "map.json").read_text())["input_limits"]
    assert set(limits) == {"x", "offset"}
    assert limits["offset"][0] < offsets.min() < offsets.max() < limits["offset"][1]


def test_a_rounded_residual_is_given_up_for_a_tighter_budget(tmp_path):
    model, samples = residual_block(12), random(20, 32, 12, 12, seed=10)
    loose = onnxc.tune(model, samples, 0.03, **UNTIMED)
    tight = onnxc.tune(model, samples, 0.6 * loose.loss, **UNTIMED)
    loose.save(tmp_path / "loose.json")
    assert '"shared": true' in (tmp_path / "loose.json").read_text()
    error = relative_error(
        *losses_on_unseen(model, tight, tmp_path, random(1, 32, 12, 12, seed=11))
    )
    assert error < 0.6 * loose.loss


def test_images_of_a_few_pixels_are_not_clipped(tmp_path):
    model, x = residual_block(4), random(1, 32, 4, 4, seed=11)
    tuning = onnxc.tune(model, random(20, 32, 4, 4, seed=10), 0.03, **UNTIMED)
    assert relative_error(*losses_on_unseen(model, tuning, tmp_path, 10 * x)) < 0.03


def test_the_errors_of_a_calibrated_filter_cancel_on_flat_images(tmp_path):
    graph = "g (float[1, 8, 7, 7] x) => (float[1, 64, 1, 1] y) { [layer] y = Conv(x, w) }"
    model = parse(graph, w=random(64, 8, 7, 7))
    x = np.broadcast_to(np.arange(8, dtype=np.float32)[:, None, None], (1, 8, 7, 7)).copy()
    errors = []
    for fields in ({}, {"means": [0] * 8}):
        path = write_map(
            tmp_path / "m.json", model, {"layer": "int8"}, [{"range": [0, 255]} | fields]
        )
        tuned = result_of(model, {"x": x}, precision=path)
        errors.append(relative_error(by_onnx_runtime(model, x=x)[0], tuned))
    assert errors[1] < errors[0] / 3


def test_layers_inside_a_branch_are_tuned():
    graph = """g (float[n, 64] x) => (float[n, 64] y) {
        s = ReduceSum<keepdims = 0>(x)
        c = Greater(s, zero)
        y = If(c) <then_branch = t () => (float[n, 64] a) { [inner] a = MatMul(x, w) },
                   else_branch = e () => (float[n, 64] b) { b = Neg(x) }>
    }"""
    model = parse(graph, w=weights(64, 64, 1), zero=np.float32(0))
    assert precisions(onnxc.tune(model, rows() + 1, 0.03, **UNTIMED)) == {"inner": "int8"}
    assert precisions(onnxc.tune(model, rows() + 1, 0.004, **UNTIMED)) == {"inner": "bf16"}


def test_layers_with_few_rows_may_round_only_their_weights(tmp_path):
    graph = """g (float[n, 256] x) => (float[n, 256] y) {
        [first] a = MatMul(x, w1)
        [second] y = MatMul(a, w2)
    }"""
    model = parse(graph, w1=weights(256, 256, 1), w2=weights(256, 256, 2))
    for budget, expected in [(0.2, "int4-weights"), (0.012, "int8-weights")]:
        tuning = onnxc.tune(model, random(40, 1, 256), budget, metric="relative", **UNTIMED)
        assert precisions(tuning)["first"] == expected
        unseen = losses_on_unseen(model, tuning, tmp_path, random(50, 256, seed=11))
        assert relative_error(*unseen) < budget
    many_rows = onnxc.tune(model, random(16, 20, 256), 0.2, metric="relative", **UNTIMED)
    assert set(precisions(many_rows).values()) == {"int8"}


def test_large_samples_and_outputs_wait_in_a_temporary_file(tmp_path, monkeypatch):
    samples = random(40, 1200, 64)  # 12 MB, as are the outputs.
    monkeypatch.setenv("TMPDIR", str(tmp_path / "absent"))
    with pytest.raises(onnxc.Error, match=r"absent[\s\S]*Set TMPDIR"):
        onnxc.tune(network(), samples, 0.05, metric="relative", **UNTIMED)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    tuning = onnxc.tune(network(), samples, 0.05, metric="relative", **UNTIMED)
    assert not list(tmp_path.iterdir())
    unseen = relative_error(*losses_on_unseen(network(), tuning, tmp_path, samples[0]))
    assert tuning.loss == pytest.approx(unseen, rel=0.05)


def test_on_this_machine_the_result_is_timed():
    graph = "g (float[128, 512] x) => (float[128, 512] y) { y = MatMul(x, w) }"
    lines = []
    try:
        model, samples = parse(graph, w=weights(512, 512, 1)), random(16, 128, 512)
        tuning = onnxc.tune(
            model, samples, 0.05, metric="relative", threads=1, progress=lines.append
        )
    except onnxc.Error as error:
        if "no faster" not in str(error):
            raise
        pytest.skip("this CPU gains nothing from fewer bits")
    assert tuning.speedup == pytest.approx(tuning.ms_before / tuning.ms_after)
    assert tuning.speedup > 1
    assert tuning.bytes_after < tuning.bytes_before
    assert lines[-1].startswith("judged")


def test_a_metric_is_picked_for_each_output():
    last = """logits = Identity(z)
        p = Softmax(z)
        label = ArgMax<axis = 1, keepdims = 0>(z)
        unit = LayerNormalization(z, ones)
        embedding = Tanh(z)
        each = Sigmoid(z)
        few = MatMul(z, narrow)"""
    names = {"logits": "divergence", "p": "divergence", "label": "top1", "unit": "cosine"}
    names |= {"embedding": "cosine", "each": "relative", "few": "relative"}
    outputs = ", ".join("int64[n] label" if n == "label" else f"float[n, ?] {n}" for n in names)
    model = network(last, outputs, ones=np.ones(64, np.float32), narrow=weights(64, 3, 3))
    tuning = onnxc.tune(model, rows(), 0.2, **UNTIMED)
    assert {each.name: each.metric for each in tuning.outputs} == names
    assert tuning.loss_bound == max(each.loss_bound for each in tuning.outputs)
    assert 0.9 < tuning.outputs[0].top1_agreement <= 1
    only = onnxc.tune(model, rows(), outputs="p", **UNTIMED)
    assert [each.name for each in only.outputs] == ["p"]


def test_outputs_that_change_their_shape_are_lost():
    last = "found = Greater(z, threshold) \n y = NonZero(found)"
    model = network(last, "int64[2, ?] y", threshold=np.float32(0))
    with pytest.raises(onnxc.Error, match="nothing that is faster than float32"):
        onnxc.tune(model, rows(), 0.05, metric="relative", **UNTIMED)


def test_a_function_is_the_metric(tmp_path):
    def worst(reference, tuned):
        return np.abs(tuned["y"] - reference["y"]).max()

    tuning = onnxc.tune(fragile(), rows(), 0.2, metric=worst, **UNTIMED)
    reference, tuned = losses_on_unseen(fragile(), tuning, tmp_path, rows(1, 11)[0])
    assert tuning.metric == "custom"
    assert tuning.loss == pytest.approx(np.abs(tuned - reference).max(), rel=0.5)
    assert precisions(tuning)["plus"] == "f32"


def test_a_map_that_fails_on_the_held_out_samples_is_never_returned():
    searched, judged = set(), []

    def only_unseen_samples_suffer(reference, _):
        key = reference["y"].tobytes()
        if len(searched) < 20:
            searched.add(key)
        judged.extend([] if key in searched else [key])
        return 0 if key in searched else 0.0101

    with pytest.raises(onnxc.Error, match=r"within 1%[\s\S]*1\.01%"):
        onnxc.tune(fragile(), rows(), metric=only_unseen_samples_suffer, **UNTIMED)
    assert len(set(judged)) == 20
    assert len(judged) <= 3 * 20


@pytest.mark.parametrize("stop", [ZeroDivisionError, KeyboardInterrupt])
def test_an_exception_or_ctrl_c_stops_it(stop):
    def metric(*_):
        return 1 / 0 if stop is ZeroDivisionError else signal.raise_signal(signal.SIGINT)

    with pytest.raises(stop):
        onnxc.tune(network(), rows(), metric=metric, **UNTIMED)


def with_one_bad(value):
    samples = rows()
    samples[7, 3, 5] = value
    return samples


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        (rows(5), {}, "too few samples.* there are 5[\\s\\S]*at least 16"),
        ([], {}, "there are 0"),
        ([rows(1)[0]] * 40, {}, "40 samples are all alike"),
        (list(rows(4)) * 10, {}, "only 4 of the 40"),
        (with_one_bad(np.nan), {}, "item 7 of the samples, input 'x' is not finite"),
        (with_one_bad(np.inf), {}, "item 7 of the samples, input 'x' is not finite"),
        (with_one_bad(-np.inf), {}, "item 7 .* output 'y' is not finite"),
        (list(random(20, 4, 63)), {}, "sample 0, input 'x' .*dimension 1 is 63"),
        (rows().astype(np.float64), {}, "element type is f64"),
        ([{"image": x} for x in rows()], {}, "'image', and the model has no such input"),
        ([(x, 3) for x in rows()], {}, "Leave out any labels"),
        ([{} for _ in rows()], {}, "input 'x' is missing"),
        (random(200, 1, 64), {"metric": "top1"}, "377 held-out decisions[\\s\\S]*754 samples"),
        (rows(), {"metric": "psnr"}, "no metric named 'psnr'"),
        (rows(), {"outputs": ["z"]}, "no output named 'z'"),
        (rows(), {"max_loss": 1}, "0.01 is 1%"),
        (rows(), {"max_loss": 0}, "no budget"),
        (rows(), {"precision": "int8"}, "chooses the precisions itself"),
        (rows(), {"max_loss": 1e-6, "metric": "relative"}, "at best a relative loss of 0\\.\\d+%"),
        ("no/such/folder", {}, "cannot read 'no/such/folder'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_explained(samples, options, message):
    with pytest.raises(onnxc.Error, match=message):
        onnxc.tune(network(), samples, **UNTIMED | options)


def test_models_that_can_show_or_gain_nothing_are_refused():
    blind = network("r = Abs(z) \n y = Mul(r, zero)", zero=np.float32(0))
    with pytest.raises(onnxc.Error, match="outputs are all alike"):
        onnxc.tune(blind, rows(), **UNTIMED)
    with pytest.raises(onnxc.Error, match="no matmul or convolution"):
        onnxc.tune(
            parse("g (float[n, 64] x) => (float[n, 64] y) { y = Neg(x) }"), rows(), **UNTIMED
        )


def two_inputs():
    graph = """g (float[1, 64] x, float[1, 64] k) => (float[1, 64] y) {
        a = Sub(x, k)
        y = MatMul(a, w)
    }"""
    return parse(graph, w=weights(64, 64, 1)), random(16, 1, 64), 3 * random(16, 1, 64, seed=1)


def write_samples(form, folder, x, k):
    folder.mkdir()
    if form in ("stacked", "batched"):
        np.savez(
            folder / "all.npz",
            **({"x": x, "k": k} if form == "stacked" else {"x": x[:, 0], "k": k[:, 0]}),
        )
        return folder / "all.npz"
    for i in range(len(x)):
        if form == "npz":
            np.savez(folder / f"{i:02}.npz", x[i], k[i])
            continue
        (data := folder / f"test_data_set_{i:02}").mkdir()
        for number, array in enumerate((x[i], k[i])):
            if form == "pb":
                onnx.save_tensor(onnx.numpy_helper.from_array(array), data / f"input_{number}.pb")
            else:
                np.save(data / f"input_{number}.npy", array)
    return folder


@pytest.mark.parametrize("form", ["npz", "stacked", "batched", "pb", "npy"])
def test_every_form_of_samples_gives_the_same_map(form, tmp_path):
    model, x, k = two_inputs()
    path, samples = save(model, tmp_path / "m.onnx"), write_samples(form, tmp_path / "s", x, k)

    def reusing_one_array():
        buffer = np.empty_like(x[0])
        for i in range(len(x)):
            buffer[...] = x[i]
            yield {"x": buffer, "k": k[i]}

    command.onnxc("tune", path, "--samples", samples, "--target=cuda", "-o", tmp_path / "cli.json")
    for each in (samples, reusing_one_array()):
        onnxc.tune(path, each, **UNTIMED).save(tmp_path / "python.json")
        assert (tmp_path / "python.json").read_text() == (tmp_path / "cli.json").read_text()


@pytest.fixture
def words(tmp_path):
    model = fragile()
    model.graph.node[0].name = "<script>alert(1)</script>"
    (tmp_path / "samples").mkdir()
    for i, x in enumerate(rows()):
        np.save(tmp_path / f"samples/input_{i}.npy", x)
    model = save(model, tmp_path / "m.onnx")
    return ["tune", model, "--samples", tmp_path / "samples", "--target=cuda", "--metric=relative"]


def test_the_command_reports(words, tmp_path):
    out, page = tmp_path / "map.json", tmp_path / "report.html"
    result = command.onnxc(*words, "--max-loss=3%", "-o", out, "--report", page)
    assert "searched on 20 samples, and judged on 20 others" in result.stdout
    assert re.search(r"2 spared, in f32: .*harm.*\n +'plus' and 1 more", result.stdout)
    assert "measuring each layer's harm" in result.stderr
    facts = json.loads(command.onnxc(*words, "--max-loss=0.03", "-o", out, "--json").stdout)
    assert facts["trials"][0]["loss"] > facts["max_loss"] == 0.03
    assert facts["trials"][-1]["held_out"]
    assert facts["trials"][-1]["loss"] == facts["loss"] < 0.03
    html = page.read_text()
    assert html.count("<circle") == len(facts["trials"])
    assert "alert(1)" in html
    assert "<script" not in html


def test_the_command_writes_qdq(words, tmp_path):
    command.onnxc(*words, "--max-loss=3%", "--emit=onnx", "-o", tmp_path / "qdq.onnx")
    x = rows(1, 11)[0]
    tuned = by_onnx_runtime(onnx.load(tmp_path / "qdq.onnx"), x=x)[0]
    assert 0.001 < relative_error(by_onnx_runtime(fragile(), x=x)[0], tuned) < 0.03


def test_for_qdq_it_spares_the_layers_that_it_could_not_write(tmp_path):
    last = """mean = ReduceMean<axes = [0], keepdims = 0>(z)
        t = Tanh(mean)
        [vector] y = MatMul(t, w3)"""
    model = network(last, "float[64] y", w3=weights(64, 64, 3))
    np.save(tmp_path / "s.npy", rows(16))
    flags = ["--samples", tmp_path / "s.npy", "--target=cuda", "--max-loss=5%", "--emit=onnx"]
    result = command.onnxc("tune", save(model, tmp_path / "m.onnx"), *flags, "-o", tmp_path / "q")
    assert re.search(r"1 spared, in f32: QDQ .* not matrices.*\n +'vector'", result.stdout)
    x = rows(1, 11)[0]
    tuned = by_onnx_runtime(onnx.load(tmp_path / "q"), x=x)[0]
    assert 0.001 < relative_error(by_onnx_runtime(model, x=x)[0], tuned) < 0.05


def test_a_gpu_is_timed(double, tmp_path):
    """The double's times are not a card's, so either verdict will do."""
    np.save(tmp_path / "s.npy", random(16, 2, 64))
    model, out = save(network(), tmp_path / "m.onnx"), tmp_path / "map.json"
    flags = ["--samples", tmp_path / "s.npy", "--device=cuda", "--max-loss=20%"]
    try:
        said = command.onnxc("tune", model, *flags, "-o", out).stderr
    except command.ExitStatusError as error:
        said = error.result.stderr
    assert "timing 2 int8" in said
    assert ("judged" if out.exists() else "no faster on the target sm_") in said


def test_nothing_is_written_over_test_data_or_as_a_model(tmp_path):
    model, x, k = two_inputs()
    path, samples = save(model, tmp_path / "m.onnx"), write_samples("pb", tmp_path / "s", x, k)
    flags = ["--samples", samples, "-o", samples / "test_data_set_03/input_1.pb"]
    assert "overwrite samples" in command.onnxc("tune", path, *flags, status=2).stderr
    with pytest.raises(onnxc.Error, match="export_qdq"):
        onnxc.tune(path, samples, **UNTIMED).save(tmp_path / "tuned.onnx")


def test_the_command_fails_early_and_loses_nothing(words, tmp_path):
    (out := tmp_path / "map.json").write_text("old")
    command.assert_refused(*words, "--max-loss=1e-6", "-o", out, saying=["Allow a larger loss"])
    assert out.read_text() == "old"
    for status, *flags in [
        (1, "-o", tmp_path / "absent/map.json"),
        (1, "-o", out, "--samples", tmp_path / "absent"),
        (1, "-o", out, "--samples", out),
        (2, "-o", words[1], "--emit=onnx"),
        (2, "-o", tmp_path / "samples/input_0.npy"),
        (2, "-o", out, "--report", words[1]),
        (2, "-o", out, "--report", out),
        (2, "-o", tmp_path / "new", "--report", os.path.relpath(tmp_path / "new")),
        (2, "-o", out, "--report", "-"),
        (2, "-o", out, "--max-loss=1"),
        (2, "-o", out, "--max-loss=little"),
    ]:
        assert "tuning [" not in command.onnxc(*words, *flags, status=status).stderr
