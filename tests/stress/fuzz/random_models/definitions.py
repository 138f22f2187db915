"""Checks the operators' definitions, which compiled code and the evaluator share.

The evaluator runs the whole model. Another implementation then computes each node from the operands
that it had there.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx

from harness.comparison import is_alike
from random_models import engines
from random_models.case import Array, Case, Tensors
from random_models.cuts import cut, visible_results
from random_models.differences import FOREIGN, Difference, differences, is_beyond, unsettled
from random_models.engines import RefusedByOnnxRuntimeError
from random_models.known_differences import KNOWN_DIFFERENCES
from random_models.numbers import F16, FLOATS
from random_models.operators import ONE_RIGHT_RESULT, RANDOM
from random_models.references import run_reference, run_unsaturated
from random_models.variants import VARIANTS, settle_by_rounding
from random_models.verdict import Waivers

OPERAND_ULPS = 8
"""Another algorithm may give what is right for operands that are this far off."""


def shaken(feed: dict[str, Any], seed: int) -> dict[str, Any]:
    random = np.random.default_rng(seed)

    def shake(x: Array) -> Array:
        if x.dtype not in FLOATS:
            return x
        reach = (2 if x.dtype == F16 else OPERAND_ULPS) * float(np.finfo(x.dtype).eps)
        with np.errstate(all="ignore"):
            return np.array(x * (1 + reach * random.uniform(-1, 1, x.shape)), x.dtype)

    return {name: shake(x) if isinstance(x, np.ndarray) else x for name, x in feed.items()}


def settle_by_opinion(left: list[Difference], opinion: Tensors | None) -> int:
    """Settles the elements in which a second implementation agrees with onnxc."""
    count = 0
    for each in left:
        if opinion and is_alike(theirs := opinion[each.name], each.expected):
            agrees = ~is_beyond(theirs, each.expected, FOREIGN)
            if each.is_of_elements:
                count += each.settle(agrees)
            elif agrees.all():
                count, each.wrong = count + agrees.size, np.array(False)
    return count


def explain(
    node: onnx.NodeProto,
    alone: onnx.ModelProto,
    feed: dict[str, Any],
    left: list[Difference],
    waivers: Waivers,
) -> list[Difference]:
    """Gives those of the differences at a node that remain."""

    def variants() -> Iterator[Tensors]:
        run = engines.round_at_random(alone)
        for seed in range(VARIANTS):
            yield run(feed if node.op_type in ONE_RIGHT_RESULT else shaken(feed, seed))

    if node.op_type in RANDOM:
        waivers.waive("random numbers", sum(each.settle(np.array(True)) for each in left))
        return unsettled(left)
    # What follows judges the node alone, and so must not cover a bug in the whole model.
    (ours,) = engines.evaluate(alone, [feed])
    in_whole = {each.name: each.expected for each in left}
    if strays := differences({name: ours[name] for name in in_whole}, in_whole, FOREIGN):
        return strays
    count = settle_by_opinion(left, run_unsaturated(alone, feed))
    waivers.waive("ONNX Runtime saturates sums of bytes", count)
    for known in KNOWN_DIFFERENCES:
        if left := unsettled(left):
            waivers.waive(known.reason, known.settle(node, alone, feed, left))
    if left := unsettled(left):
        waivers.waive("rounding", settle_by_rounding(left, variants()))
    if left := unsettled(left):
        count = settle_by_opinion(left, run_reference(alone, feed))
        waivers.waive(f"ONNX's reference sides with onnxc at {node.op_type}", count)
    return unsettled(left)


def by_others(case: Case, runs: list[dict[str, Any]]) -> list[Tensors]:
    """ONNX Runtime's results for each node, or the reference's where it refuses one."""
    nodes = list(case.model.graph.node)
    try:
        whole = cut(case, nodes, runs[0])
        return engines.run_in_onnx_runtime(whole.model, [whole.feed(values) for values in runs])
    except RefusedByOnnxRuntimeError:
        results: list[Tensors] = [{} for _ in runs]
    for node in (node for node in nodes if visible_results(case, node)):
        alone = cut(case, [node], runs[0])
        for values, found in zip(runs, results, strict=True):
            try:
                found |= engines.run_in_onnx_runtime(alone.model, [alone.feed(values)])[0]
            except RefusedByOnnxRuntimeError:
                job = (alone.model, alone.feed(values))
                found |= run_unsaturated(*job) or run_reference(*job) or {}
    return results


def check_definitions(case: Case, evaluated: list[Tensors], waivers: Waivers) -> str:
    """`evaluated` has every result of each run. Gives the first error, or nothing."""
    runs = [inputs | ours for inputs, ours in zip(case.runs, evaluated, strict=True)]
    for run, (values, theirs) in enumerate(zip(runs, by_others(case, runs), strict=True)):
        for node in case.model.graph.node:
            names = visible_results(case, node)
            waivers.elements += (size := sum(values[name].size for name in names))
            if any(name not in theirs for name in names):
                waivers.waive(f"nothing else runs this {node.op_type}", size)
            elif left := differences({name: theirs[name] for name in names}, values, FOREIGN):
                alone = cut(case, [node], values)
                if left := explain(node, alone.model, alone.feed(values), left, waivers):
                    kind = f"others differ from the evaluator at {node.op_type}"
                    return f"{kind}: {left[0]}, in run {run}"
    return ""
