"""Disagreement with the float32 model, as a mean over samples. It uses nothing of onnxc's."""

from collections.abc import Sequence

import numpy as np


def log_softmax(scores: np.ndarray) -> np.ndarray:
    shifted = scores - scores.max(-1, keepdims=True)
    logs: np.ndarray = shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
    return logs


def divergence(reference: np.ndarray, other: np.ndarray) -> float:
    p, q = log_softmax(reference), log_softmax(other)
    return float((np.exp(p) * (p - q)).sum(-1).mean())


def cosine(reference: np.ndarray, other: np.ndarray) -> float:
    lengths = np.linalg.norm(reference, axis=-1) * np.linalg.norm(other, axis=-1)
    return float(((reference * other).sum(-1) / lengths).mean())


def agreement(
    kind: str, references: Sequence[np.ndarray], outputs: Sequence[np.ndarray]
) -> dict[str, float]:
    """The "loss", with "top1" for scores, or "pooled_cosine" for embeddings of unpadded tokens.

    Raises ValueError for outputs that cannot be judged.
    """
    pairs = [
        (a.astype(np.float64), b.astype(np.float64))
        for a, b in zip(references, outputs, strict=True)
    ]
    if any(a.shape != b.shape or not np.isfinite(b).all() for a, b in pairs):
        raise ValueError("an output has the wrong shape, or is not finite")
    if kind == "scores":
        return {
            "loss": float(np.expm1(np.mean([divergence(a, b) for a, b in pairs]))),
            "top1": float(np.mean([np.mean(a.argmax(-1) == b.argmax(-1)) for a, b in pairs])),
        }
    return {
        "loss": float(1 - np.mean([cosine(a, b) for a, b in pairs])),
        "pooled_cosine": float(np.mean([cosine(a.mean(-2), b.mean(-2)) for a, b in pairs])),
    }
