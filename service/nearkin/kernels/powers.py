"""Powers of 32 float64 lanes at once. LLVM would call the C library for each lane in turn."""

import math
from typing import Any

from llvmlite import ir

from nearkin.kernels.jit import inline
from nearkin.kernels.lanes import (
    LANES64,
    Lanes,
    instruction,
    maximum,
    multiply_add,
    same_types,
    splat,
)

_BITS = ir.VectorType(ir.IntType(64), LANES64)
_WHOLE = 2.0**52  # from here on, the lowest bits of a float count ones
_BIAS = 1023
# Highest power first: log2((1 + s) / (1 - s)) / s in s², and 2**x in x.
_LOG_SERIES = tuple(2 / math.log(2) / (2 * term + 1) for term in range(9, -1, -1))
_EXP_SERIES = tuple(math.log(2) ** term / math.factorial(term) for term in range(12, -1, -1))


@inline
def power(base: Lanes, exponent: float) -> Lanes:
    """Raises each lane to a power, right to the last few bits for results up to 1e300.

    A base or result of 0 counts as 1e-300.
    """
    base = maximum(base, splat(1e-300))
    octave = _exponent_bits(base * splat(math.sqrt(2))) - splat(_WHOLE + _BIAS)
    near_one = base * _from_exponent_bits(splat(_WHOLE + _BIAS) - octave)
    step = (near_one - splat(1.0)) / (near_one + splat(1.0))
    logarithm = multiply_add(step, _series(step * step, _LOG_SERIES), octave)
    logarithm = maximum(logarithm * splat(exponent), splat(-900.0))
    rounded = logarithm + splat(_WHOLE + _BIAS)
    fraction = logarithm - (rounded - splat(_WHOLE + _BIAS))
    return _series(fraction, _EXP_SERIES) * _from_exponent_bits(rounded)


@inline
def _series(x: Lanes, coefficients: tuple[float, ...]) -> Lanes:
    total = splat(coefficients[0])
    for term in range(1, len(coefficients)):
        total = multiply_add(total, x, splat(coefficients[term]))
    return total


@instruction(same_types)
def _exponent_bits(builder: Any, a: Any) -> Any:
    """Returns `_WHOLE` plus the exponent field of each positive lane."""
    field = builder.lshr(builder.bitcast(a, _BITS), _BITS(52))
    return builder.bitcast(builder.or_(field, builder.bitcast(a.type(_WHOLE), _BITS)), a.type)


@instruction(same_types)
def _from_exponent_bits(builder: Any, a: Any) -> Any:
    """Returns the power of two whose `_exponent_bits` these are."""
    return builder.bitcast(builder.shl(builder.bitcast(a, _BITS), _BITS(52)), a.type)
