"""Runs a case in all three ways, and decides whether the differences are bugs."""

from collections.abc import Callable

import onnxc
from random_models import engines
from random_models.case import Case, Tensors
from random_models.cuts import with_every_result
from random_models.definitions import check_definitions
from random_models.differences import STRICT, differences, unsettled
from random_models.engines import Mutant, Setup
from random_models.kernel_generators import generator_of
from random_models.numbers import F16
from random_models.operators import RANDOM, all_nodes, name_of
from random_models.variants import VARIANTS, settle_by_rounding
from random_models.verdict import Verdict, Waivers


def check_code(
    case: Case,
    compiled: list[Tensors],
    evaluated: list[Tensors],
    waivers: Waivers,
    setup: Setup | None = None,
) -> str:
    """Gives the first error, or nothing."""
    drawn = {node.output[0] for node in case.model.graph.node if node.op_type in RANDOM}
    for run, (inputs, found) in enumerate(zip(case.runs, compiled, strict=True)):
        waivers.elements += sum(array.size for array in found.values())
        left = differences(found, evaluated[run], STRICT)
        if computed := [each for each in left if each.name not in drawn]:
            rounded = engines.round_at_random(case.model, setup)
            variants = (rounded(inputs) for _ in range(VARIANTS))
            waivers.waive("rounding", settle_by_rounding(computed, variants))
        if left := unsettled(left):
            return f"compiled code differs from the evaluator: {left[0]}, in run {run}"
    return ""


def judge(
    case: Case,
    setup: Setup,
    mutant: Mutant | None = None,
    on_stage: Callable[[str], None] = lambda _: None,
) -> Verdict:
    nodes = all_nodes(case.model)
    verdict = Verdict(
        operators=set(map(name_of, nodes)), kinds_of_data=case.kinds_of_data, nodes=len(nodes)
    )

    def enter(name: str) -> str:
        on_stage(name)
        return name

    stage = enter("the compiler")
    try:
        run, kernels = engines.compile_model(case.model, setup, mutant)
        verdict.generators = {generator_of(kernel, setup.on_gpu) for kernel in kernels}
        stage = enter("compiled code")
        compiled = [run(inputs) for inputs in case.runs]
        stage = enter("the evaluator")
        if setup.precisions is not None:
            verdict.precisions = engines.precisions_in(case.model, setup.target, setup.precisions)
            evaluated = engines.evaluate(case.model, case.runs, setup)
            verdict.failure = check_code(case, compiled, evaluated, verdict.in_code, setup)
            return verdict
        evaluated = every_result = engines.evaluate(with_every_result(case), case.runs)
        # Unless it is shown, a float16 need not be rounded.
        if setup.on_gpu or F16 in case.dtypes.values():
            evaluated = engines.evaluate(case.model, case.runs, setup)
        verdict.failure = check_code(case, compiled, evaluated, verdict.in_code, setup)
        if not verdict.failure:
            stage = enter("the check of definitions")
            verdict.failure = check_definitions(case, every_result, verdict.in_definitions)
    except onnxc.Error as error:
        verdict.failure = f"{error.kind} in {stage}: {error}"
    return verdict
