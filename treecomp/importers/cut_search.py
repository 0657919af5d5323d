"""Finds the very floats at which something changes, by asking. An inverse would be a little off."""

import sys
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecomp.tree import Floats

Places = NDArray[np.int64]  # the floats, numbered in order
States = NDArray[np.int64]
# By column, a state for each number. The numbers that share a state must form one range.
StatesOf = Callable[[dict[int, Floats]], Mapping[int, States]]

_MAGNITUDES = np.array([5e-324, *10.0 ** np.arange(-36, 37, 3), sys.float_info.max])
_GRID = np.concatenate((-_MAGNITUDES, [0.0], _MAGNITUDES))


class _Gaps(NamedTuple):
    """Pairs of places whose states differ."""

    low: Places
    high: Places
    low_state: States
    high_state: States


def changes(states_of: StatesOf, hints: Mapping[int, Floats], at_once: int) -> dict[int, Floats]:
    """By column, each float whose state differs from the next one's, in order.

    A range that holds a hint is found however small it is. A question costs much the same for
    one number as for `at_once`, so gaps are cut into as many parts as that allows.
    """
    found: dict[int, list[Places]] = {index: [] for index in hints}
    starts = {
        index: np.unique(_places(np.concatenate((_GRID, each[np.isfinite(each)]))))
        for index, each in hints.items()
    }
    states = states_of({index: _numbers(each) for index, each in starts.items()})
    grids = {index: (each[None], states[index][None]) for index, each in starts.items()}
    while True:
        gaps: dict[int, _Gaps] = {}
        for index, (places, state) in grids.items():
            differs = state[:, :-1] != state[:, 1:]
            is_tight = places[:, :-1] + 1 == places[:, 1:]
            found[index].append(places[:, :-1][differs & is_tight])
            if (is_open := differs & ~is_tight).any():
                ends = places[:, :-1], places[:, 1:], state[:, :-1], state[:, 1:]
                gaps[index] = _Gaps(*(each[is_open][:, None] for each in ends))
        if not gaps:
            return {index: _numbers(np.sort(np.concatenate(each))) for index, each in found.items()}
        inner = {index: _between(gap, at_once) for index, gap in gaps.items()}
        states = states_of({index: _numbers(each.ravel()) for index, each in inner.items()})
        grids = {
            index: (
                np.hstack((gap.low, inner[index], gap.high)),
                np.hstack((gap.low_state, states[index].reshape(len(gap.low), -1), gap.high_state)),
            )
            for index, gap in gaps.items()
        }


def _between(gap: _Gaps, at_once: int) -> Places:
    n_inner = min(max(at_once // len(gap.low), 1), 255)
    step = np.maximum((gap.high - gap.low) // (n_inner + 1), 1)
    inner: Places = np.minimum(gap.low + step * np.arange(1, n_inner + 1), gap.high - 1)
    return inner


def _places(numbers: Floats) -> Places:
    sizes = np.abs(numbers).view(np.int64)
    return np.where(numbers < 0, -sizes, sizes)


def _numbers(places: Places) -> Floats:
    return np.copysign(np.abs(places).view(np.float64), places)
