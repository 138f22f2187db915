"""Usage: python -m bench.precision.quantise RECIPE NAME BITS FOLDER. Runs a peer's own quantiser.

It writes one or more forms of the trained model NAME into FOLDER, with weights of 7 or 8 BITS.
Each function imports what only it needs.
"""

import logging
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx

from bench.precision.loss import agreement
from models.tensor_files import Feed
from models.trained.provide import MODELS, TRAINED, read_samples

CALIBRATION_SAMPLES = {"vit-base": 32, "whisper-tiny-encoder": 16}  # The others take 100.
PERCENTILE_SAMPLES = 32  # ONNX Runtime holds all of their activations at once.
RANKING_SAMPLES = 16
MATMULS = ["MatMul", "Gemm"]


@dataclass(frozen=True)
class Job:
    name: str
    narrow: bool
    folder: Path

    @property
    def model(self) -> Path:
        return TRAINED / self.name / "model.onnx"

    @property
    def transformer(self) -> str | None:
        return MODELS[self.name].transformer

    def samples(self) -> list[Feed]:
        return read_samples(TRAINED / self.name / "tune", CALIBRATION_SAMPLES.get(self.name, 100))


def preprocessed(job: Job) -> onnx.ModelProto:
    from onnxruntime.quantization import quant_pre_process

    model = onnx.load(job.model)
    if model.opset_import[0].version < 13:  # The first with a scale for each channel.
        model = onnx.version_converter.convert_version(model, 13)
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        onnx.save(model, file.name)  # Given a model in memory, it loses ViT's constants.
        # Its symbolic inference cannot finish on the transformers' masks.
        quant_pre_process(file.name, file.name, skip_symbolic_shape=bool(job.transformer))
        return onnx.load(file.name)


def transformer_forms(job: Job) -> Iterator[tuple[Path, onnx.ModelProto]]:
    assert job.transformer
    yield job.folder / "pre-processed.onnx", preprocessed(job)
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        optimiser = [sys.executable, "-m", "bench.timing.optimise_transformer"]
        subprocess.run([*optimiser, job.model, job.transformer, file.name], check=True)
        yield job.folder / "optimised.onnx", onnx.load(file.name)


def ort_dynamic(job: Job) -> None:
    from onnxruntime.quantization import quantize_dynamic

    for path, model in transformer_forms(job):
        quantize_dynamic(
            model,
            path,
            op_types_to_quantize=["MatMul", "Attention"],  # The others would gain nothing.
            per_channel=True,
            reduce_range=job.narrow,
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )


def ort_static(method: str, job: Job) -> None:
    from onnxruntime import quantization

    feeds = iter(job.samples()[: PERCENTILE_SAMPLES if method == "Percentile" else None])
    # Rounding a transformer's sums and norms, or its matmuls' outputs, ruins it.
    only_matmuls = {
        "op_types_to_quantize": MATMULS,
        "extra_options": {"OpTypesToExcludeOutputQuantization": MATMULS},
    }
    quantization.quantize_static(
        preprocessed(job),
        job.folder / "pre-processed.onnx",
        SimpleNamespace(get_next=partial(next, feeds, None)),
        per_channel=True,
        reduce_range=job.narrow,
        activation_type=quantization.QuantType.QUInt8,
        calibrate_method=quantization.CalibrationMethod[method],
        calibration_cache_path=job.folder.parent / f"calibration-{method}.json",
        **(only_matmuls if job.transformer else {}),
    )


def with_nncf(quantise: Callable[[Job, Any], Any], job: Job) -> None:
    import openvino

    model = quantise(job, openvino.Core().read_model(job.model))
    openvino.save_model(model, job.folder / "quantised.xml", compress_to_fp16=False)


def nncf_parameters(job: Job) -> Any:
    import nncf

    fix = nncf.OverflowFix.ENABLE if job.narrow else nncf.OverflowFix.DISABLE
    return nncf.AdvancedQuantizationParameters(overflow_fix=fix)


def nncf_static(job: Job, model: Any) -> Any:
    import nncf

    return nncf.quantize(
        model,
        nncf.Dataset(job.samples()),
        preset=nncf.QuantizationPreset.MIXED,
        model_type=nncf.ModelType.TRANSFORMER if job.transformer else None,
        advanced_parameters=nncf_parameters(job),
    )


def nncf_controlled(job: Job, model: Any) -> Any:
    """Leaves layers in float until the loss on the samples is within 1%."""
    import nncf
    import openvino

    original = openvino.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    samples = [(feed, original(feed)[0]) for feed in job.samples()]

    def validate(compiled: Any, items: list[tuple[Feed, np.ndarray]]) -> tuple[float, list[float]]:
        judge = partial(agreement, MODELS[job.name].output)
        losses = [judge([right], [compiled(feed)[0]])["loss"] for feed, right in items]
        return 1 - float(np.mean(losses)), [1 - loss for loss in losses]

    dataset = nncf.Dataset(samples, lambda item: item[0])
    return nncf.quantize_with_accuracy_control(
        model,
        dataset,
        dataset,
        validate,
        max_drop=0.01,
        preset=nncf.QuantizationPreset.MIXED,
        advanced_quantization_parameters=nncf_parameters(job),
        advanced_accuracy_restorer_parameters=nncf.AdvancedAccuracyRestorerParameters(
            ranking_subset_size=RANKING_SAMPLES, num_ranking_workers=1
        ),
    )


def nncf_weights(job: Job, model: Any) -> Any:
    import nncf

    return nncf.compress_weights(model, mode=nncf.CompressWeightsMode.INT8_ASYM)


RECIPES: dict[str, Callable[[Job], None]] = {
    "ort-dynamic": ort_dynamic,
    "ort-static": partial(ort_static, "MinMax"),
    "ort-percentile": partial(ort_static, "Percentile"),
    "nncf-static": partial(with_nncf, nncf_static),
    "nncf-controlled": partial(with_nncf, nncf_controlled),
    "nncf-weights": partial(with_nncf, nncf_weights),
}

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    recipe, name, bits, folder = sys.argv[1:]
    RECIPES[recipe](Job(name, bits == "7", Path(folder)))
