"""The operators of ai.onnx.ml."""

from typing import Any

import numpy as np
from onnx import numpy_helper

from random_models.builder import Builder, Value
from random_models.node_generators import Generators
from random_models.node_generators.operands import finite
from random_models.node_generators.text import WORDS, words
from random_models.numbers import F32, I64, U8
from random_models.sizes import fixed, replaced

LABELS = [7, 2, 5]


def rows(g: Builder) -> tuple[Value, int]:
    x = g.pick(ranks=(2,), static=[1])
    return x, fixed(x.shape[1])


def numbers(g: Builder, count: int, terms: int = 1) -> list[float]:
    return list(map(float, g.numbers.normal(F32, (count,), terms**-0.5)))


def features(g: Builder) -> None:
    (x, width), kind = rows(g), g.randrange(6)
    if kind == 0:
        g.op("ai.onnx.ml:Scaler", x, scale=numbers(g, width), offset=numbers(g, width))
    elif kind == 1:
        g.op("ai.onnx.ml:Normalizer", x, norm=g.choice(("L1", "L2")))
    elif kind == 2:
        columns = [g.randrange(width) for _ in range(3)]
        g.op("ai.onnx.ml:ArrayFeatureExtractor", x, columns, shape=replaced(x.shape, 1, 3))
    elif kind == 3:
        g.op("ai.onnx.ml:Binarizer", x, threshold=0.5)
    elif kind == 4:
        missing, fills = g.choice((np.nan, 0.0)), numbers(g, width)
        g.op("ai.onnx.ml:Imputer", x, imputed_value_floats=fills, replaced_value_float=missing)
    else:
        widths = [width, g.randint(1, 9)]
        shape = replaced(x.shape, 1, sum(widths))
        g.op("ai.onnx.ml:FeatureVectorizer", x, x, inputdimensions=widths, shape=shape)


def categories(g: Builder) -> None:
    shape, kind = (g.size((1, 3, 8), 1), g.randint(1, 3)), g.randrange(3)
    x, names = words(g, shape), g.sample(WORDS, len(LABELS))
    if kind == 0:
        g.op("ai.onnx.ml:CategoryMapper", x, cats_strings=names, cats_int64s=LABELS, dtype=I64)
    elif kind == 1:
        values = numbers(g, len(names))
        g.op("ai.onnx.ml:LabelEncoder", x, keys_strings=names, values_floats=values, dtype=F32)
    else:
        shape_of_codes = (*shape, len(names))
        g.op("ai.onnx.ml:OneHotEncoder", x, cats_strings=names, dtype=F32, shape=shape_of_codes)


def maps(g: Builder) -> None:
    kind = g.randrange(3)
    if kind == 0:
        x, width = rows(g)
        g.output(g.opaque("ai.onnx.ml:ZipMap", x, classlabels_int64s=g.sample(range(width), width)))
        return
    items = g.map_input(g.sample(range(8), g.randint(1, 6)))
    if kind == 1:
        g.op("ai.onnx.ml:CastMap", items, map_form="SPARSE", max_map=9, dtype=F32, shape=(1, 9))
    else:
        keys = g.sample(range(9), 9)
        g.op("ai.onnx.ml:DictVectorizer", items, int64_vocabulary=keys, dtype=F32, shape=(1, 9))


def classify(g: Builder, op: str, x: Value, **attributes: Any) -> None:
    results = [(I64, x.shape[:1]), (F32, replaced(x.shape, 1, len(LABELS)))]
    g.node(f"ai.onnx.ml:{op}", [x], results, **attributes)


def linear_model(g: Builder) -> None:
    x, width = rows(g)
    model: dict[str, Any] = {
        "coefficients": numbers(g, 3 * width, width),
        "intercepts": numbers(g, 3),
    }
    if g.chance(0.5):
        g.op("ai.onnx.ml:LinearRegressor", x, targets=3, shape=replaced(x.shape, 1, 3), **model)
    else:
        transform = g.choice(("NONE", "SOFTMAX", "LOGISTIC"))
        x = finite(g, x)  # Scores of NaN have no best class.
        classify(
            g, "LinearClassifier", x, classlabels_ints=LABELS, post_transform=transform, **model
        )


def support_vectors(g: Builder) -> None:
    x, width = rows(g)
    model: dict[str, Any] = {
        "support_vectors": numbers(g, 6 * width, width),
        "kernel_type": g.choice(("LINEAR", "POLY", "RBF", "SIGMOID")),
        "kernel_params": [1 / width, 0.5, 2.0],
    }
    if g.chance(0.5):
        model |= {"n_supports": 6, "coefficients": numbers(g, 6), "rho": numbers(g, 1)}
        g.op("ai.onnx.ml:SVMRegressor", x, shape=replaced(x.shape, 1, 1), **model)
    else:
        model |= {
            "vectors_per_class": [1, 3, 2],
            "coefficients": numbers(g, 12),
            "rho": numbers(g, 3),
        }
        classify(g, "SVMClassifier", x, classlabels_ints=LABELS, **model)


def trees(g: Builder) -> None:
    """Stumps. Opset 5 has one operator in place of the two older ones."""
    (x, width), count = rows(g), 3 * g.randint(1, 2)
    columns, modes = g.choices(range(width), k=count), g.choices(range(6), k=count)
    splits, votes = g.choices((0.0, 0.5, -1.0), k=count), numbers(g, 2 * count)
    missing, targets = g.choices((0, 1), k=count), [leaf // 2 % 3 for leaf in range(2 * count)]
    shape = replaced(x.shape, 1, 3)
    if g.ml_opset == 5:
        g.op(
            "ai.onnx.ml:TreeEnsemble",
            x,
            n_targets=3,
            tree_roots=list(range(count)),
            nodes_modes=numpy_helper.from_array(np.array(modes, U8)),
            nodes_featureids=columns,
            nodes_splits=numpy_helper.from_array(np.array(splits, F32)),
            nodes_missing_value_tracks_true=missing,
            nodes_truenodeids=list(range(0, 2 * count, 2)),
            nodes_falsenodeids=list(range(1, 2 * count, 2)),
            nodes_trueleafs=[1] * count,
            nodes_falseleafs=[1] * count,
            leaf_targetids=targets,
            leaf_weights=numpy_helper.from_array(np.array(votes, F32)),
            shape=shape,
        )
        return

    def at_roots(values: list[Any], at_leaves: Any) -> list[Any]:
        return [each for value in values for each in (value, at_leaves, at_leaves)]

    tests = [f"BRANCH_{('LEQ', 'LT', 'GTE', 'GT', 'EQ', 'NEQ')[mode]}" for mode in modes]
    kind = g.choice(("target", "class"))
    model: dict[str, Any] = {
        "nodes_treeids": [node // 3 for node in range(3 * count)],
        "nodes_nodeids": [0, 1, 2] * count,
        "nodes_featureids": at_roots(columns, 0),
        "nodes_modes": at_roots(tests, "LEAF"),
        "nodes_values": at_roots(splits, 0.0),
        "nodes_missing_value_tracks_true": at_roots(missing, 0),
        "nodes_truenodeids": [1, 0, 0] * count,
        "nodes_falsenodeids": [2, 0, 0] * count,
        f"{kind}_treeids": [leaf // 2 for leaf in range(2 * count)],
        f"{kind}_nodeids": [1, 2] * count,
        f"{kind}_ids": targets,
        f"{kind}_weights": votes,
    }
    if kind == "target":
        g.op("ai.onnx.ml:TreeEnsembleRegressor", x, n_targets=3, shape=shape, **model)
    else:
        classify(g, "TreeEnsembleClassifier", x, classlabels_int64s=LABELS, **model)


GENERATORS: Generators = {
    features: 0.35,
    categories: 0.1,
    maps: 0.1,
    linear_model: 0.1,
    support_vectors: 0.1,
    trees: 0.15,
}
