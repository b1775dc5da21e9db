"""Finds the splits of a group of dispatches that change nothing else in the inputs."""

import itertools
import math
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace

from candidates.errors import UntunableError
from candidates.problem import Problem
from candidates.recognition import PRODUCTS
from candidates.split_k.parts import part_counts
from candidates.split_k.products import Product, products_like
from candidates.split_k.rewrite import Split
from tuner.dispatch import Dispatch, Found, Inventory
from tuner.inputs.source import Source
from tuner.plan import Plan
from tuner.split_k.changes import FrontEnd
from tuner.split_k.sequence import fitting_pairs


@dataclass(frozen=True, eq=False)
class Proposal:
    """One number of parts, for a whole group."""

    splits: tuple[Split, ...]
    pieces: tuple[Found, ...]

    @property
    def parts(self) -> int:
        return self.splits[0].parts


def sources_of(group: Sequence[Found]) -> list[Source]:
    return list(dict.fromkeys(site.source for each in group for site in each.sites))


@dataclass(frozen=True)
class Proposer:
    plan: Plan
    front_end: FrontEnd
    pool: Executor

    def propose(self, group: Sequence[Dispatch]) -> list[Proposal]:
        """At least one, or it raises `UntunableError`. Not for a thread of its own pool."""
        found = (each for source in sources_of(group) for each in self._products(group, source))
        products = list(dict.fromkeys(found))
        size = math.gcd(*(each.size for each in products))
        if not (counts := part_counts(group[0].problem, self.plan.target, size)):
            raise UntunableError(f"its loop of {size} has no divisor that suits")
        attempts = [
            self.pool.submit(self._proposal, group, tuple(Split(each, n) for each in products))
            for n in counts
        ]
        isolated = [each for each in attempts if not isinstance(each.exception(), UntunableError)]
        return [each.result() for each in isolated or attempts]

    def _products(self, group: Sequence[Dispatch], source: Source) -> list[Product]:
        """Among several that look alike, those whose split takes one of the group away."""
        found = products_like(group[0].problem, self.front_end.preprocessed(source))

        def is_ours(product: Product) -> bool:
            parts = next(n for n in range(2, product.size + 1) if product.size % n == 0)
            return any(map(self.front_end.split(source, [Split(product, parts)]).removes, group))

        if len(found) > 1:
            found = list(itertools.compress(found, self.pool.map(is_ours, found)))
        if not found:
            raise UntunableError(f"{source.name} has no op for it with a loop that can be split")
        return found

    def _proposal(self, group: Sequence[Dispatch], splits: tuple[Split, ...]) -> Proposal:
        pieces = {
            each.ir: _named(self.front_end.tunable(each), group[0], splits[0].parts)
            for source in sources_of(group)
            for each in self._pieces(group, source, splits)
        }
        taken = _problems(self.plan.inventory)
        if any(isinstance(each, Dispatch) and each.problem in taken for each in pieces.values()):
            raise UntunableError("the entry of a piece would also reach another dispatch")
        return Proposal(splits, tuple(pieces.values()))

    def _pieces(
        self, group: Sequence[Dispatch], source: Source, splits: Sequence[Split]
    ) -> Sequence[Found]:
        change, own = self.front_end.split(source, splits), {each.ir for each in group}
        if others := [each for each in change.gone if each.ir not in own]:
            raise UntunableError(f"a split would also change {others[0].name} in {source.name}")
        here = [each for each in group if each.executables_in(source)]
        new_calls, old_calls = (sum(e.calls for e in side) for side in (change.new, change.gone))
        if new_calls != 2 * old_calls or not all(
            change.removes(each) and any(fitting_pairs(each, change.new)) for each in here
        ):
            raise UntunableError(f"in {source.name}, IREE makes no product and sum of its split")
        return change.new


def _named(piece: Found, whole: Dispatch, parts: int) -> Found:
    role = "product" if piece.kind in PRODUCTS else "sum"
    return replace(piece, name=f"{whole.name} ({role} of {parts} parts)")


def _problems(inventory: Inventory) -> set[Problem]:
    tunable = (*inventory.dispatches, *inventory.bystanders)
    return {each.problem for each in tunable} | {
        p for each in inventory.skipped for p in each.problems
    }
