"""Finds the rewrites of a task that change nothing else in the inputs."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from itertools import chain, compress

from candidates.errors import UntunableError
from candidates.problem import Problem
from candidates.rewrites.method import Method, Rewrite
from candidates.rewrites.products import Product, products_like
from candidates.rewrites.split_k import SplitK
from tuner.program.dispatch import Dispatch, Found, Inventory, sources_of
from tuner.program.source import Source
from tuner.rewrites.wiring import pieces_for
from tuner.workspace.front_end import FrontEnd
from tuner.workspace.plan import Plan


@dataclass(frozen=True, eq=False)
class Proposal:
    """One method, for all the dispatches of a task."""

    rewrites: tuple[Rewrite, ...]
    pieces: tuple[Found, ...]

    @property
    def method(self) -> Method:
        return self.rewrites[0].method


@dataclass(frozen=True)
class Proposer:
    plan: Plan
    front_end: FrontEnd
    pool: Executor

    def propose(self, wholes: Sequence[Dispatch], kinds: Sequence[type[Method]]) -> list[Proposal]:
        """At least one, or it raises `UntunableError`. Not for a thread of its own pool."""
        by_source = (self._products(wholes, source) for source in sources_of(wholes))
        products = list(dict.fromkeys(chain(*by_source)))
        size = math.gcd(*(product.size for product in products))
        setting = wholes[0].problem, self.plan.target, size, _problems(self.plan.inventory)
        if not (methods := [method for kind in kinds for method in kind.choices(*setting)]):
            raise UntunableError(f"its loop of {size} has no divisor that suits")
        rivals = (tuple(Rewrite(product, method) for product in products) for method in methods)
        jobs = [self.pool.submit(self.proposal, wholes, rewrites) for rewrites in rivals]
        isolated = [job for job in jobs if not isinstance(job.exception(), UntunableError)]
        return [job.result() for job in isolated or jobs]

    def _products(self, wholes: Sequence[Dispatch], source: Source) -> list[Product]:
        """Among several that look alike, those whose rewrite takes one of the wholes away."""
        found = products_like(wholes[0].problem, self.front_end.preprocessed(source))

        def is_ours(product: Product) -> bool:
            """Any rewrite would tell, and a split suits any product."""
            parts = next(n for n in range(2, product.size + 1) if product.size % n == 0)
            probe = self.front_end.rewritten(source, [Rewrite(product, SplitK(parts))])
            return any(map(probe.removes, wholes))

        if len(found) > 1:
            found = list(compress(found, self.pool.map(is_ours, found)))
        if not found:
            raise UntunableError(
                f"{source.name} has no op for it with a loop that can be rewritten"
            )
        return found

    def proposal(self, wholes: Sequence[Dispatch], rewrites: tuple[Rewrite, ...]) -> Proposal:
        """Raises `UntunableError` if they change anything else."""
        pieces = {}
        for source in sources_of(wholes):
            change = self.front_end.rewritten(source, rewrites)
            here = (whole for whole in wholes if whole.executables_in(source))
            fitting = {whole: pieces_for(change, whole) for whole in here}
            if harm := change.harm(fitting):
                raise UntunableError(harm)
            if not all(fitting.values()):
                raise UntunableError(f"in {source.name}, its pieces cannot run on its buffers")
            for piece in map(self.front_end.tunable, dict.fromkeys(chain(*fitting.values()))):
                name = f"{wholes[0].name} ({piece.kind} of {rewrites[0].method.label})"
                pieces[piece.ir] = replace(piece, name=name)
        taken = _problems(self.plan.inventory)
        if any(isinstance(piece, Dispatch) and piece.problem in taken for piece in pieces.values()):
            raise UntunableError("the entry of a piece would also reach another dispatch")
        return Proposal(rewrites, tuple(pieces.values()))


def _problems(inventory: Inventory) -> set[Problem]:
    skipped = (found.problems for found in inventory.skipped)
    return {dispatch.problem for dispatch in inventory.tunable}.union(*skipped)
