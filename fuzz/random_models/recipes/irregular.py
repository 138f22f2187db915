"""Operators that run as library kernels or in the evaluator, between generated kernels."""

import numpy as np

from random_models.builder import Builder
from random_models.numbers import BOOL, F32, I64, STRING, U8
from random_models.recipes import Recipes
from random_models.recipes.operands import of_shape, scalar
from random_models.sizes import fixed, least, replaced


def fourier(g: Builder) -> None:
    batch, length = g.size((1, 2), 1), g.choice((4, 5, 8, 12, 16))
    x = of_shape(g, (batch, length, g.randint(1, 2)))
    if g.chance(0.3):
        window = g.op("HannWindow", scalar(I64, length), dtype=F32, shape=(length,))
        x = g.op("Mul", x, g.op("Unsqueeze", window, [1], shape=(length, 1)))
    g.op("DFT", x, shape=(batch, length, 2))


def short_time_fourier(g: Builder) -> None:
    batch, length, step = g.size((1, 2), 1), g.choice((4, 8, 12)), g.randint(1, 5)
    samples, op = g.long_size(2, 30) + length, g.choice(("HammingWindow", "BlackmanWindow"))
    window = g.op(op, scalar(I64, length), dtype=F32, shape=(length,))
    shape = (batch, (samples - length) // step + 1, length // 2 + 1, 2)
    g.op("STFT", of_shape(g, (batch, samples, 1)), scalar(I64, step), window, shape=shape)


def determinant(g: Builder) -> None:
    batch, side = g.size(at_least=1), g.randint(1, 4)
    g.op("Det", of_shape(g, (batch, side, side)), shape=(batch,))


def suppress_boxes(g: Builder) -> None:
    count = g.size(at_least=1)
    boxes = g.given(F32, (1, count, 4), lambda s: g.numbers.uniform(F32, s, 0, 1))
    operands = (boxes, of_shape(g, (1, 2, count)), [4], np.array([0.3], F32))
    g.output(g.op("NonMaxSuppression", *operands, dtype=I64, hidden=True))


def noise(g: Builder) -> None:
    x = g.pick()
    if g.chance(0.5):
        g.op("Dropout", x, scalar(F32, 0.3))
    else:
        g.op("Add", x, g.op(g.choice(("RandomUniformLike", "RandomNormalLike")), x, seed=3.0))


def text(g: Builder) -> None:
    x = g.pick((I64,), (1, 2))
    words = g.op("Cast", x, to=8, dtype=STRING, hidden=True)
    joined = g.op("StringConcat", words, np.array("é", STRING), hidden=True)
    g.op("RegexFullMatch", joined, pattern="-?1.*", dtype=BOOL)


def decode_image(g: Builder) -> None:
    height, width = g.randint(1, 5), g.randint(1, 5)
    header = np.frombuffer(f"P6 {width} {height} 255\n".encode(), U8)
    contents = np.concatenate([header, g.numbers.codes(U8, (height * width * 3,))])
    g.op("ImageDecoder", g.given(U8, contents.shape, lambda _: contents), shape=(height, width, 3))


def features(g: Builder) -> None:
    x, kind = g.pick(ranks=(2,), static=[1]), g.randrange(3)
    if kind == 0:
        scale, offset = g.numbers.normal(F32, (2, fixed(x.shape[1]))).tolist()
        g.op("ai.onnx.ml:Scaler", x, scale=scale, offset=offset)
    elif kind == 1:
        g.op("ai.onnx.ml:Normalizer", x, norm=g.choice(("L1", "L2")))
    else:
        columns = [g.randrange(least(x.shape[1])) for _ in range(3)]
        g.op("ai.onnx.ml:ArrayFeatureExtractor", x, columns, shape=replaced(x.shape, 1, 3))


def regressor(g: Builder) -> None:
    x = g.pick(ranks=(2,), static=[1])
    width, shape = fixed(x.shape[1]), replaced(x.shape, 1, 2)
    if g.chance(0.5):
        coefficients = g.numbers.normal(F32, (2 * width,), width**-0.5).tolist()
        op = "ai.onnx.ml:LinearRegressor"
        g.op(op, x, coefficients=coefficients, intercepts=[0.5, -1.0], targets=2, shape=shape)
        return
    g.op(
        "ai.onnx.ml:TreeEnsembleRegressor",
        x,
        n_targets=2,
        nodes_treeids=[0] * 3,
        nodes_nodeids=[0, 1, 2],
        nodes_featureids=[g.randrange(width), 0, 0],
        nodes_modes=["BRANCH_LEQ", "LEAF", "LEAF"],
        nodes_values=[0.5, 0.0, 0.0],
        nodes_truenodeids=[1, 0, 0],
        nodes_falsenodeids=[2, 0, 0],
        target_treeids=[0] * 4,
        target_nodeids=[1, 1, 2, 2],
        target_ids=[0, 1, 0, 1],
        target_weights=g.numbers.normal(F32, (4,)).tolist(),
        shape=shape,
    )


RECIPES: Recipes = {
    fourier: 0.15,
    short_time_fourier: 0.05,
    determinant: 0.1,
    suppress_boxes: 0.1,
    noise: 0.15,
    text: 0.15,
    decode_image: 0.05,
    features: 0.25,
    regressor: 0.15,
}
