"""Moving data to where vectors can use it. Scattered reads, not arithmetic, limit most kernels."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from nearkin.arrays import Ints, Matrix32
from nearkin.kernels.jit import inline, subroutine
from nearkin.kernels.lanes import LANES, instruction, lanes_in

_INT, _EIGHT = ir.IntType(32), ir.VectorType(ir.FloatType(), 8)
# Three rounds of shuffles transpose eight vectors: the distance of the partners, then two patterns.
_ROUNDS = (
    (1, [0, 8, 2, 10, 4, 12, 6, 14], [1, 9, 3, 11, 5, 13, 7, 15]),
    (2, [0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]),
    (4, [0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]),
)


@instruction(lambda array, _: types.none(array, types.int64))
def prefetch(builder: Any, array: Any, offset: Any) -> None:
    """Starts to load the element at this offset into the cache. Any offset is safe."""
    address = builder.bitcast(builder.gep(array.data, [offset]), cgutils.voidptr_t)
    signature = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [address, _INT(0), _INT(3), _INT(1)])


@inline
def prefetch_row(table: Any, row: int) -> None:
    """Prefetches the start of a row; the processor's own prefetcher follows a long one."""
    width, line = table.shape[1], lanes_in(table) // 4  # a vector fills four cache lines
    prefetch(table, (row + 1) * width - 1)
    for step in range(min((width + line - 1) // line, 8)):
        prefetch(table, row * width + step * line)


@intrinsic  # type: ignore[untyped-decorator]
def as_float64(_: Any, words: Any) -> Any:
    """Views a contiguous float32 array as a flat one of float64, without the checks of `view`."""
    flat = types.Array(types.float64, 1, "C")

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        source = context.make_array(words)(context, builder, values[0])
        view, size = context.make_array(flat)(context, builder), source.nitems.type(8)
        data = builder.bitcast(source.data, view.data.type)
        count = builder.lshr(source.nitems, source.nitems.type(1))
        populate_array(view, data, [count], [size], size, meminfo=None)
        return view._getvalue()

    return flat(words), generate


@subroutine
def gather(points: Matrix32, rows: Ints, tile: Matrix32) -> None:
    """Lays the chosen points out as a tile. Spare lanes repeat the last."""
    width, last = len(tile), len(rows) - 1
    if width < 8 or last < LANES - 1:
        for column in range(width):
            for lane in range(len(rows)):
                tile[column, lane] = points[np.uint64(rows[lane]), column]
            for lane in range(len(rows), LANES):
                tile[column, lane] = tile[column, last]
        return
    for lane in range(0, LANES, 8):
        for start in range(0, width, 8):
            _transpose(points, rows, tile, lane, min(start, width - 8))


@instruction(lambda *operands: types.none(*operands[:3], types.int64, types.int64))
def _transpose(builder: Any, points: Any, rows: Any, tile: Any, lane: Any, column: Any) -> None:
    """Copies eight columns of eight of the rows into eight lanes of the tile."""

    def address(array: Any, row: Any, stride: Any, offset: Any) -> Any:
        element = builder.gep(array.data, [builder.add(builder.mul(row, stride), offset)])
        return builder.bitcast(element, _EIGHT.as_pointer())

    width, steps = builder.extract_value(tile.shape, 0), [lane.type(step) for step in range(8)]
    chosen = [builder.load(builder.gep(rows.data, [builder.add(lane, step)])) for step in steps]
    vectors = [builder.load(address(points, row, width, column), align=4) for row in chosen]
    for apart, *patterns in _ROUNDS:
        for low in (step for step in range(8) if not step & apart):
            pair = vectors[low], vectors[low + apart]
            shuffled = [builder.shuffle_vector(*pair, ir.VectorType(_INT, 8)(p)) for p in patterns]
            vectors[low], vectors[low + apart] = shuffled
    for step, vector in zip(steps, vectors, strict=True):
        target = address(tile, builder.add(column, step), lane.type(LANES), lane)
        builder.store(vector, target, align=4)
