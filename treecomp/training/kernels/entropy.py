"""n·log2(n), the term that every entropy here is a sum of."""

import math

import numpy as np

from treecomp.support.jit import inlined
from treecomp.training.kernels.records import Array, at

_STEP_BITS = 9
_MIDDLES = 1 + (np.arange(1 << _STEP_BITS) + 0.5) / (1 << _STEP_BITS)
_INVERSES, _LOGS = 1 / _MIDDLES, np.log2(_MIDDLES)
_LOG2_E = math.log2(math.e)


def tabulate(size: int) -> Array:
    counts = np.arange(size, dtype=np.float64)
    counts[1:] *= np.log2(counts[1:])
    return counts


@inlined
def xlogx(count: int, table: Array) -> float:
    """Whole counts are looked up. Weights need a logarithm, good here to 1e-12."""
    if count < len(table):
        return table[at(count)]  # type: ignore[no-any-return]
    # The library's logarithm is a call that spills every register, and takes three times as long.
    bits = np.float64(count).view(np.int64)
    step = at((bits >> (52 - _STEP_BITS)) & ((1 << _STEP_BITS) - 1))
    mantissa = np.int64((bits & ((1 << 52) - 1)) | (1023 << 52)).view(np.float64)
    rest = mantissa * _INVERSES[step] - 1.0
    series = rest * _LOG2_E + rest * rest * (rest * (_LOG2_E / 3) - _LOG2_E / 2)
    return count * (((bits >> 52) - 1023) + _LOGS[step] + series)  # type: ignore[no-any-return]
