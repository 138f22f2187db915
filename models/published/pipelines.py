"""Trains small scikit-learn pipelines, and converts them with skl2onnx.

Each NAME.onnx comes with NAME.npy: inputs that it was not trained on.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn import datasets, ensemble, svm
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

Samples = tuple[np.ndarray, np.ndarray]
"""Inputs and their targets."""

TOPICS = {
    "cooking": "Simmer the onions, add crème fraîche and bake for 20 minutes in a hot oven",
    "sailing": "Reef the mainsail, watch the tide and tack before the wind shifts to the NORTH",
    "music": "Tune the viola, count a bar of 12 and play the étude softly in a minor key",
}


def table(load: Callable[..., Samples], missing: float = 0.0) -> Samples:
    x, y = load(return_X_y=True)
    x[np.random.default_rng(0).random(x.shape) < missing] = np.nan
    return x.astype(np.float32), y


def documents() -> Samples:
    """Each is mostly words of its topic."""
    random = np.random.default_rng(0)
    all_words = " ".join(TOPICS.values()).split()
    topics = random.choice(list(TOPICS), 200)
    texts = [
        " ".join([*random.choice(TOPICS[topic].split(), 9), *random.choice(all_words, 4)])
        for topic in topics
    ]
    return np.array(texts), topics


def pipelines() -> dict[str, tuple[Any, ...]]:
    """Name -> samples, and then the steps."""
    digits, wine = table(datasets.load_digits), table(datasets.load_wine, missing=0.05)
    cancer, diabetes = table(datasets.load_breast_cancer), table(datasets.load_diabetes)
    words = TfidfVectorizer(ngram_range=(1, 2), stop_words=["the", "and"], sublinear_tf=True)
    letters = TfidfVectorizer(analyzer="char", ngram_range=(1, 3))
    return {
        "forest": (digits, ensemble.RandomForestClassifier(50)),
        "forest-binary": (cancer, ensemble.RandomForestClassifier(20)),
        "forest-regression": (diabetes, ensemble.RandomForestRegressor(20)),
        "boosting-binary": (cancer, ensemble.GradientBoostingClassifier(n_estimators=20)),
        "svm": (wine, SimpleImputer(), StandardScaler(), svm.SVC(probability=True)),
        "svm-votes": (digits, Normalizer(), svm.SVC(kernel="poly")),
        "svm-binary": (cancer, StandardScaler(), svm.SVC()),
        "svm-regression": (diabetes, StandardScaler(), svm.SVR()),
        "ridge": (diabetes, Ridge()),
        "tfidf-words": (documents(), words, LogisticRegression()),
        "tfidf-letters": (documents(), letters, LogisticRegression(C=10)),
    }


def write_pipelines(folder: Path) -> None:
    np.random.seed(0)  # What estimators draw from.
    for name, ((x, y), *steps) in pipelines().items():
        pipeline = make_pipeline(*steps).fit(x[::2], y[::2])
        if x.dtype.kind == "U":
            types = [("X", StringTensorType([None]))]
            # The default, en_US.UTF-8, is one that ONNX Runtime may not find installed.
            options = {TfidfVectorizer: {"locale": "C.UTF-8"}}
            model = to_onnx(pipeline, initial_types=types, options=options)
        else:
            model = to_onnx(pipeline, x[:1])
        (folder / f"{name}.onnx").write_bytes(model.SerializeToString())
        np.save(folder / f"{name}.npy", x[1::2])


def write_forests(folder: Path) -> None:
    """Default forests of 100 trees: small trees with ten classes, and deep ones with two."""
    np.random.seed(0)
    made_up = datasets.make_classification(20_000, 30, n_informative=15, flip_y=0.05)
    for name, (x, y) in {"digits": table(datasets.load_digits), "deep": made_up}.items():
        x = x.astype(np.float32)
        forest = ensemble.RandomForestClassifier().fit(x[::2], y[::2])
        model = to_onnx(forest, x[:1], options={"zipmap": False})
        (folder / f"{name}.onnx").write_bytes(model.SerializeToString())
        # In a tie, ONNX Runtime's label depends on how many threads took the sums.
        second, best = np.sort(forest.predict_proba(x[1::2])).T[-2:]
        np.save(folder / f"{name}.npy", x[1::2][best - second > 1e-3])
