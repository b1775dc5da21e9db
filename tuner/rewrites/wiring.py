"""Works out which pieces of a rewrite could take one dispatch's place, and on which buffers."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from candidates.problem.recognition import PRODUCTS
from tuner.compiler.harness import Wiring
from tuner.program.dispatch import Found
from tuner.program.signature import Access, Argument
from tuner.workspace.front_end import Change


@dataclass(frozen=True)
class Chain:
    pieces: tuple[Found, ...]  # in the order in which they run
    wiring: Wiring


def fitting_chains(whole: Found, pieces: Sequence[Found]) -> Iterator[Chain]:
    """Those whose buffers add up to the whole's. Only a check tells the right one.

    IREE orders a dispatch's buffers by their first use, so the pieces keep the whole's order.
    """
    static = [piece for piece in pieces if piece.cases and not piece.is_dynamic]
    others = [piece for piece in static if piece.kind not in PRODUCTS]
    for product in (piece for piece in static if piece.kind in PRODUCTS):
        yield from filter(None, (_then_summed(whole, product, total) for total in others))
        yield from _after_copies(whole, product, others)


def pieces_for(change: Change, whole: Found) -> list[Found]:
    """All that could run in its place."""
    if not change.removes(whole):
        return []
    chains = [*fitting_chains(whole, change.new)]
    chains = chains or [*fitting_chains(whole, [*change.new, *change.hoisted()])]
    return list(dict.fromkeys(piece for chain in chains for piece in chain.pieces))


def _then_summed(whole: Found, product: Found, total: Found) -> Chain | None:
    given, first, second = map(_arguments, (whole, product, total))
    *inputs, partial = first
    takers = [i for i, argument in enumerate(second) if _form(argument) == _form(partial)]
    if not takers or any(operand.is_output for operand in inputs):
        return None
    used: list[int] = []
    for argument in (*inputs, *second[: takers[0]], *second[takers[0] + 1 :]):
        alike = [i for i, buffer in enumerate(given) if _form(buffer) == _form(argument)]
        alike = [i for i in alike if given[i].access in (argument.access, Access.UPDATE)]
        if not alike:
            return None
        used.append(min(alike, key=used.count))
    if len(set(used)) < len(given):
        return None
    scratch, rest = len(given), used[len(inputs) :]
    rest.insert(takers[0], scratch)
    bindings = [*used[: len(inputs)], scratch], rest
    return Chain((product, total), Wiring(len(given), bindings, [_bytes(partial)]))


def _after_copies(whole: Found, product: Found, copies: Sequence[Found]) -> Iterator[Chain]:
    """Two of the product's buffers, in any places, are copies of the whole's first two."""
    given, taken, buffers = _forms(whole), _forms(product), _arguments(product)
    scratch = len(given), len(given) + 1
    for places in itertools.permutations(range(len(taken)), 2):
        rest = [i for i in range(len(taken)) if i not in places]
        if given[2:] != [taken[i] for i in rest]:
            continue
        bound = dict(zip([*places, *rest], [*scratch, *range(2, len(given))], strict=True))
        bindings = [*map(list, enumerate(scratch)), [bound[i] for i in range(len(taken))]]
        wiring = Wiring(len(given), bindings, [_bytes(buffers[i]) for i in places])
        fitting = (
            [copy for copy in copies if _forms(copy) == [given[i], taken[place]]]
            for i, place in enumerate(places)
        )
        yield from (Chain((*pair, product), wiring) for pair in itertools.product(*fitting))


def _arguments(dispatch: Found) -> Sequence[Argument]:
    return dispatch.cases[0].arguments


def _bytes(argument: Argument) -> int:
    return argument.elements * argument.element_bytes


def _form(argument: Argument) -> tuple[int, str]:
    return argument.elements, argument.element_type


def _forms(dispatch: Found) -> list[tuple[int, str]]:
    return list(map(_form, _arguments(dispatch)))
