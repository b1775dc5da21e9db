"""Makes dispatches and rewrites again from what a store holds, if that is safe and allowed."""

from collections.abc import Iterable

from candidates.allowed import Allowed, Precision
from candidates.errors import UntunableError
from candidates.problem import Problem
from candidates.recipes.lowering import recipe_knobs
from candidates.rewrites.method import Rewrite
from candidates.rewrites.reading import rewrites_in
from candidates.spec.soundness import why_unsound
from tuner.extraction.problems import read_partial_sum, read_problems
from tuner.extraction.stages import Stages
from tuner.program.dispatch import Dispatch
from tuner.store import StoredDispatch, StoredRewrite
from tuner.store.untrusted.programs import why_unsafe_config, why_unsafe_dispatch, why_unsafe_ir

WITHOUT_DIGESTS = (
    "an earlier iree-tune stored the rewrite without its kernels' digests; "
    "`iree-tune upgrade` on its input confirms it again"
)


def why_not_allowed(config: str, allowed: Allowed) -> str | None:
    """Holds a stored win to the options of the command that would use it."""
    if (knobs := recipe_knobs(config)) is None:
        return None
    if not allowed.recipes:
        return "its win is a recipe; run `iree-tune tune --no-recipes` for a plain one"
    precision = Precision[str(knobs.get("precision", Precision.native.name))]
    if precision > allowed.precision:
        return f"its win needs --allow-{precision.name}"
    return None


def why_refused(config: str, allowed: Allowed) -> str | None:
    """Of a stored config, before it goes into any spec."""
    return why_unsafe_config(config) or why_not_allowed(config, allowed)


def why_refused_for(problem: Problem, config: str, allowed: Allowed) -> str | None:
    return why_refused(config, allowed) or why_unsound(problem, config)


def restore_dispatches(
    stored: Iterable[StoredDispatch], stages: Stages
) -> dict[StoredDispatch, Dispatch | str]:
    """Each one, or else why not."""
    refusals = {row: why_unsafe_dispatch(row.conditions.ir) for row in stored}
    safe = [row for row, refusal in refusals.items() if not refusal]
    problems = read_problems([(row.conditions.ir, None) for row in safe], stages)
    read = dict(zip(safe, problems, strict=True))
    return {row: refusal or _dispatch(row, read[row], stages) for row, refusal in refusals.items()}


def restore_rewrites(stored: StoredRewrite, allowed: Allowed) -> tuple[Rewrite, ...]:
    """A spec can run any pass, so a stored one is only ever read. Raises `UntunableError`."""
    rewrites = rewrites_in(stored.spec, stored.label)
    refusals = [why_unsafe_ir(rewrite.product.function) for rewrite in rewrites]
    refusals += (why_refused(config, allowed) for config in stored.configs)
    if refusal := next(filter(None, refusals), None):
        raise UntunableError(refusal)
    return rewrites


def _dispatch(
    stored: StoredDispatch, problem: Problem | UntunableError, stages: Stages
) -> Dispatch | str:
    program = stored.conditions.ir
    if isinstance(problem, UntunableError):
        try:
            problem = read_partial_sum(program, stages)
        except UntunableError:
            return str(problem)
    return Dispatch(name=stored.name, kind=problem.kind, calls=1, ir=program, problem=problem)
