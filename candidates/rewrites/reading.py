"""Reads the rewrites of one of the tuner's own specs back, so that they can be written anew."""

import itertools
import re
from collections.abc import Iterator
from contextlib import suppress

from iree.compiler import ir

from candidates import mlir
from candidates.errors import UntunableError
from candidates.mlir.indexing import loop_sizes, reduced_loops
from candidates.mlir.linalg_builder import copy_block
from candidates.problem.recognition import PRODUCTS, op_kind
from candidates.rewrites.method import Method, Rewrite
from candidates.rewrites.padding import Padding
from candidates.rewrites.preprocessing import MATCH_OP, replacements_in, with_rewrites
from candidates.rewrites.products import Product, product_function
from candidates.rewrites.split_k import SplitK
from candidates.spec.writer import render_spec


@mlir.context()
def rewrites_in(spec: str, label: str) -> tuple[Rewrite, ...]:
    """They must all be of the method with this label, and still give what the spec has."""
    with suppress(ir.MLIRError):
        module, methods = ir.Module.parse(spec), _labelled(label)
        matches = mlir.nested_ops(module.operation, MATCH_OP)
        # A matcher shows the product, but only its replacement tells which loop was changed.
        choices = [list(_products(mlir.body(match))) for match in matches]
        for method, products in itertools.product(methods, itertools.product(*choices)):
            rewrites = tuple(Rewrite(product, method) for product in products)
            with suppress(ValueError, ir.MLIRError):  # the method does not suit that loop
                again = with_rewrites(render_spec([]), rewrites)
                if rewrites and replacements_in(again) == replacements_in(spec):
                    return rewrites
    raise UntunableError(f"its spec does not hold {label} as this iree-tune and IREE write it")


def _labelled(label: str) -> list[Method]:
    numbers = map(int, re.findall(r"[1-9][0-9]{0,8}", label))
    methods = (method for number in numbers for method in (SplitK(number), Padding(number)))
    return [method for method in methods if method.label == label]


def _products(pattern: ir.Block) -> Iterator[Product]:
    """One for each loop that the matched op sums over."""
    ops = mlir.ops_in(pattern)[:-1]
    if not ops or op_kind(root := ops[-1]) not in PRODUCTS or len(root.operands) != 3:
        return
    types = mlir.types_of(pattern.arguments)
    text = product_function(types, lambda *arguments: copy_block(pattern, arguments))
    yield from (Product(text, loop, loop_sizes(root)[loop]) for loop in reduced_loops(root))
