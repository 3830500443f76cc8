"""The kinds of array that pass between modules.

All are C-contiguous and writable. Each alias carries its dtype and its number of dimensions, from
which `@kernel` derives a compiled signature.
"""

import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats = Annotated[NDArray[np.float64], 1]
Matrix = Annotated[NDArray[np.float64], 2]
Cube = Annotated[NDArray[np.float64], 3]

Floats32 = Annotated[NDArray[np.float32], 1]
Matrix32 = Annotated[NDArray[np.float32], 2]
Cube32 = Annotated[NDArray[np.float32], 3]

# The caller's numbers, in float32 if they came so and else in float64. NumPy would keep arithmetic
# on the first in float32, so values are `widened` first. Kernels read them by `kernels.rows`.
AnyMatrix = NDArray[np.floating[Any]]

Ints = Annotated[NDArray[np.int64], 1]
IntMatrix = Annotated[NDArray[np.int64], 2]
Ints32 = Annotated[NDArray[np.int32], 1]
IntMatrix32 = Annotated[NDArray[np.int32], 2]
Flags = Annotated[NDArray[np.bool_], 1]


def widened(values: NDArray[Any]) -> NDArray[np.float64]:
    """Gives the values in float64, which holds float32 exactly. It copies only to convert."""
    return np.asarray(values, np.float64)


def aligned(*shape: int, dtype: DTypeLike = np.float32, zeros: bool = False) -> Any:
    """Allocates an array that starts on a cache line, as a load across two costs double."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = (np.zeros if zeros else np.empty)(size + 64, np.uint8)
    return np.ndarray(shape, dtype, buffer, -buffer.__array_interface__["data"][0] % 64)
