"""Runs a main loop's IR for one workgroup, with all its threads in lockstep.

A scalar is an array with an element for each thread, and a vector has a flat row for each.
NVIDIA's instructions follow the PTX ISA, and share no code with the generator.
"""

import operator
from collections import namedtuple
from functools import partial

import ml_dtypes
import numpy as np
from iree.compiler import ir
from iree.compiler.dialects.arith import CmpIPredicate

DTYPES = {"f16": "f2", "bf16": ml_dtypes.bfloat16, "f32": "f4", "i8": "i1", "u8": "u1", "i32": "i4"}
DTYPES |= {"f8E4M3FN": ml_dtypes.float8_e4m3fn, "f8E5M2": ml_dtypes.float8_e5m2}
_BYTE_TYPES = {"s8": "i8", "u8": "u8", "e4m3": "f8E4M3FN", "e5m2": "f8E5M2"}
_INTEGERS = {"i1": "?", "index": "i8"}
_NAN_BYTE = np.uint8(0xFF)  # repeated, it is a NaN of every float type
_TF32_BITS = np.int32(-1 << 13)
_NOBODY, _SEVERAL = -1, np.array([[-2]])
_ELEMENTWISE_SUMS = [[add, "linalg.yield"] for add in ("arith.addf", "arith.addi")]
_View = namedtuple("_View", "memory base offset shape strides dtype")  # `base` counts bytes


class EmulationError(Exception):
    """On a GPU this would trap or be undefined, or the emulator cannot tell what it would do."""


def _require(condition, message):
    if not np.asarray(condition).all():
        raise EmulationError(message)


class _Memory:
    """An access has a column of threads, and a row of byte addresses for each."""

    def __init__(self, name, data):
        self.name, self.data = name, data  # registers have a row of bytes for each thread

    def read(self, threads, at):
        return self.data[threads % len(self.data), at]

    def write(self, threads, at, data):
        self.data[threads % len(self.data), at] = data


class _Shared(_Memory):
    """Knows who touched each byte since the last barrier, so a race shows in any order."""

    def __init__(self, size):
        super().__init__("shared memory", np.full((1, size), _NAN_BYTE))
        self.reader, self.writer = np.full((2, size), _NOBODY)
        self.in_flight, self.groups = np.zeros(size, bool), [[]]  # the last is not committed

    def read(self, threads, at):
        self._require_settled("read", threads, at)
        earlier, self.reader[at] = self.reader[at], threads
        self.reader[at[~_only(threads, earlier) | ~_only(threads, self.reader[at])]] = _SEVERAL[0]
        return super().read(threads, at)

    def write(self, threads, at, data):
        self._require_settled("write", threads, at)
        _require(_only(threads, self.reader[at]), "write with no barrier after a read")
        self.writer[at] = threads
        _require(self.writer[at] == threads, "two threads write the same bytes")
        super().write(threads, at, data)

    def barrier(self):
        self.reader[:] = self.writer[:] = _NOBODY

    def commit(self):
        self.groups.append([])

    def wait(self, most_pending):
        """A copy may land as late as this, and only its own thread knows that it has."""
        while len(self.groups) - 1 > most_pending:
            for threads, at in self.groups.pop(0):
                self.in_flight[at], self.writer[at] = False, threads

    def _require_settled(self, access, threads, at):
        _require(~self.in_flight[at], f"{access} of a cp.async not waited for")
        _require(_only(threads, self.writer[at]), f"{access} with no barrier after a write")


def _only(threads, users):
    return (users == _NOBODY) | (users == threads)


class Workgroup:
    """Fills `results` (the first is `sums`), `shared_bytes` and `bank_conflicts`."""

    def __init__(self, threads):
        self.threads = self.active = np.arange(threads)
        self.shared_bytes = self.bank_conflicts = 0

    def call(self, function, tiles):
        """Each tile is an operand's whole array, and the workgroup's slices of it."""
        block = function.regions[0].blocks[0]
        self.values = dict(zip(block.arguments, tiles, strict=True))
        self._run(self._decode(block))

    def _decode(self, block):
        """Asks the bindings once for each op, and not each time that a loop comes round to it."""
        ops = (view.operation for view in block.operations)
        return [(self._meaning(op), list(op.operands), list(op.results)) for op in ops]

    def _run(self, program):
        for meaning, operands, results in program:
            outcome = meaning(*[self.values[operand] for operand in operands])
            outcomes = outcome if len(results) > 1 else [outcome]
            self.values.update(zip(results, outcomes, strict=False))

    def _meaning(self, op):
        """A function from the op's operands to its results."""
        kind, given = op.results[0].type if op.results else None, op.attributes
        alignment = given["alignment"].value if "alignment" in given else 1
        match op.name:
            case name if name in _PLAIN_OPS:
                return _PLAIN_OPS[name]
            case "arith.constant":
                shape = getattr(kind, "shape", [])
                value = given["value"].get_splat_value() if shape else given["value"]
                return partial(np.full, [len(self.threads), *shape], value.value, _dtype(kind))
            case "arith.cmpi" if given["predicate"].value in _COMPARISONS:
                return _COMPARISONS[given["predicate"].value]
            case "arith.bitcast" | "vector.bitcast":
                return lambda value: np.ascontiguousarray(value).view(_dtype(kind))
            case "affine.apply":
                return _affine(given["map"].value.results[0], given["map"].value.n_dims)
            case "llvm.extractvalue":
                return partial(np.take, indices=given["position"][0], axis=1)
            case "gpu.thread_id" if str(given["dimension"]) == "#gpu.dim<x>":
                return self.threads.copy
            case "scf.for" if not op.results:
                body = op.regions[0].blocks[0]
                return partial(self._loop, body.arguments[0], self._decode(body))
            case "scf.if" if not len(op.regions[1].blocks):
                return partial(self._when, self._decode(op.regions[0].blocks[0]))
            case "linalg.generic" if [inner.name for inner in _body(op)] in _ELEMENTWISE_SUMS:
                return lambda start, sums, _: start[0][start[1]].astype(sums.dtype) + sums
            case "util.return":
                return lambda *results: vars(self).update(sums=results[0], results=results)
            case "vector.broadcast":
                return lambda value: np.stack([value] * kind.shape[0], 1)
            case "arith.extf" | "arith.truncf":
                return operator.methodcaller("astype", _dtype(kind))
            case "arith.trunci" if kind.width == 1:
                return lambda value: value & 1 == 1
            case "nvvm.shfl.sync" if str(given["kind"]).endswith("bfly>"):
                return partial(self._together, self._butterfly)
            case "memref.alloc" | "memref.alloca":
                return partial(self._allocate, _view(kind), op.name == "memref.alloc")
            case "bufferization.to_buffer":
                return partial(_bind, _view(kind))
            case "memref.view":
                view = _view(kind)
                return lambda pool, byte: view._replace(memory=pool.memory, base=pool.base + byte)
            case "memref.reinterpret_cast":
                parts = [list(given[f"static_{name}"]) for name in ("offsets", "sizes", "strides")]
                return partial(_reinterpret, parts)
            case "memref.load":
                return lambda *place: self._load(1, alignment, *place)[:, 0]
            case "vector.load":
                return partial(self._load, kind.shape[0], alignment)
            case "memref.store" | "vector.store":
                return partial(self._store, alignment)
            case "nvgpu.device_async_copy" if not given["operandSegmentSizes"][4]:
                return partial(self._copy_async, given["dstElements"].value)
            case "nvvm.barrier" if not op.operands:
                return partial(self._together, lambda: self.shared.barrier())
            case "nvvm.cp.async.commit.group":
                return partial(self._together, lambda: self.shared.commit())
            case "nvvm.cp.async.wait.group":
                return partial(self._together, lambda: self.shared.wait(given["n"].value))
            case "nvgpu.ldmatrix":
                form = given["numTiles"].value, given["transpose"].value
                return partial(self._together, self._load_matrices, *form)
            case "nvgpu.mma.sync" if [size.value for size in given["mmaShape"]] == [16, 8, 16]:
                return partial(self._together, _mma, _M16N8K16)
            case "nvvm.mma.sync" if str(given["multiplicandAPtxType"]).endswith("<tf32>"):
                return partial(self._together, _mma_tf32)
            case "nvvm.mma.sync":
                named = (str(given[f"multiplicand{side}PtxType"]) for side in "AB")
                types = [DTYPES[_BYTE_TYPES[name[:-1].partition("<")[2]]] for name in named]
                return partial(self._together, _mma_bytes, types)
            case "nvvm.convert.float.to.tf32" if str(given["rnd"]).endswith("<rna>"):
                # To nearest, with ties away from zero.
                return lambda x: (x.view("i4") + np.isfinite(x) * np.int32(1 << 12)) & _TF32_BITS
        raise EmulationError(f"unknown op, or unknown form of it: {op.name}")

    def _together(self, instruction, *operands):
        _require(len(self.active) == len(self.threads), "only some threads take part")
        return instruction(*operands)

    def _loop(self, counter, body, *bounds):
        _require([bound == bound[0] for bound in bounds], "threads loop differently")
        for turn in range(*(bound[0] for bound in bounds)):
            self.values[counter] = np.full_like(self.threads, turn)
            self._run(body)

    def _when(self, body, condition):
        outer, self.active = self.active, self.active[condition[self.active]]
        if len(self.active):
            self._run(body)
        self.active = outer

    def _butterfly(self, members, value, distance, last_lane):
        _require((members == -1) & (last_lane == 31), "only part of a warp shuffles")
        return value[self.threads ^ distance]

    def _allocate(self, view, is_shared):
        size = np.prod(view.shape, dtype=int) * view.dtype.itemsize
        if is_shared:
            _require(not self.shared_bytes, "a second shared allocation")
            self.shared, self.shared_bytes = _Shared(size), size
            return view._replace(memory=self.shared)
        registers = np.full((len(self.threads), size), _NAN_BYTE)
        return view._replace(memory=_Memory("registers", registers))

    def _locate(self, view, indices, threads, length, alignment):
        starts = np.broadcast_to(_byte(view, indices), self.threads.shape)[threads]
        return _addresses(view.memory, starts, length, alignment)

    def _load(self, count, alignment, view, *indices):
        data = np.full((len(self.threads), count * view.dtype.itemsize), _NAN_BYTE)
        at = self._locate(view, indices, self.active, data.shape[1], alignment)
        data[self.active] = view.memory.read(self.active[:, None], at)
        return data.view(view.dtype)

    def _store(self, alignment, value, view, *indices):
        data = value[self.active].reshape(len(self.active), -1).view(np.uint8)
        at = self._locate(view, indices, self.active, data.shape[1], alignment)
        view.memory.write(self.active[:, None], at, data)
        return at

    def _copy_async(self, count, target, *rest):
        rank, length = len(target.strides), count * target.dtype.itemsize
        at = self._store(length, self._load(count, length, *rest[rank:]), target, *rest[:rank])
        self.shared.in_flight[at] = True
        self.shared.groups[-1].append((self.active[:, None], at))

    def _load_matrices(self, count, transpose, view, *indices):
        """Lanes 8i to 8i + 7 name the rows of matrix i, and each four lanes receive one row."""
        at = self._locate(view, indices, self.threads % 32 < 8 * count, 16, 16)
        # A row spans four of the 32 banks. Each row that finds its four taken is one conflict.
        self.bank_conflicts += np.sum(np.diff(np.sort(at[:, 0].reshape(-1, 8) // 16 % 8)) == 0)
        matrices = view.memory.read(_SEVERAL, at).view(view.dtype).reshape(-1, count, 8, 8)
        by_lane = (matrices.mT if transpose else matrices).reshape(-1, count, 32, 2)
        return np.ascontiguousarray(by_lane.swapaxes(1, 2)).reshape(-1, 2 * count)


def _body(op):
    return op.regions[0].blocks[0].operations


def _dtype(kind):
    return np.dtype((DTYPES | _INTEGERS)[str(getattr(kind, "element_type", kind))])


def _view(kind):
    return _View(None, 0, 0, kind.shape, kind.get_strides_and_offset()[0], _dtype(kind))


def _bind(view, tile):
    whole, slices = tile
    # A buffer starts at a multiple of 16 bytes, so the aligned chunk with its end can be read.
    data = np.pad(whole.ravel().view(np.uint8), (0, -whole.nbytes % 16), constant_values=_NAN_BYTE)
    memory = _Memory("the operand's buffer", data[None])
    offset = np.ravel_multi_index([part.start for part in slices], whole.shape)
    strides = [stride // whole.itemsize for stride in np.empty_like(whole, order="C").strides]
    is_right = (
        a < 0 or a == b or n == 1
        for a, b, n in zip(view.strides, strides, whole.shape, strict=True)
    )
    _require(list(is_right), "an operand's strides are not those of its buffer")
    return view._replace(memory=memory, offset=offset, strides=strides)


def _reinterpret(static, view, *dynamic):
    dynamic, unknown = iter(dynamic), ir.ShapedType.get_dynamic_size()
    (offset,), shape, steps = ([next(dynamic) if n == unknown else n for n in ns] for ns in static)
    return view._replace(offset=offset, shape=shape, strides=steps)


def _byte(view, indices):
    return (
        view.base + sum(map(operator.mul, indices, view.strides), view.offset) * view.dtype.itemsize
    )


def _addresses(memory, starts, length, alignment):
    _require((starts >= 0) & (starts + length <= memory.data.shape[1]), f"outside {memory.name}")
    _require(starts % alignment == 0, f"misaligned access to {memory.name}")
    return starts[:, None] + np.arange(length)


def _load_whole(view):
    """The epilogue may give any element to any thread."""
    shape, size = [np.max(size) for size in view.shape], view.dtype.itemsize
    starts = _byte(view._replace(base=np.max(view.base)), np.indices(shape)).ravel()
    at = _addresses(view.memory, starts, size, size)
    return view.memory.read(_SEVERAL, at).view(view.dtype).reshape(shape)


def _affine(term, dimensions):
    if isinstance(term, ir.AffineDimExpr | ir.AffineSymbolExpr):
        position = term.position + dimensions * isinstance(term, ir.AffineSymbolExpr)
        return lambda *operands: operands[position]
    if isinstance(term, ir.AffineConstantExpr):
        return lambda *_, value=term.value: value
    lhs, rhs = _affine(term.lhs, dimensions), _affine(term.rhs, dimensions)
    _require(combine := _AFFINE.get(type(term)), f"unknown affine expression: {term}")
    return lambda *operands: combine(lhs(*operands), rhs(*operands))


def _unsigned(value):
    return value.view(f"u{value.itemsize}")


def _mma(layout, *fragments):
    """Scatters each warp's fragments into whole matrices, and gathers D from where C was."""
    a, b, c = matrices = np.zeros((3, len(fragments[0]) // 32, 32, 32))
    for matrix, (rows, columns), held in zip(matrices, layout, fragments, strict=True):
        matrix[:, rows, columns] = held.reshape(len(matrix), 32, -1)
    return (a @ b + c)[:, *_C].reshape(-1, 4).astype(fragments[2].dtype, order="C")


def _mma_tf32(*registers):
    """The low bits of an operand that was not rounded are ignored."""
    operands = (np.stack(registers[:6], 1) & _TF32_BITS).view(np.float32)
    return _mma(_M16N8K8, operands[:, :4], operands[:, 4:], np.stack(registers[6:], 1))


def _mma_bytes(types, *registers):
    sides = zip((registers[:4], registers[4:6]), types, strict=True)
    a, b = (np.stack(words, 1).view(dtype) for words, dtype in sides)
    return _mma(_M16N8K32, a, b, np.stack(registers[6:], 1))


def _funnel_right(high, low, bits):
    pair = _unsigned(high).astype(np.int64) << 32 | _unsigned(low)
    return (pair >> bits % 32).astype(np.int32)


# The row and the column of element i of each lane's fragment of A, B and C.
_GROUP, _MEMBER = np.divmod(np.arange(32)[:, None], 4)
_I2, _I4, _I8, _I16 = map(np.arange, (2, 4, 8, 16))
_C = _GROUP + 8 * (_I4 >= 2), _MEMBER * 2 + _I4 % 2
_A16 = _GROUP + 8 * (_I8 % 4 >= 2), _MEMBER * 2 + _I8 % 2 + 8 * (_I8 >= 4)
_M16N8K16 = _A16, (_MEMBER * 2 + _I4 % 2 + 8 * (_I4 >= 2), _GROUP), _C
_M16N8K8 = (_GROUP + 8 * (_I4 % 2), _MEMBER + 4 * (_I4 >= 2)), (_MEMBER + 4 * _I2, _GROUP), _C
_A32 = _GROUP + 8 * (_I16 % 8 >= 4), _MEMBER * 4 + _I16 % 4 + 16 * (_I16 >= 8)
_M16N8K32 = _A32, (_MEMBER * 4 + _I8 % 4 + 16 * (_I8 >= 4), _GROUP), _C

_AFFINE = {
    ir.AffineAddExpr: operator.add,
    ir.AffineMulExpr: operator.mul,
    ir.AffineFloorDivExpr: operator.floordiv,
    ir.AffineModExpr: operator.mod,
}
_COMPARISONS = {
    CmpIPredicate.eq: operator.eq,
    CmpIPredicate.ult: lambda a, b: _unsigned(a) < _unsigned(b),
    CmpIPredicate.ugt: lambda a, b: _unsigned(a) > _unsigned(b),
}
_PLAIN_OPS = {
    "arith.addf": operator.add,
    "arith.addi": operator.add,
    "arith.index_castui": lambda value: _unsigned(value).astype(np.int64),
    "arith.maxnumf": np.fmax,
    "arith.mulf": operator.mul,
    "nvvm.ex2": np.exp2,
    "arith.minui": lambda a, b: np.where(_unsigned(a) < _unsigned(b), a, b),
    "arith.select": np.where,
    "arith.subf": operator.sub,
    "arith.xori": operator.xor,
    "iree_codegen.load_from_buffer": _load_whole,
    "llvm.intr.fshr": _funnel_right,
    "memref.extract_strided_metadata": lambda view: (view._replace(offset=0), view.offset),
    "scf.yield": lambda: None,
    "tensor.dim": lambda tile, axis: np.full_like(axis, tile[0][tile[1]].shape[axis[0]]),
    "tensor.extract": lambda tile, *indices: tile[0][tile[1]][indices],
    "tensor.empty": lambda *_: None,
    "vector.from_elements": lambda *elements: np.stack(elements, 1),
    "vector.shape_cast": lambda value: value,
    "vector.to_elements": np.transpose,
}
