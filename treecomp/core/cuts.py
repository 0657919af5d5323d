"""Chooses the number that a cut is written as."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from treecomp.tree import Floats

_EXACT_POWERS = 22  # 10**22 is the largest power of ten that a float holds exactly
_POWERS = np.array([float(10 ** max(n, 0)) for n in range(-_EXACT_POWERS, _EXACT_POWERS + 1)])
_BOTH_STEPS = np.array([[_EXACT_POWERS - 1.0], [_EXACT_POWERS]])  # as places in `_POWERS`


def short_cuts(low: Floats, high: Floats) -> Floats:
    """For each pair low < high, a short decimal near the middle, with low <= cut < high."""
    with np.errstate(all="ignore"):
        middle, slack = low / 2 + high / 2, (high / 2 - low / 2) / 4
        cuts = np.where((low <= middle) & (middle < high), middle, low)
        has_room = (slack > 0) & (slack < np.inf)
        if not has_room.all():  # beside an infinity there is no middle: stay by the other
            beside = np.where(np.isfinite(high), np.floor(high - np.abs(high) / 2 - 1), 0.0)
            cuts, slack = np.where(low == -np.inf, beside, cuts), np.where(has_room, slack, 1.0)
        # The wider of these two steps is too wide to be sure of, and the other always fits.
        places = (_BOTH_STEPS - np.floor(np.log10(slack))).astype(np.intp)
        up, down = _POWERS.take(places, mode="clip"), _POWERS[::-1].take(places, mode="clip")
        rounded = np.rint(middle * up / down) * down / up
        fits = (np.abs(rounded - middle) <= slack) & (low <= rounded) & (rounded < high) & has_room
        cuts = np.where(fits[0], rounded[0], np.where(fits[1], rounded[1], cuts))
    return cuts + 0.0  # never -0.0


def floor_float32(cuts: ArrayLike) -> NDArray[np.float32]:
    """The greatest float32 that is not above each cut: it parts float32 cells at the same place."""
    with np.errstate(all="ignore"):
        nearest = np.asarray(cuts, np.float64).astype(np.float32)
        return np.where(nearest > np.asarray(cuts), np.nextafter(nearest, -np.inf), nearest)
