"""If, Loop and Scan, whose bodies read values around them and may nest; sequences and optionals."""

import numpy as np

from random_models.builder import Builder, Operand, Value
from random_models.node_generators import Generators
from random_models.node_generators.elementwise import activate
from random_models.node_generators.operands import (
    END,
    of_shape,
    scalar,
    thinned,
    transpose,
    weights,
)
from random_models.node_generators.reductions import reduce_over
from random_models.numbers import BOOL, F32, I64
from random_models.sizes import most, product, replaced


def transform(g: Builder, x: Value) -> Value:
    """Something of the type and shape of `x`: that itself, a view, or a new tensor."""
    kind = g.randrange(10)
    if kind == 0:
        return x
    if kind == 1 and x.rank:
        return g.op("Slice", x, [-1], [-END], [g.axis(x)], [-1])
    if kind == 2 and x.rank and most(x.shape[-1]) < 70:
        return g.op("MatMul", x, weights(g, x.shape[-1:] * 2, x.shape[-1]))
    if kind == 3 and x.rank:
        return g.op("Sub", x, reduce_over(g, "ReduceMean", x, [g.randrange(x.rank)]))
    if kind == 4 and x.rank > 1:
        order = g.sample(range(x.rank), x.rank)
        turned = g.op("Tanh", transpose(g, x, order))
        return transpose(g, turned, [order.index(axis) for axis in range(x.rank)])
    if kind == 5 and g.chance(0.5):
        return g.choice((choose, iterate))(g, x)
    if kind < 8:
        return g.op(g.choice(("Add", "Sub")), x, of_shape(g, thinned(g, x.shape)))
    return activate(g, x)


def choose(g: Builder, x: Value) -> Value:
    if g.chance(0.7):
        condition = g.given(BOOL, (), lambda s: g.numbers.data(BOOL, s))
    else:
        size = g.op("Size", x, dtype=I64, shape=(), hidden=True)
        condition = g.op("Less", size, scalar(I64, most(product(x.shape))), dtype=BOOL, hidden=True)
    then, otherwise = (g.body([], lambda: [transform(g, x)]) for _ in range(2))
    return g.op("If", condition, then_branch=then, else_branch=otherwise, dtype=F32, shape=x.shape)


def iterate(g: Builder, x: Value) -> Value:
    """Two states, which may change places, and at times a result of each trip."""
    trips, stops_early, collects = g.randint(0, 3), g.chance(0.3), g.chance(0.4)
    trip, going = g.declare(I64, ()), g.declare(BOOL, ())
    first, second = g.declare(F32, x.shape), g.declare(F32, x.shape)

    def fill() -> list[Value]:
        goes_on = going
        if stops_early:
            goes_on = g.op("Less", trip, scalar(I64, trips - 1), dtype=BOOL, hidden=True)
        new = transform(g, g.offer(first))
        if g.chance(0.3):
            new = g.op("Add", new, g.op("Cast", trip, to=1, dtype=F32))
        other = g.choice((first, second, x))
        return [goes_on, *g.sample([new, other], 2), *[new] * (collects and trips > 0)]

    limit = trips + (stops_early and trips > 0)
    operands: list[Operand] = [
        g.given(I64, (), lambda _: scalar(I64, limit)),
        np.array(True),
        x,
        of_shape(g, x.shape),
    ]
    results = [(F32, x.shape)] * 2 + [(F32, (trips, *x.shape))] * (collects and trips > 0)
    return g.node("Loop", operands, results, body=g.body([trip, going, first, second], fill))[0]


def branch(g: Builder) -> None:
    choose(g, g.pick(ranks=range(5)))


def loop(g: Builder) -> None:
    iterate(g, g.pick(ranks=range(5)))


def growing_loop(g: Builder) -> None:
    """A state whose shape changes from trip to trip."""
    x, trips = g.pick(ranks=range(1, 4)), g.randint(1, 3)
    axis = g.axis(x)
    trip, going, state = g.declare(I64, ()), g.declare(BOOL, ()), g.declare(F32, x.shape)

    def fill() -> list[Value]:
        return [going, g.op("Concat", g.op("Neg", state, hidden=True), x, axis=axis, hidden=True)]

    shape = replaced(x.shape, axis, x.shape[axis] * (trips + 1))
    body = g.body([trip, going, state], fill)
    g.op("Loop", scalar(I64, trips), np.array(True), x, body=body, dtype=F32, shape=shape)


def scan(g: Builder) -> None:
    x = g.pick(ranks=range(2, 5))
    axis = min(range(x.rank), key=lambda each: most(x.shape[each]) * g.uniform(1, 4))
    shape, new_axis = replaced(x.shape, axis), g.randrange(x.rank)
    state, element = g.declare(F32, shape), g.declare(F32, shape)

    def fill() -> list[Value]:
        new = g.op("Add", g.op("Mul", state, scalar(F32, 0.5)), transform(g, element))
        return [new, g.choice((new, state, element))]

    g.node(
        "Scan",
        [of_shape(g, shape), x],
        [(F32, shape), (F32, (*shape[:new_axis], x.shape[axis], *shape[new_axis:]))],
        body=g.body([state, element], fill),
        num_scan_inputs=1,
        scan_input_axes=[axis],
        scan_input_directions=[g.flag()],
        scan_output_axes=[new_axis],
        scan_output_directions=[g.flag()],
    )


def container(g: Builder) -> None:
    x, kind = g.pick(ranks=range(1, 5)), g.randrange(5)
    if kind == 0:
        optional = g.opaque("Optional", x)
        g.op("OptionalHasElement", optional, dtype=BOOL)
        g.op("OptionalGetElement", optional, dtype=F32, shape=x.shape)
    elif kind == 1:
        axis = g.axis(x)
        pieces = g.opaque("SplitToSequence", x, axis=axis)
        g.op("SequenceAt", pieces, scalar(I64, -1), dtype=F32, shape=replaced(x.shape, axis, 1))
    elif kind == 2:
        items = g.opaque("SequenceEmpty")
        for item in (x, transform(g, x)):
            items = g.opaque("SequenceInsert", items, item)
        rest = g.opaque("SequenceErase", items, scalar(I64, g.randint(-2, 1)))
        g.op("SequenceLength", rest, dtype=I64)
        g.op("SequenceAt", rest, scalar(I64, 0), dtype=F32, shape=x.shape)
    elif kind == 3:
        pair, item = g.opaque("SequenceConstruct", x, transform(g, x)), g.declare(F32, x.shape)
        mapped = g.opaque("SequenceMap", pair, body=g.body([item], lambda: [activate(g, item)]))
        g.op("ConcatFromSequence", mapped, axis=0, new_axis=1, dtype=F32, shape=(2, *x.shape))
    else:
        pair = g.opaque("SequenceConstruct", x, transform(g, x))
        three = g.opaque("SequenceInsert", pair, x, scalar(I64, 1))
        g.op("ConcatFromSequence", three, axis=0, new_axis=1, dtype=F32, shape=(3, *x.shape))


GENERATORS: Generators = {branch: 1.2, loop: 1, growing_loop: 0.2, scan: 0.6, container: 0.5}
