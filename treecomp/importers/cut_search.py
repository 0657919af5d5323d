"""Finds the very floats at which something changes, by asking. An inverse would be a little off."""

import sys
from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from treecomp.tree import Floats

Places = NDArray[np.int64]  # the floats, numbered in order
States = NDArray[np.int64]
# By column, a state for each number. The numbers that share a state must form one range.
StatesOf = Callable[[dict[int, Floats]], Mapping[int, States]]

_MAGNITUDES = np.array([5e-324, *10.0 ** np.arange(-36, 37, 3), sys.float_info.max])
_GRID = np.concatenate((-_MAGNITUDES, [0.0], _MAGNITUDES))


def changes(states_of: StatesOf, hints: Mapping[int, Floats], at_once: int) -> dict[int, Floats]:
    """By column, each float whose state differs from the next one's, in order.

    A range that holds a hint is found however small it is. A question costs much the same for
    one number as for `at_once`, so gaps are cut into as many parts as that allows.
    """
    asked = {index: _places(np.union1d(_GRID, e[np.isfinite(e)])) for index, e in hints.items()}
    known = dict.fromkeys(hints, np.zeros((2, 0), np.int64))  # places in order, over their states
    found = {}
    while asked:
        for index, states in states_of({i: _numbers(each) for i, each in asked.items()}).items():
            both = np.hstack((known[index], [asked.pop(index), states]))
            places, states = both = both[:, np.argsort(both[0], kind="stable")]
            before = np.flatnonzero(states[:-1] != states[1:])
            known[index] = both[:, np.column_stack((before, before + 1)).ravel()]
            low, high = places[before], places[before + 1]
            if (is_open := high - low > 1).any():
                asked[index] = _between(low[is_open, None], high[is_open, None], at_once)
            else:
                found[index] = _numbers(low)
    return found


def _between(low: Places, high: Places, at_once: int) -> Places:
    n_inner = min(max(at_once // len(low), 1), 255)
    step = np.maximum((high - low) // (n_inner + 1), 1)
    return np.ravel(np.minimum(low + step * np.arange(1, n_inner + 1), high - 1))


def _places(numbers: Floats) -> Places:
    sizes = np.abs(numbers).view(np.int64)
    return np.where(numbers < 0, -sizes, sizes)


def _numbers(places: Places) -> Floats:
    return np.copysign(np.abs(places).view(np.float64), places)
