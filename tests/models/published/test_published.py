"""Models as others publish or export them, against ONNX Runtime. The first run fetches them."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from harness.command import ONNXC, ROOT, onnxc
from harness.oracle import check_model, type_of
from harness.values import read_outputs, write_values
from models.cache import provide_environment
from models.published.provide import provide
from models.published.smollm import made_up_feed, provide_smollm
from models.zoo.compare import tensor_mismatch

# The zoo's tolerances, as shares of an output's largest value.
PLAIN, CONVOLUTIONAL = 2e-4, 1e-3
SHAPE_ONLY = None
# One code that rounds the other way changes all that follow, so two correct engines' distances from
# a float model are only alike. onnxc's may be this many times ONNX Runtime's.
NOISE_MARGIN = 1.05


class Subject:
    """One model, compiled once for all shapes."""

    def __init__(self, path, folder, tolerance):
        self.graph = onnx.load(path, load_external_data=False).graph
        self.program = folder / f"{path.stem}.oxc"
        self.tolerances = {output.name: tolerance for output in self.graph.output}
        onnxc("compile", path, "--verify-ir", "-o", self.program, timeout=600)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 3
        options.add_session_config_entry("session.x64quantprecision", "1")
        self.session = onnxruntime.InferenceSession(path, options)

    def run(self, values):
        """Feeds the model those of `values` that it takes. Returns both engines' outputs."""
        feeds = {value.name: np.asarray(values[value.name]) for value in self.graph.input}
        expected = dict(zip(self.tolerances, self.session.run(None, feeds), strict=True))
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_values(folder, "input", self.graph.input, feeds.values())
            onnxc("run", self.program, "--inputs", folder, "--outputs", folder, timeout=600)
            return read_outputs(folder, self.graph.output), expected

    def check(self, values):
        """Returns ONNX Runtime's outputs, which onnxc's must match."""
        outputs, expected = self.run(values)
        for actual, (name, gold) in zip(outputs, expected.items(), strict=True):
            assert actual.shape == gold.shape, name
            if self.tolerances[name] is not SHAPE_ONLY:
                rule = {"rule": "close", "relative_to_max": self.tolerances[name]}
                assert tensor_mismatch(actual, gold, rule) is None, name
        return expected


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def tokens(count, *shape):
    return np.random.default_rng(0).integers(1, count, shape)


def check_decoding(source, folder, decoders, encoder_feeds, prompt):
    """Encodes, and then decodes three tokens greedily: the last two with the cache."""
    encoded = Subject(source / "encoder_model.onnx", folder, PLAIN).check(encoder_feeds)
    subjects = [Subject(source / f"{name}.onnx", folder, PLAIN) for name in decoders]
    values = {
        "input_ids": np.array(prompt),
        "encoder_hidden_states": encoded["last_hidden_state"],
        "encoder_attention_mask": encoder_feeds.get("attention_mask"),
    }
    for value in subjects[0].graph.input:
        if value.name.startswith("past"):
            _, heads, _, width = (dim.dim_value for dim in value.type.tensor_type.shape.dim)
            values[value.name] = np.zeros((len(prompt), heads, 0, width), np.float32)
    for step in range(3):
        outputs = subjects[-1 if step else 0].check(values | {"use_cache_branch": [step > 0]})
        values["input_ids"] = outputs.pop("logits")[:, -1:].argmax(-1)
        for name, cache in outputs.items():
            if step == 0 or ".decoder." in name:
                values[name.replace("present", "past_key_values")] = cache


DECODERS = pytest.mark.parametrize(
    "decoders",
    [["decoder_model_merged"], ["decoder_model", "decoder_with_past_model"]],
    ids=["merged", "separate"],
)


@DECODERS
def test_t5(decoders, tmp_path):
    mask = (np.arange(11) < [[11], [7]]).astype(np.int64)
    feeds = {"input_ids": tokens(32000, 2, 11), "attention_mask": mask}
    check_decoding(provide("t5-small"), tmp_path, decoders, feeds, [[0], [0]])


@DECODERS
def test_whisper(decoders, tmp_path):
    transcribe_english = [[50258, 50259, 50359, 50363]]
    feeds = {"input_features": noise(1, 80, 3000) / 2}
    check_decoding(provide("whisper-tiny"), tmp_path, decoders, feeds, transcribe_english)


@pytest.mark.parametrize(
    ("publication", "model", "shapes"),
    [
        ("detr-resnet-50", "model", [(1, 3, 320, 416), (2, 3, 131, 97)]),
        ("rapidocr", "PP-OCRv6_det_small", [(1, 3, 320, 416), (2, 3, 64, 96)]),
        ("rapidocr", "PP-OCRv6_rec_small", [(1, 3, 48, 320), (3, 3, 48, 77)]),
        ("rapidocr", "ch_ppocr_mobile_v2.0_cls_mobile", [(1, 3, 48, 192), (6, 3, 48, 100)]),
    ],
)
def test_images(publication, model, shapes, tmp_path):
    subject = Subject(provide(publication) / f"{model}.onnx", tmp_path, CONVOLUTIONAL)
    for shape in shapes:
        # Rows of dark marks on a light page, which a detector of text responds to.
        rows = np.arange(shape[2])[:, None] % 32 >= 16
        marks = noise(shape[0], 1, shape[2] // 2 + 1, shape[3] // 2 + 1).repeat(2, 2).repeat(2, 3)
        page = np.where(rows & (marks[..., : shape[2], : shape[3]] > 0), -1, 1)
        subject.check({subject.graph.input[0].name: page.astype(np.float32) + noise(*shape) / 8})


def test_piper(tmp_path):
    subject = Subject(provide("piper") / "model.onnx", tmp_path, CONVOLUTIONAL)
    no_noise = np.array([0, 1, 0], np.float32)
    for length in (25, 8):
        subject.check(
            {"input": tokens(130, 1, length), "input_lengths": [length], "scales": no_noise}
        )


def kokoro_inputs():
    return {
        "input_ids": np.pad(tokens(150, 1, 10), [(0, 0), (1, 1)]),
        "style": noise(1, 256) / 10,
        "speed": np.ones(1, np.float32),
    }


def test_kokoro(tmp_path):
    """Two steps amplify rounding, so that after them ONNX Runtime differs from itself.

    One is the sine of a phase of thousands of radians. It is passed by feeding both engines one
    phase. The other takes the angles of the STFT's results, and there the comparison ends.
    """
    model = onnx.load(provide("kokoro") / "model.onnx")
    nodes = {
        node.name.removeprefix("/decoder/decoder/generator/"): node for node in model.graph.node
    }
    sine = nodes["m_source/l_sin_gen/Sin"]
    values = kokoro_inputs()

    def check(name):
        model.graph.output.add(name=name)
        onnx.save(model, tmp_path / "model.onnx")
        subject = Subject(tmp_path / "model.onnx", tmp_path, CONVOLUTIONAL)
        subject.tolerances["waveform"] = SHAPE_ONLY
        return subject.check(values)[name]

    model.graph.output.add(name=nodes["ups.0/ConvTranspose"].output[0])
    values["phase"] = check(sine.input[0])
    model.graph.input.add(name="phase", type=type_of(values["phase"]))
    sine.input[0] = "phase"
    check(nodes["STFT"].output[0])


def test_quantised_kokoro(tmp_path):
    """Deeper in, one code that rounds the other way moves the durations and the peaks."""
    model = onnx.load(provide("kokoro-int8") / "model.onnx")
    encoded = "/encoder/text_encoder/lstm/LSTM_output_0"
    model.graph.output.add(name=encoded)
    onnx.save(model, tmp_path / "model.onnx")
    subject = Subject(tmp_path / "model.onnx", tmp_path, SHAPE_ONLY)
    [waveform, text], expected = subject.run(kokoro_inputs())
    np.testing.assert_allclose(text, expected[encoded], atol=PLAIN)
    assert waveform.size == pytest.approx(expected["waveform"].size, rel=0.1)
    assert np.isfinite(waveform).all()
    assert waveform.any()


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_quantised_resnet18_is_as_close_to_its_floats_as_in_onnx_runtime(form, tmp_path):
    folder = provide("resnet18")
    values = {"input": np.load(folder / "pictures.npy")}
    [floats] = onnxruntime.InferenceSession(folder / "float.onnx").run(None, values)
    [actual], expected = Subject(folder / f"{form}.onnx", tmp_path, SHAPE_ONLY).run(values)
    ours, theirs = (np.linalg.norm(logits - floats) for logits in (actual, expected["logits"]))
    assert ours <= NOISE_MARGIN * theirs


def test_quantised_minilm_is_as_close_to_its_floats_as_in_onnx_runtime(tmp_path):
    ids = tokens(30000, 4, 48)
    values = {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }
    [floats] = onnxruntime.InferenceSession(provide("minilm") / "model.onnx").run(None, values)
    subject = Subject(provide("minilm-int8") / "model.onnx", tmp_path, SHAPE_ONLY)
    [actual], expected = subject.run(values)
    theirs = np.linalg.norm(expected["last_hidden_state"] - floats)
    assert np.linalg.norm(actual - floats) <= NOISE_MARGIN * theirs


def distance_of_logits(a, b):
    """Leaves out a shift of all of a token's logits, which changes no probability."""
    return np.linalg.norm((a - b) - (a - b).mean(-1, keepdims=True))


def test_smollm_on_a_prompt_and_one_more_token(tmp_path):
    """MatMulNBits may round its activations to 8 bits here. Without that, logits must match."""
    folder = provide_smollm()
    model = onnx.load(folder / "model.onnx")
    for attribute in (attribute for node in model.graph.node for attribute in node.attribute):
        if attribute.name == "accuracy_level":
            attribute.i = 1
    onnx.save(model, tmp_path / "unrounded.onnx")
    unrounded = Subject(tmp_path / "unrounded.onnx", tmp_path, PLAIN)
    as_built = Subject(folder / "model.onnx", tmp_path, SHAPE_ONLY)

    vocabulary = json.loads((folder / "tokenizer.json").read_bytes())["model"]["vocab"]
    text = "The first four days of the week are Monday and Tuesday and"
    prompt = [vocabulary[word] for word in text.replace(" ", " Ġ").split()]
    values = made_up_feed(folder, past=0, new=len(prompt)) | {"input_ids": [prompt]}
    ours, theirs = [], []
    for _ in range(2):
        outputs = unrounded.check(values)
        floats = outputs.pop("logits")
        [actual, *_], expected = as_built.run(values)
        assert actual[0, -1].argmax() == expected["logits"][0, -1].argmax()
        ours.append(distance_of_logits(actual, floats))
        theirs.append(distance_of_logits(expected["logits"], floats))
        values = {name.replace("present", "past_key_values"): x for name, x in outputs.items()}
        values["input_ids"] = floats[:, -1:].argmax(-1)
        values["attention_mask"] = np.ones((1, len(prompt) + 1), np.int64)
    assert np.linalg.norm(ours) <= NOISE_MARGIN * np.linalg.norm(theirs)


def test_the_smollm_example_answers():
    script, question = ROOT / "examples/smollm/generate.py", "What is the capital of France?"
    command = [provide_environment(), script, ONNXC, provide_smollm(), question, "--max-tokens=20"]
    assert "The capital of France is Paris" in subprocess.check_output(command, text=True)


@pytest.mark.parametrize(
    ("model", "rates"), [("silero_vad", [16000, 8000]), ("silero_vad_16k_op15", [16000])]
)
def test_silero_streaming(model, rates, tmp_path):
    subject = Subject(provide("silero-vad") / f"{model}.onnx", tmp_path, PLAIN)
    for batch, rate in enumerate(rates, 1):
        state = np.zeros((2, batch, 128), np.float32)
        for chunk in noise(3, batch, 576 * rate // 16000) / 10:
            state = subject.check({"input": chunk, "state": state, "sr": rate})["stateN"]


def test_silero_sequence(tmp_path):
    subject = Subject(provide("silero-vad") / "silero_vad_16k_sequence.onnx", tmp_path, PLAIN)
    state = np.zeros((1, 1, 128), np.float32)
    subject.check({"input": noise(20, 576) / 10, "h": state, "c": state})


def test_magika(tmp_path):
    source = np.frombuffer(Path(json.__file__).read_bytes()[:2048], np.uint8)
    files = np.stack([source, tokens(257, 2048)]).astype(np.int32)
    Subject(provide("magika") / "model.onnx", tmp_path, PLAIN).check({"bytes": files})


@pytest.mark.parametrize(
    "name",
    [
        "boosting-binary",
        "forest",
        "forest-binary",
        "forest-regression",
        "ridge",
        "svm",
        "svm-binary",
        "svm-regression",
        "svm-votes",
        "tfidf-letters",
        "tfidf-words",
    ],
)
def test_scikit_learn(name):
    folder = provide("scikit-learn")
    x = np.load(folder / f"{name}.npy")
    feeds = {"X": x.astype(object) if x.dtype.kind == "U" else x}
    check_model(onnx.load(folder / f"{name}.onnx"), feeds)
