"""Products of matrices."""

from random_models.builder import AWKWARD_SIZES, Builder, Value
from random_models.node_generators import Generators
from random_models.node_generators.elementwise import epilogue
from random_models.node_generators.operands import of_shape, thinned, transpose, weights
from random_models.numbers import F16, F32, F64, I32, I64
from random_models.sizes import Shape, Size, broadcast, most, product, replaced


def column_count(g: Builder, x: Value) -> Size:
    has_many_rows = most(product(x.shape[:-1])) > 200
    return g.choice((1, 2, 3, 8)) if has_many_rows else g.size(AWKWARD_SIZES)


def matmul(g: Builder) -> None:
    x = g.pick((F32, F16, F64, I32, I64), range(1, 5), may_be_empty=True)
    depth, columns = x.shape[-1], column_count(g, x)
    if g.chance(0.08):
        g.op("MatMul", x, weights(g, (depth,), depth, x.dtype), shape=x.shape[:-1])
        return
    batch: Shape = thinned(g, x.shape[:-2]) if g.chance(0.4) else ()
    shape = (*batch, depth, columns)
    right = weights(g, shape, depth, x.dtype) if g.chance(0.6) else of_shape(g, shape, x.dtype)
    assert broadcast(batch, x.shape[:-2]) == x.shape[:-2]
    epilogue(g, g.op("MatMul", x, right, shape=replaced(x.shape, -1, columns)), -1)


def long_matmul(g: Builder) -> None:
    """Sums that are cut into blocks, or more rows or columns than one task takes."""
    sizes = [g.long_size(260, 1100), g.size(), g.size((1, 3, 7, 17))]
    rows, depth, columns = g.sample(sizes, 3)
    right = weights(g, (depth, columns), depth)
    epilogue(g, g.op("MatMul", of_shape(g, (rows, depth)), right, shape=(rows, columns)), -1)


def one_row(g: Builder) -> None:
    depth = g.choice((*AWKWARD_SIZES, 100, 128, 300))
    columns = g.choice((*AWKWARD_SIZES, 96, 130, 200))
    if g.chance(0.75):
        x, right = of_shape(g, (1, depth)), weights(g, (depth, columns), depth)
    else:  # As the keys of attention lie.
        heads, depth = g.randint(1, 3), g.choice((16, 32, 48))
        x = of_shape(g, (heads, 1, depth))
        right = transpose(g, g.input(F32, (heads, g.size(), depth)), [0, 2, 1])
    epilogue(g, g.op("MatMul", x, right, shape=(*x.shape[:-1], right.shape[-1])), -1)


def gemm(g: Builder) -> None:
    x = g.pick(ranks=(2,))
    turn_left, turn_right = g.flag(0.3), g.flag()
    rows, depth = x.shape[::-1] if turn_left else x.shape
    columns = g.choice(AWKWARD_SIZES) if most(rows) < 200 else 3
    right = weights(g, (columns, depth) if turn_right else (depth, columns), depth)
    bias = weights(g, thinned(g, (rows, columns))) if g.chance(0.7) else None
    factors = {"alpha": g.choice((1.0, 0.5)), "beta": g.choice((1.0, -2.0))}
    operands = [x, right, bias]
    results = [(F32, (rows, columns))]
    (y,) = g.node("Gemm", operands, results, False, transA=turn_left, transB=turn_right, **factors)
    epilogue(g, y, -1)


def einsum(g: Builder) -> None:
    x = g.pick(ranks=range(1, 5))
    sizes: dict[str, Size] = dict(zip("abcd", x.shape, strict=False))
    left = "".join(sizes)
    sizes["z"] = g.choice((1, 2, 3, 5))
    right = "".join(g.sample(list(sizes), g.randint(1, min(len(sizes), 3))))
    letters = sorted({*left, *right})
    result = "".join(g.sample(letters, g.randint(0, len(letters))))
    terms = product(tuple(sizes[letter] for letter in letters if letter not in result))
    y = weights(g, tuple(sizes[letter] for letter in right), terms)
    shape = tuple(sizes[letter] for letter in result)
    g.op("Einsum", x, y, equation=f"{left},{right}->{result}", shape=shape)


def experts(g: Builder) -> None:
    g.opset = 29
    x, groups, turned = g.pick(ranks=(2,), static=[1]), g.randint(1, 4), g.flag()
    depth, columns, chosen = x.shape[1], g.randint(1, 9), (x.shape[0], g.randint(1, 2))
    w = weights(g, (groups, columns, depth) if turned else (groups, depth, columns), depth)
    indices = g.given(I64, chosen, lambda s: g.numbers.integers(I64, s, 0, groups - 1))
    bias = weights(g, (groups, columns)) if g.chance(0.5) else None
    g.op("GroupedMatMul", x, w, indices, bias, transB=turned, shape=(*chosen, columns))


GENERATORS: Generators = {matmul: 3, long_matmul: 0.3, gemm: 0.8, einsum: 0.7, experts: 0.05}
