"""A node generator adds a node, or a pattern of nodes, that is valid in both runs of a model."""

from collections.abc import Callable

from random_models.builder import Builder

Generators = dict[Callable[[Builder], object], float]
