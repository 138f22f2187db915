"""Makes the model of a seed."""

from random_models.builder import Builder
from random_models.case import Case
from random_models.recipes import (
    contractions,
    control,
    elementwise,
    fused,
    indexing,
    irregular,
    quantised,
    quantised_contrib,
    reductions,
    sequence_layers,
    views,
    windows,
)

FEWEST_NODES = 5
MOST_NODES = 50

RECIPES = {
    **elementwise.RECIPES,
    **views.RECIPES,
    **indexing.RECIPES,
    **reductions.RECIPES,
    **contractions.RECIPES,
    **windows.RECIPES,
    **fused.RECIPES,
    **quantised.RECIPES,
    **quantised_contrib.RECIPES,
    **sequence_layers.RECIPES,
    **control.RECIPES,
    **irregular.RECIPES,
}
"""Each adds a few nodes to a model. The numbers say how often each is chosen."""

OPENINGS = {
    None: 68,
    reductions.long_columns: 5,
    reductions.running_total: 1,
    contractions.one_row: 4,
    windows.wide_convolution: 11.5,
    windows.grouped_convolution: 2,
    quantised.rounded_block_weights: 6.5,
}
"""Some generators take only shapes that seldom come about, so a model may start with one."""


def generate(seed: int) -> Case:
    g = Builder(seed)
    while True:
        # Most models are small: compile time grows with their size, and faults need few nodes.
        wanted = g.randint(FEWEST_NODES, MOST_NODES if g.chance(0.05) else 7)
        (opening,) = g.choices(list(OPENINGS), list(OPENINGS.values()))
        if opening:
            opening(g)
        while g.node_count < wanted:
            g.choices(list(RECIPES), list(RECIPES.values()))[0](g)
        if g.node_count <= MOST_NODES:
            return g.finish()
        g = Builder(g.getrandbits(63))
