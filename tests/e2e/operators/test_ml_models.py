"""The classifiers and regressors of ai.onnx.ml."""

import numpy as np
import pytest
from onnx import numpy_helper

from harness.oracle import check_node, check_refused

ML = "ai.onnx.ml"
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
X = np.random.default_rng(0).integers(-2, 3, (40, 3)).astype(np.float32)
HOLES = np.where(np.random.default_rng(1).random(X.shape) < 0.2, np.nan, X)


def numbers(count, low=-1.0):
    return np.random.default_rng(count).uniform(low, 1, count).tolist()


def tensor(values, dtype):
    return numpy_helper.from_array(np.array(values, dtype))


def check(op_type, x, attributes, **options):
    outputs = 2 if op_type.endswith("Classifier") else 1
    opset = 5 if op_type == "TreeEnsemble" else 3
    options = {"domain": ML, "opset": opset, "outputs": outputs, "dynamic": True} | options
    (check_refused if "saying" in options else check_node)(op_type, [x], **options, **attributes)


def linear(scores, labels):
    return {"coefficients": numbers(3 * scores), "intercepts": numbers(scores)} | labels


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(
    "model",
    [linear(1, {"classlabels_strings": ["no", "yes"]}), linear(3, {"classlabels_ints": [7, 5, 6]})],
)
def test_linear_classifier(model, transform):
    check("LinearClassifier", X, model | {"post_transform": transform})


@pytest.mark.parametrize(
    ("x", "targets", "transform"),
    [(X[0].astype(np.float32), 2, "SOFTMAX"), (X, 1, "LOGISTIC"), (X[:0], 1, "NONE")],
)
def test_linear_regressor(x, targets, transform):
    check("LinearRegressor", x, linear(targets, {"targets": targets, "post_transform": transform}))


def test_probit():
    x = np.array([[0.01], [0.2], [0.7], [0.999]], np.float32)
    check("LinearRegressor", x, {"coefficients": [1.0], "post_transform": "PROBIT"})


def svm(counts, kernel, probabilities=False):
    classes, vectors = len(counts), sum(counts)
    pairs = classes * (classes - 1) // 2
    return {
        "classlabels_ints": list(range(10, 10 + classes)),
        "vectors_per_class": counts,
        "support_vectors": numbers(3 * vectors),
        "coefficients": numbers((classes - 1) * vectors),
        "rho": numbers(pairs),
        "kernel_type": kernel,
        "kernel_params": [0.3, -0.5, 3.0],
    } | ({"prob_a": numbers(pairs, -3), "prob_b": numbers(pairs)} if probabilities else {})


@pytest.mark.parametrize(
    "model",
    [
        svm([2, 3, 1, 4], "POLY"),
        svm([2, 3, 1, 4], "RBF", probabilities=True),
        svm([2, 3], "SIGMOID", probabilities=True),
        svm([2, 3], "LINEAR"),
        svm([2, 3], "RBF") | {"post_transform": "LOGISTIC"},
        svm([2, 3], "RBF") | {"post_transform": "SOFTMAX"},
        svm([0, 0, 0], "LINEAR") | {"coefficients": numbers(9), "support_vectors": None},
    ],
)
def test_svm_classifier(model):
    check("SVMClassifier", X, model)


@pytest.mark.parametrize("attributes", [{}, {"one_class": 1}, {"n_supports": 0}])
def test_svm_regressor(attributes):
    model = {"n_supports": 3, "support_vectors": numbers(9), "coefficients": numbers(3)}
    kernel = {"kernel_type": "RBF", "kernel_params": [0.3, 0, 0], "rho": [0.1]}
    check("SVMRegressor", X, model | kernel | attributes)


def test_an_infinite_feature_is_far_from_every_support_vector():
    model = {"n_supports": 1, "support_vectors": [1.0, 2.0], "coefficients": [1.0], "rho": [0.5]}
    kernel = {"kernel_type": "RBF", "kernel_params": [0.3, 0, 0]}
    check("SVMRegressor", np.float32([[np.inf, 1], [1, -np.inf], [1, 1]]), model | kernel)


def forest(prefix, targets, low=-1.0):
    """Four full trees of depth 3, with every mode. Each leaf votes for one of `targets`."""
    random = np.random.default_rng(2)
    trees, ids = np.divmod(np.arange(60), 15)
    leaves = ids >= 7
    columns = {
        "nodes_treeids": trees,
        "nodes_nodeids": ids,
        "nodes_modes": np.where(leaves, "LEAF", random.choice(MODES, 60)),
        "nodes_featureids": random.integers(0, 3, 60),
        "nodes_values": random.integers(-1, 2, 60).astype(float),
        "nodes_truenodeids": np.where(leaves, 0, 2 * ids + 1),
        "nodes_falsenodeids": np.where(leaves, 0, 2 * ids + 2),
        "nodes_missing_value_tracks_true": random.integers(0, 2, 60),
        f"{prefix}_treeids": trees[leaves],
        f"{prefix}_nodeids": ids[leaves],
        f"{prefix}_ids": random.choice(targets, 32),
        f"{prefix}_weights": random.uniform(low, 1, 32) / 4,
    }
    return {name: column.tolist() for name, column in columns.items()}


REGRESSOR = forest("target", [0, 1, 2]) | {"n_targets": 3}
TWO = {"classlabels_int64s": [5, 7]}


@pytest.mark.parametrize("function", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_tree_regressor(function):
    check("TreeEnsembleRegressor", HOLES, REGRESSOR | {"aggregate_function": function})
    attributes = {"aggregate_function": function, "n_targets": 1, "base_values": [0.5]}
    check("TreeEnsembleRegressor", HOLES, forest("target", [0]) | attributes)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_features_at_and_beside_extreme_thresholds(dtype):
    limits = np.finfo(dtype)
    sizes = np.array([0, limits.smallest_subnormal, limits.tiny, 1, limits.max, np.inf], dtype)
    edges = np.concatenate([sizes, -sizes])
    with np.errstate(over="ignore"):
        x = np.concatenate([edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)])
    x = np.append(x, dtype(np.nan))[:, None]
    tests = [np.less_equal, np.less, np.greater_equal, np.greater, np.equal, np.not_equal]
    stumps = [(mode, edge, missing) for mode in range(6) for edge in edges for missing in (0, 1)]
    modes, splits, missing_is_true = zip(*stumps, strict=True)
    count = len(stumps)
    model = {
        "n_targets": count,
        "tree_roots": list(range(count)),
        "nodes_modes": tensor(modes, np.uint8),
        "nodes_featureids": [0] * count,
        "nodes_splits": tensor(splits, dtype),
        "nodes_missing_value_tracks_true": list(missing_is_true),
        "nodes_truenodeids": list(range(count)),
        "nodes_trueleafs": [1] * count,
        "nodes_falsenodeids": [count] * count,
        "nodes_falseleafs": [1] * count,
        "leaf_targetids": [*range(count), 0],
        "leaf_weights": tensor([1] * count + [0], dtype),
    }
    expected = np.hstack(
        [tests[m](x, edge) | (np.isnan(x) * missing) for m, edge, missing in stumps]
    )
    check("TreeEnsemble", x, model, oracle=[expected.astype(dtype)])


@pytest.mark.parametrize("rows", [1, 100, 601, 2000])
@pytest.mark.parametrize("votes", [3, 4, 10])
def test_leaves_that_vote_for_each_class(rows, votes):
    model = forest("class", [0]) | {"classlabels_int64s": list(range(10))}
    for name in ("class_treeids", "class_nodeids"):
        model[name] = np.repeat(model[name], votes).tolist()
    model |= {"class_ids": list(range(votes)) * 32, "class_weights": numbers(32 * votes)}
    check("TreeEnsembleClassifier", np.resize(HOLES, (rows, 3)), model)


def test_thresholds_keep_double_precision():
    exact = tensor(np.array(REGRESSOR["nodes_values"]) + 1e-12, np.float64)
    attributes = {"nodes_values": None, "nodes_values_as_tensor": exact}
    check("TreeEnsembleRegressor", X.astype(np.float64), REGRESSOR | attributes)


@pytest.mark.parametrize("transform", TRANSFORMS[:3])
@pytest.mark.parametrize(
    "model",
    [
        forest("class", [0], low=0) | TWO,
        forest("class", [0]) | TWO | {"base_values": [0.1]},
        forest("class", [1]) | TWO,
        forest("class", [0, 1, 2, 3]) | {"classlabels_strings": ["d", "c", "b", "a"]},
    ],
)
def test_tree_classifier(model, transform):
    check("TreeEnsembleClassifier", X.astype(np.int64), model | {"post_transform": transform})


def ensemble(dtype):
    """One tree whose root comes last."""
    return {
        "n_targets": 2,
        "tree_roots": [2],
        "nodes_modes": tensor([6, 6, 1], np.uint8),
        "nodes_featureids": [0, 1, 2],
        "nodes_splits": tensor([0, 0, 1], dtype),
        "nodes_missing_value_tracks_true": [1, 0, 1],
        "nodes_truenodeids": [0, 2, 0],
        "nodes_trueleafs": [1, 1, 0],
        "nodes_falsenodeids": [1, 3, 1],
        "nodes_falseleafs": [1, 1, 0],
        "membership_values": tensor([2, -2, 7, 0, 5, np.nan, 1, np.nan], dtype),
        "leaf_targetids": [0, 1, 1, 0],
        "leaf_weights": tensor([1, 2, 3, 4], dtype),
    }


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_tree_ensemble(dtype):
    a, b, c = HOLES.T[:, :, None]
    left = np.where(np.isin(a, [-2, 0, 2]) | np.isnan(a), [1, 0], [0, 2])
    expected = np.where(c >= 1, np.where(b == 1, [0, 3], [4, 0]), left)
    check("TreeEnsemble", HOLES.astype(dtype), ensemble(dtype), oracle=[expected.astype(dtype)])


@pytest.mark.parametrize(
    ("op_type", "model", "saying"),
    [
        ("LinearRegressor", {"coefficients": [1.0, 2]}, "2 features"),
        ("LinearRegressor", {"coefficients": [1.0, 2, 3], "targets": 2}, "coefficients"),
        ("SVMClassifier", svm([2, 3], "RBF") | {"coefficients": [1.0]}, "coefficients"),
        ("SVMClassifier", svm([2, 3], "RBF") | {"vectors_per_class": [5]}, "vectors_per_class"),
        ("TreeEnsembleRegressor", REGRESSOR | {"nodes_truenodeids": [0] * 60}, "cycle"),
        ("TreeEnsembleRegressor", REGRESSOR | {"nodes_truenodeids": [99] * 60}, "node 99"),
        ("TreeEnsembleRegressor", REGRESSOR | {"nodes_featureids": [3] * 60}, "4 features"),
        ("TreeEnsembleRegressor", REGRESSOR | {"nodes_featureids": [0]}, "60 values"),
        ("TreeEnsembleRegressor", REGRESSOR | {"n_targets": 2}, "target_ids"),
        ("TreeEnsemble", ensemble(np.float32) | {"nodes_truenodeids": [0, 4, 0]}, "holds 4"),
        ("TreeEnsemble", ensemble(np.float32) | {"nodes_truenodeids": [0, 2, 2]}, "cycle"),
        ("TreeEnsemble", ensemble(np.float32) | {"membership_values": None}, "too few sets"),
    ],
)
def test_refused(op_type, model, saying):
    check(op_type, X, model, saying=saying)
