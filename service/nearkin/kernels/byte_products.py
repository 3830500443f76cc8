"""Exact dot products of 8-bit integers, by the fastest instruction that the processor has.

A word holds four signed bytes. x86 multiplies unsigned bytes by signed ones, so a tile's bytes are
read with 128 added, and each sum starts from an *offset* that takes that back.

With VNNI, sums are 32 bits wide, and any bytes from -127 to 127 will do. Without it, they are 16
bits wide for a *run* of 16 words: one sum for the low halves of the words, and one for the high
halves. Those sums may wrap on the way, but their end is exact if both points keep two limits: the
sizes of a half's two bytes add up to `PAIR_LIMIT` at most, and the low or the high halves of a run
have a Euclidean length of `RUN_LIMIT` at most.
"""

from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from nearkin.kernels.lanes import LANES, instruction
from nearkin.kernels.prebuilt import LEVELS

RUN = 16  # words
PAIR_LIMIT, RUN_LIMIT = 128, 181  # 255 * 128 and 181 * 181 both fit 16 bits
TOGETHER = 4  # points that share each load of a tile

_BYTE, _SHORT, _WORD, _LONG = (ir.IntType(bits) for bits in (8, 16, 32, 64))


def _target_features() -> set[str]:
    """Lists the features of the processor that Numba compiles for."""
    listed = numba.config.CPU_FEATURES
    if listed is None:
        listed = binding.get_host_cpu_features().flatten() if numba.config.ENABLE_AVX else ""
    named = {feature[1:] for feature in listed.split(",") if feature.startswith("+")}
    return named | set(LEVELS.get(numba.config.CPU_NAME, ()))


_FEATURES = _target_features()
_BITS = 512 if "avx512bw" in _FEATURES else 256 if "avx2" in _FEATURES else 128
HAS_VNNI = {512: "avx512vnni", 256: "avxvnni"}.get(_BITS) in _FEATURES
_REGISTERS = 2 if _BITS == 256 else 4  # of a tile's lanes at a time; AVX2 has only 16 in all
_BYTES, _SHORTS, _WORDS = (ir.VectorType(t, _BITS // t.width) for t in (_BYTE, _SHORT, _WORD))


@instruction(lambda array, _, lanes: types.none(array, types.int64, lanes))
def store_bytes(builder: Any, array: Any, offset: Any, lanes: Any) -> None:
    """Writes 64 whole numbers as the signed bytes of 16 words, `offset` words into an array."""
    whole = builder.fptosi(lanes, ir.VectorType(_WORD, LANES))
    packed = builder.trunc(whole, ir.VectorType(_BYTE, LANES))
    builder.store(packed, _address(builder, array.data, offset, packed.type), align=4)


@instruction(lambda lanes: types.float32(lanes))
def larger_half_sum(builder: Any, lanes: Any) -> Any:
    """Sums the lanes that go to the low halves of words, and the others, and gives the larger."""
    while (half := lanes.type.count // 2) >= 4:
        parts = (ir.VectorType(_WORD, half)(list(range(at, at + half))) for at in (0, half))
        lanes = builder.fadd(*(builder.shuffle_vector(lanes, lanes, part) for part in parts))
    a, b, c, d = (builder.extract_element(lanes, _WORD(lane)) for lane in range(4))
    low, high = builder.fadd(a, b), builder.fadd(c, d)
    return builder.select(builder.fcmp_ordered(">", low, high), low, high)


@instruction(lambda array, _: types.float32(array, types.int64))
def run_offset(builder: Any, array: Any, offset: Any) -> Any:
    """Computes the word that a run's 16-bit sums start from, given where its bytes are stored."""
    run = ir.VectorType(_BYTE, 4 * RUN)
    values = builder.load(_address(builder, array.data, offset, run), align=4)
    values = builder.sext(values, ir.VectorType(_SHORT, run.count))
    while (half := values.type.count // 2) >= 2:
        parts = (
            [range(half), range(half, 2 * half)] if half > 2 else [range(0, 4, 2), range(1, 4, 2)]
        )
        masks = (ir.VectorType(_WORD, half)(list(part)) for part in parts)
        values = builder.add(*(builder.shuffle_vector(values, values, mask) for mask in masks))
    return builder.bitcast(builder.mul(values, values.type(-128)), ir.FloatType())


def _signature(tile: Any, _: Any, points: Any, starts: Any, __: Any, ___: Any, dots: Any) -> Any:
    several = types.UniTuple(types.int64, len(starts))
    return types.none(tile, types.int64, points, several, types.int64, types.int64, dots)


@instruction(_signature)
def byte_products(
    builder: Any, tile: Any, words: Any, points: Any, starts: Any, step: Any, ahead: Any, dots: Any
) -> None:
    """Writes the dot products of a few points with a tile's 64 to `dots`, as 64 int32 a point.

    A point is `words` words of bytes, and then one offset for each run, or one in all with VNNI.
    Up to `TOGETHER` begin at `starts` in `points`, and their words are `step` apart. Meanwhile it
    prefetches `words` cache lines, from `ahead` words into the tile; any number is safe.
    """
    firsts = [builder.gep(points.data, [start]) for start in cgutils.unpack_tuple(builder, starts)]
    registers = _REGISTERS if len(firsts) > 1 else min(LANES // _WORDS.count, 8)
    sums = [[cgutils.alloca_once(builder, _WORDS) for _ in range(registers)] for _ in firsts]
    run_words = words if HAS_VNNI else _LONG(RUN)

    def broadcast(first: Any, word: Any) -> Any:
        value = builder.load(_address(builder, first, builder.mul(word, step), _WORD))
        vector = builder.insert_element(_WORDS(ir.Undefined), value, _WORD(0))
        return builder.shuffle_vector(vector, vector, _WORDS(None))

    def vector_at(array: Any, word: Any, lane: Any, register: int) -> Any:
        offset = builder.add(builder.mul(word, _LONG(LANES)), lane)
        offset = builder.add(offset, _LONG(register * _WORDS.count))
        return _address(builder, array.data, offset, _WORDS)

    def add_word(word: Any, lane: Any) -> None:
        _prefetch(builder, tile, builder.add(ahead, builder.mul(word, _LONG(16))))
        loaded = [builder.load(vector_at(tile, word, lane, r), align=4) for r in range(registers)]
        unsigned = [builder.xor(vector, _WORDS(0x80808080)) for vector in loaded]
        for first, own in zip(firsts, sums, strict=True):
            signed = broadcast(first, word)
            for theirs, total in zip(unsigned, own, strict=True):
                builder.store(_add_products(builder, builder.load(total), theirs, signed), total)

    def add_run(start: Any, run: Any, lane: Any) -> None:
        for first, own in zip(firsts, sums, strict=True):
            offset = broadcast(first, builder.add(words, run))
            for total in own:
                builder.store(offset, total)
        stop = builder.add(start, run_words)
        stop = builder.select(builder.icmp_signed("<", stop, words), stop, words)
        with cgutils.for_range(builder, stop, start) as loop:
            add_word(loop.index, lane)
        for point, own in enumerate(sums):
            for register, total in enumerate(own):
                target = vector_at(dots, _LONG(point), lane, register)
                result = builder.load(total)
                if not HAS_VNNI:
                    result = builder.add(_widened(builder, result), builder.load(target, align=4))
                builder.store(result, target, align=4)

    if not HAS_VNNI:
        cgutils.memset(builder, dots.data, _LONG(4 * len(firsts) * LANES), 0)
    lanes = _LONG(0), _LONG(LANES), _LONG(registers * _WORDS.count)
    with (
        cgutils.for_range_slice(builder, _LONG(0), words, run_words) as (start, run),
        cgutils.for_range_slice(builder, *lanes) as (lane, _),
    ):
        add_run(start, run, lane)


def _add_products(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    """Adds the products of bytes to the sums of their words or, without VNNI, of their halves."""
    operands = [builder.bitcast(vector, _BYTES) for vector in (unsigned, signed)]
    if HAS_VNNI:
        return _call(builder, f"llvm.x86.avx512.vpdpbusd.{_BITS}", _WORDS, sums, *operands)
    if _BITS > 128:
        name = "avx512.pmaddubs.w.512" if _BITS == 512 else "avx2.pmadd.ub.sw"
        products = _call(builder, f"llvm.x86.{name}", _SHORTS, *operands)
    else:
        a, b, eight = *(builder.bitcast(vector, _SHORTS) for vector in operands), _SHORTS(8)
        low = builder.mul(builder.and_(a, _SHORTS(255)), builder.ashr(builder.shl(b, eight), eight))
        products = builder.add(low, builder.mul(builder.lshr(a, eight), builder.ashr(b, eight)))
    return builder.bitcast(builder.add(builder.bitcast(sums, _SHORTS), products), _WORDS)


def _widened(builder: Any, sums: Any) -> Any:
    """Adds up the two signed halves of each word."""
    if _BITS > 128:
        name = "avx512.pmaddw.d.512" if _BITS == 512 else "avx2.pmadd.wd"
        halves = builder.bitcast(sums, _SHORTS)
        return _call(builder, f"llvm.x86.{name}", _WORDS, halves, _SHORTS(1))
    low = builder.ashr(builder.shl(sums, _WORDS(16)), _WORDS(16))
    return builder.add(low, builder.ashr(sums, _WORDS(16)))


def _prefetch(builder: Any, array: Any, offset: Any) -> None:
    address = _address(builder, array.data, offset, _BYTE)
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _WORD(0), _WORD(2), _WORD(1))


def _address(builder: Any, data: Any, offset: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(data, [offset]), kind.as_pointer())


def _call(builder: Any, name: str, returns: Any, *values: Any) -> Any:
    signature = ir.FunctionType(returns, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)
