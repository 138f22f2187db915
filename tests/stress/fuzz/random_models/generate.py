"""Makes the model of a seed."""

from random_models.builder import Builder
from random_models.case import FIRST_WITH_PRECISIONS, Case
from random_models.node_generators import (
    classical,
    contractions,
    control,
    elementwise,
    fused,
    indexing,
    irregular,
    networks,
    old_opset,
    quantised,
    quantised_contrib,
    reductions,
    sequence_layers,
    text,
    views,
    windows,
)

LENGTHS = {(6, 12): 75, (13, 30): 22, (31, 100): 3}
"""Numbers of nodes, and how often each range is chosen. Compile time grows with them."""

GENERATORS = {
    **elementwise.GENERATORS,
    **views.GENERATORS,
    **indexing.GENERATORS,
    **reductions.GENERATORS,
    **contractions.GENERATORS,
    **windows.GENERATORS,
    **fused.GENERATORS,
    **quantised.GENERATORS,
    **quantised_contrib.GENERATORS,
    **sequence_layers.GENERATORS,
    **control.GENERATORS,
    **irregular.GENERATORS,
    **text.GENERATORS,
    **classical.GENERATORS,
}
"""Each adds a few nodes to a model. The numbers say how often each is chosen."""

OPENINGS = {
    None: 62,
    reductions.long_columns: 5.5,
    reductions.running_total: 1,
    contractions.one_row: 4,
    windows.wide_convolution: 11,
    windows.large_convolution: 1,
    windows.wide_transposed_convolution: 1.5,
    windows.parallel_convolutions: 1.5,
    windows.grouped_convolution: 2,
    sequence_layers.attention: 2,
    quantised.rounded_block_weights: 7,
}
"""Some fast paths take only shapes that seldom come about, so a model may start with one."""


LAYERS = {
    networks.transformer_block: 4,
    networks.residual_block: 2,
    networks.inverted_residual_block: 2,
    contractions.matmul: 1,
    contractions.long_matmul: 0.5,
    contractions.one_row: 1,
    contractions.gemm: 1,
    windows.convolution: 1.5,
    windows.grouped_convolution: 1.5,
    windows.wide_convolution: 0.5,
    sequence_layers.attention: 2,
}
"""What a model starts with if it is to have a precision map."""


def generate(seed: int) -> Case:
    g, generators = Builder(seed), GENERATORS
    if seed >= FIRST_WITH_PRECISIONS:
        g.choices(list(LAYERS), list(LAYERS.values()))[0](g)
        for _ in range(g.randint(0, 5)):
            g.choices(list(generators), list(generators.values()))[0](g)
        return g.finish()
    (lengths,) = g.choices(list(LENGTHS), list(LENGTHS.values()))
    (opening,) = g.choices(list(OPENINGS), list(OPENINGS.values()))
    if opening:
        opening(g)
    elif g.chance(0.03):
        generators = old_opset.GENERATORS
    wanted = g.randint(*lengths)
    while g.node_count < wanted:
        g.choices(list(generators), list(generators.values()))[0](g)
    return g.finish()
