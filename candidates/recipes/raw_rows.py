"""Loads fragments from rows that are misaligned in shared memory, where `ldmatrix` cannot.

A sum may run in any order. Each thread takes eight neighbouring elements of k for two slices, so
it reads five words for four registers, and shifts them by half a word where its row is odd.
"""

import itertools

from iree.compiler import ir
from iree.compiler.dialects import arith, llvm, memref, vector

from candidates.recipes import emit
from candidates.recipes.emit import Index
from candidates.recipes.fragments import MATRIX, Fragments, Share
from candidates.recipes.recipe import MMA_ROWS
from candidates.recipes.shared_memory import Ring

_CHUNK_WORDS = 4


def raw_k(position: Index) -> Index:
    """The element of a step that `mma.sync` takes at this position, where an input is raw."""
    k_slice, half, member = position // 16, position // 8 % 2, position // 2 % 4
    return _first_word(k_slice, member) * 2 + half * 2 + position % 2


def _first_word(k_slice: Index, member: Index) -> Index:
    return k_slice // 2 * 16 + member * 4 + k_slice % 2 * 2


class RawFragments(Fragments):
    def __init__(
        self, ring: Ring, unit: int, share: Share, lane: Index, slices: int, row: Index, tile_k: int
    ) -> None:
        """`row` is the offset in global memory of any row that is misaligned like the thread's."""
        super().__init__(ring, unit, share, lane, slices)
        self._skipped = (row % ring.chunk).named("skipped")
        self._row_words = tile_k // 2 + _CHUNK_WORDS

    def load(self, stage: Index, source_slice: Index, held_slice: Index) -> None:
        first = self.first // MATRIX * self._row_words + self._skipped // 2
        words = self._ring.words_from(stage, self._lane // 4, first + self._lane % 4 * 4)
        bits = arith.index_castui(words.type.element_type, (self._skipped % 2 * 16).value())
        pair = ir.VectorType.get([2], self._element)
        with emit.loop("group", 0, self.extent // MATRIX) as group:
            at = group * self._row_words + _first_word(source_slice, emit.ZERO)
            found = [memref.load(words, emit.values([at + each])) for each in range(3)]
            for half, (low, high) in enumerate(itertools.pairwise(found)):
                register = vector.bitcast(pair, emit.vector_of([llvm.intr_fshr(high, low, bits)]))
                emit.store(register, self._held, [held_slice, self._register(group, half) * 2])

    def _register(self, group: Index, half: int) -> Index:
        """mma.sync wants its rows' registers down and then along k, and its columns' along k."""
        if self._unit == MMA_ROWS:
            return group // 2 * 4 + group % 2 + half * 2
        return group * 2 + half
