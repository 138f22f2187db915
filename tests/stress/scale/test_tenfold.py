"""Ten times the nodes, the weights or the batch of a usual model cost about ten times as much."""

import numpy as np
import pytest

from builder import Builder, cpu_seconds, report
from harness.oracle import staged

RANDOM = np.random.default_rng(0)


def weights(*shape):
    return RANDOM.standard_normal(shape, np.float32) / np.float32(np.prod(shape[1:]))


def residual_network(blocks=8, inner=64, batch=2):
    b, x = Builder(), "x"
    for _ in range(blocks):
        wide = b("Relu", b("Conv", x, weights(inner, 64, 3, 3), pads=[1] * 4))
        x = b("Relu", b("Add", x, b("Conv", wide, weights(64, inner, 1, 1))))
    feeds = {"x": weights(batch, 64, 56, 56)}
    return b.model(feeds, x), feeds


def transformer(blocks=4, inner=1024, batch=2):
    b, x = Builder(), "x"
    for _ in range(blocks):
        q, k, v = (b("MatMul", x, weights(256, 256)) for _ in range(3))
        x = b("Add", x, b("Attention", q, k, v, q_num_heads=4, kv_num_heads=4))
        x = b("LayerNormalization", x, weights(256))
        hidden = b("Gelu", b("MatMul", x, weights(256, inner)))
        x = b("Add", x, b("MatMul", hidden, weights(inner, 256)))
    feeds = {"x": weights(batch, 256, 256)}
    return b.model(feeds, x), feeds


def costs(model, feeds):
    with staged(model, feeds) as (_, run):
        seconds = min(cpu_seconds(*run, "--no-cache", "--threads=1") for _ in range(2))
    bench = report("bench", model, feeds, "--no-cache", "--threads=1")
    return {"seconds": seconds, "peak": bench["peak_rss_mb"], "arena": bench["arena_mb"]}


@pytest.mark.slow
@pytest.mark.parametrize(("size", "index"), [("blocks", 0), ("inner", 1), ("batch", 2)])
@pytest.mark.parametrize("build", [residual_network, transformer])
def test_ten_times(build, size, index):
    usual, large = costs(*build()), costs(*build(**{size: 10 * build.__defaults__[index]}))
    growth = {name: round(large[name] / usual[name], 1) for name in usual}
    print(build.__name__, size, growth)
    assert max(growth.values()) <= 12
