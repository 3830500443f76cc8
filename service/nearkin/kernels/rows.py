"""Lets one compiled kernel read rows of either float32 or float64, and always see float64.

Either kind of matrix comes as its 32-bit words, so nothing is compiled twice. Beside it comes a
spare row as wide as the table, whose length tells how many words a number takes.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nearkin.arrays import AnyMatrix, Floats, Matrix32


def words_of(rows: AnyMatrix) -> Matrix32:
    """Views the rows as words, which any number of threads may share."""
    return rows.view(np.float32)


def readable(rows: AnyMatrix) -> tuple[Matrix32, Floats]:
    """Gives the words and a spare row, with which one thread can `read_row`."""
    return words_of(rows), np.empty(rows.shape[1])


@intrinsic  # type: ignore[untyped-decorator]
def read_row(_: Any, words: Any, spare: Any, row: Any) -> Any:
    """Gives a row in float64: where it lies, or else in `spare` until that is used again.

    Numba lets a helper return only the arrays that it was given, so this one is written in LLVM.
    """

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        table = context.make_array(words)(context, builder, values[0])
        result = context.make_array(spare)(context, builder, values[1])
        stride, room = builder.extract_value(table.shape, 1), result.data
        first = builder.gep(table.data, [builder.mul(values[2], stride)])
        is_float32 = builder.icmp_signed("==", stride, result.nitems)
        with builder.if_then(is_float32), cgutils.for_range(builder, stride) as loop:
            value = builder.load(builder.gep(first, [loop.index]))
            builder.store(builder.fpext(value, ir.DoubleType()), builder.gep(room, [loop.index]))
        result.data = builder.select(is_float32, room, builder.bitcast(first, room.type))
        return result._getvalue()

    return spare(words, spare, types.int64), generate
