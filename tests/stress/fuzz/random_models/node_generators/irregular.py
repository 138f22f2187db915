"""Operators that run as library kernels or in the evaluator, between generated kernels."""

import numpy as np

from random_models.builder import Builder
from random_models.node_generators import Generators
from random_models.node_generators.operands import of_shape, scalar
from random_models.numbers import F32, I32, I64, U8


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
    scores = g.given(F32, (1, 2, count), lambda s: g.numbers.normal(F32, s))
    operands = (boxes, scores, [4], np.array([0.3], F32))
    g.output(g.op("NonMaxSuppression", *operands, dtype=I64, hidden=True))


def mel_weights(g: Builder) -> None:
    bands, length = g.randint(2, 8), g.choice((16, 32, 50))
    sizes = [scalar(I64, number) for number in (bands, length, 8000)]
    edges = [scalar(F32, g.uniform(0, 300)), scalar(F32, g.uniform(2000, 3500))]
    g.op("MelWeightMatrix", *sizes, *edges, dtype=F32, shape=(length // 2 + 1, bands))


def draw(g: Builder) -> None:
    """No other implementation has the same numbers, so little depends on them."""
    kind, seed = g.randrange(5), float(g.randrange(100))
    shape = (g.size((1, 2, 3), 1), g.randint(2, 5))
    if kind == 0:
        g.op("Dropout", g.pick(), scalar(F32, 0.3))
    elif kind == 1:
        op = g.choice(("RandomUniformLike", "RandomNormalLike"))
        g.output(g.op(op, of_shape(g, shape), seed=seed, hidden=True))
    elif kind == 2:
        op = g.choice(("RandomUniform", "RandomNormal"))
        g.output(*g.node(op, [], [(F32, (2, 3))], hidden=True, shape=[2, 3], seed=seed))
    elif kind == 3:  # These two leave nothing to chance.
        g.op(
            "Bernoulli", g.given(F32, shape, lambda s: g.numbers.integers(F32, s, 0, 1)), seed=seed
        )
    else:
        logits = g.given(F32, shape, lambda s: 50 * g.numbers.permutations(s, 1).astype(F32))
        g.op("Multinomial", logits, sample_size=3, seed=seed, dtype=I32, shape=(shape[0], 3))


def decode_image(g: Builder) -> None:
    height, width = g.randint(1, 5), g.randint(1, 5)
    header = np.frombuffer(f"P6 {width} {height} 255\n".encode(), U8)
    contents = np.concatenate([header, g.numbers.codes(U8, (height * width * 3,))])
    g.op("ImageDecoder", g.given(U8, contents.shape, lambda _: contents), shape=(height, width, 3))


GENERATORS: Generators = {
    fourier: 0.15,
    short_time_fourier: 0.05,
    determinant: 0.1,
    suppress_boxes: 0.1,
    mel_weights: 0.05,
    draw: 0.3,
    decode_image: 0.05,
}
