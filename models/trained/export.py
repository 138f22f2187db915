"""Usage: python -m models.trained.export NAME... Exports models and writes their samples."""

import shutil
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from torchvision import transforms

from models.cache import provide_folder, provide_models
from models.tensor_files import Feed
from models.trained import sources
from models.trained.provide import MODELS, TRAINED, UNSEEN
from models.zoo.exporter import seed
from models.zoo.language import TOKEN_AXES, ByKeyword
from models.zoo.torch_tools import export, feed

SIDE, TOKENS = 224, 128
IMAGENET = (timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)


def pictures(count: int, mean: Sequence[float], deviation: Sequence[float]) -> list[Feed]:
    """The middle of each photograph, and then random parts of those that are not kept unseen."""
    photographs = sources.photographs(SIDE)
    middle = transforms.Compose([transforms.Resize(256), transforms.CenterCrop(SIDE)])
    part = transforms.RandomResizedCrop(SIDE, scale=(0.25, 0.6))
    crops = [*map(middle, photographs), *map(part, photographs[UNSEEN:])][:count]
    normalise = transforms.Compose([transforms.ToTensor(), transforms.Normalize(mean, deviation)])
    return [feed(input=normalise(crop)[None]) for crop in crops]


def texts(count: int, repository: str, inputs: Sequence[str]) -> list[Feed]:
    """Each has its own length, and no padding."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    encode = partial(tokenizer, truncation=True, max_length=TOKENS, return_tensors="np")
    encodings = map(encode, sources.reviews(count))
    return [{name: encoding[name] for name in inputs} for encoding in encodings]


def minilm(path: Path, count: int) -> list[Feed]:
    repository = "Xenova/all-MiniLM-L6-v2"
    shutil.copyfile(hf_hub_download(repository, "onnx/model.onnx"), path)
    return texts(count, repository, ["input_ids", "attention_mask", "token_type_ids"])


def distilbert(path: Path, count: int) -> list[Feed]:
    repository = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    model = transformers.AutoModelForSequenceClassification.from_pretrained(repository)
    inputs = ["input_ids", "attention_mask"]
    axes = dict.fromkeys(inputs, TOKEN_AXES) | {"logits": {0: "batch"}}
    # Without padding in the example, the trace would leave the mask out.
    padded = feed(
        input_ids=torch.full((2, 7), 1000), attention_mask=torch.ones(2, 7).tril(5).long()
    )
    export(ByKeyword(model, inputs, ["logits"]), path, padded, ["logits"], axes=axes)
    return texts(count, repository, inputs)


def from_timm(name: str, path: Path, count: int) -> list[Feed]:
    feeds = pictures(count, *IMAGENET)
    export(timm.create_model(name, pretrained=True), path, feeds[0], ["logits"])
    return feeds


def from_zoo(name: str, scaling: Sequence[Sequence[float]], path: Path, count: int) -> list[Feed]:
    shutil.copyfile(provide_models([name])[0] / "model.onnx", path)
    return pictures(count, *scaling)


def whisper_encoder(path: Path, count: int) -> list[Feed]:
    repository = "openai/whisper-tiny"
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(repository)
    extract = partial(extractor, sampling_rate=sources.SPEECH_RATE, return_tensors="np")
    feeds = [dict(extract(clip)) for clip in sources.speech(count)]
    encoder = transformers.WhisperModel.from_pretrained(repository).encoder
    outputs = ["last_hidden_state"]
    export(ByKeyword(encoder, list(feeds[0]), outputs), path, feeds[0], outputs)
    return feeds


# Each writes a model, and returns that many feeds, of which the first are kept unseen.
EXPORTERS: dict[str, Callable[[Path, int], list[Feed]]] = {
    "mobilenet-v2": partial(from_timm, "mobilenetv2_100.ra_in1k"),
    "minilm-l6": minilm,
    "resnet18": partial(from_timm, "resnet18.a1_in1k"),
    "resnet50": partial(from_zoo, "resnet50-v1.5", IMAGENET),
    "distilbert-sst2": distilbert,
    "vit-base": partial(from_zoo, "vit-base", ([0.5] * 3, [0.5] * 3)),
    "whisper-tiny-encoder": whisper_encoder,
}


def fill(name: str, folder: Path) -> None:
    seed(0)
    with torch.no_grad():
        feeds = EXPORTERS[name](folder / "model.onnx", UNSEEN + MODELS[name].samples)
    for part, samples in {"unseen": feeds[:UNSEEN], "tune": feeds[UNSEEN:]}.items():
        (folder / part).mkdir()
        for index, sample in enumerate(samples):
            np.savez(folder / part / f"{index:03}.npz", allow_pickle=False, **sample)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # The exporters warn hundreds of times per model.
    for name in sys.argv[1:]:
        print(provide_folder(TRAINED / name, partial(fill, name)), flush=True)
