"""Chooses the number that a cut is written as."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from treecomp.tree import Floats

_EXACT_POWERS = 22  # 10**22 is the largest power of ten that a float holds exactly
_POWERS = np.array([float(10 ** max(n, 0)) for n in range(-_EXACT_POWERS, _EXACT_POWERS + 1)])


def short_cuts(low: Floats, high: Floats) -> Floats:
    """For each pair low < high, a short decimal near the middle, with low <= cut < high."""
    with np.errstate(all="ignore"):
        middle, slack = low / 2 + high / 2, (high / 2 - low / 2) / 4
        cuts = np.where((low <= middle) & (middle < high), middle, low)
        pending = ((slack > 0) & (slack < np.inf)).nonzero()[0]
        if len(pending) < len(cuts):  # beside an infinity there is no middle: stay by the other
            beside = np.where(np.isfinite(high), np.floor(high - np.abs(high) / 2 - 1), 0.0)
            cuts = np.where(low == -np.inf, beside, cuts)
        # A step of 10**-places is too wide to be sure of, and the next one always fits.
        places = -np.floor(np.log10(slack[pending])).astype(np.intp) - 1
        for _ in range(2):
            digits = np.minimum(np.maximum(places, -_EXACT_POWERS), _EXACT_POWERS)
            up, down = _POWERS[_EXACT_POWERS + digits], _POWERS[_EXACT_POWERS - digits]
            rounded = np.rint(middle[pending] * up / down) * down / up
            fits = np.abs(rounded - middle[pending]) <= slack[pending]
            fits &= (low[pending] <= rounded) & (rounded < high[pending])
            cuts[pending] = np.where(fits, rounded, cuts[pending])
            missed = (~fits).nonzero()[0]
            pending, places = pending[missed], places[missed] + 1
    return cuts + 0.0  # never -0.0


def floor_float32(cuts: ArrayLike) -> NDArray[np.float32]:
    """The greatest float32 that is not above each cut: it parts float32 cells at the same place."""
    with np.errstate(all="ignore"):
        nearest = np.asarray(cuts, np.float64).astype(np.float32)
        return np.where(nearest > np.asarray(cuts), np.nextafter(nearest, -np.inf), nearest)
