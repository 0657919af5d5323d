"""Whole numbers in place of a model's amounts, and bounds on what the rounding can change.

Scales are powers of ten, so that an amount still reads as itself, and short ones lose nothing.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from treecomp.core.flat_forest import FlatForest
from treecomp.support.errors import TreecompError
from treecomp.tree import Combine, Floats, Forest, Link

PROBA_ONE = 10_000
POWER_ONE = 100_000  # of softmax's exponentials; times PROBA_ONE, it still fits 32 bits
# The most that a classifier's scores may be off in 16 bits: log odds, and probabilities.
_NARROW_BOUND, _NARROW_SHARE_BOUND = 0.005, 0.001
_SAMPLES = 16  # at which a straight piece of a curve is checked


@dataclass(frozen=True)
class Curve:
    """Straight between its knots, which span all that it can be asked for."""

    xs: list[int]
    ys: list[int]
    error: float  # the most that it strays from its function, in the units of `ys`

    def most_change(self, step: float) -> float:
        starts = np.concatenate((self.xs, np.subtract(self.xs, step)))
        before, after = (np.interp(at, self.xs, self.ys) for at in (starts, starts + step))
        return float(np.abs(after - before).max())


@dataclass(frozen=True)
class FixedPoint:
    """A score is a forest's sum before its links. An output is a probability, or the number."""

    bits: int  # of a score
    score_one: int
    score_bound: float
    divisor: float
    reach: Floats  # [tree, least or greatest, score]: what each tree can add
    output_one: int
    output_bound: float
    curve: Curve | None = None  # from a score to an output; for softmax, from a gap to its power

    def amount(self, value: float) -> int:
        return round(value * (self.score_one / self.divisor))


def fixed_point(
    forest: Forest, links: tuple[Link, ...], proba: bool, input_bits: int
) -> FixedPoint:
    """`links` are those that the file's answers need."""
    if forest.classes and not forest.combine:
        return FixedPoint(16, PROBA_ONE, 0.0, 1.0, np.zeros(0), PROBA_ONE, 0.5 / PROBA_ONE)
    combine, flat = forest.combine or Combine((0.0,)), FlatForest.of(forest)
    allowed = _NARROW_BOUND if combine.links else _NARROW_SHARE_BOUND
    fixed = _sums(flat, combine, 16) if forest.classes and input_bits <= 16 else None
    if not fixed or fixed.score_bound > allowed:
        fixed = _sums(flat, combine, 32)
    if not fixed:
        raise _too_large()
    if not (links or proba):
        return fixed
    ends = np.add(fixed.reach.sum(axis=0), [*map(fixed.amount, combine.base)])
    low, high = int(ends.min()), int(ends.max())
    if len(combine.base) == 1 or not links:
        return _with_curve(fixed, combine, low, high, PROBA_ONE if proba else None)
    if links != (Link("softmax"),):
        raise TreecompError("this model calibrates each class, which --integers cannot follow")
    curve = _curve(lambda gap: POWER_ONE * math.exp(-gap / fixed.score_one), 0, high - low, 1.0)
    # A probability moves by at most half as much as the scores do. The powers add up to 1 or more.
    bound = fixed.score_bound / 2 + len(combine.base) * curve.error / POWER_ONE + 1 / PROBA_ONE
    return replace(fixed, curve=curve, output_one=PROBA_ONE, output_bound=_rounded_up(bound))


def _sums(flat: FlatForest, combine: Combine, bits: int) -> FixedPoint | None:
    """With the most decimals that cannot overflow, or the fewest that lose nothing."""
    shape = (len(flat.tree_start) - 1, len(combine.base))
    where = (flat.tree[flat.leaf], flat.output)
    n_adding = np.zeros(shape)  # by tree and score: the leaves that add to it. The rest add 0
    np.add.at(n_adding, where, 1)
    is_full = n_adding == np.bincount(flat.tree, flat.n_children == 0)[:, None]
    count = int(combine.divisor) if combine.divisor % 1 == 0 else 1  # votes then stay exact
    best = None
    for decimals in range(16):
        one = 10**decimals * count
        amounts, base = (np.multiply(x, one / combine.divisor) for x in (flat.amount, combine.base))
        least, greatest = np.where(is_full, np.inf, 0), np.where(is_full, -np.inf, 0)
        np.minimum.at(least, where, np.rint(amounts))
        np.maximum.at(greatest, where, np.rint(amounts))
        reach = np.stack((least, greatest), axis=1)
        if not np.all(np.abs(reach).max(axis=1).sum(axis=0) + np.abs(base) < 2 ** (bits - 1) - 1):
            break
        error = np.zeros(shape)
        np.maximum.at(error, where, np.abs(amounts - np.rint(amounts)))
        lost = float((error.sum(axis=0) + np.abs(base - np.rint(base))).max()) / one
        bound = 0.0 if lost <= 1e-13 * np.abs(amounts).max(initial=0) / one else _rounded_up(lost)
        best = FixedPoint(bits, one, bound, combine.divisor, reach, one, bound)
        if not bound:
            break
    return best


def _with_curve(
    fixed: FixedPoint, combine: Combine, low: int, high: int, one: int | None
) -> FixedPoint:
    """`one` is the outputs' scale, or None to choose the finest that fits 32 bits."""

    def linked(score: float) -> float:
        return combine.linked([score / fixed.score_one])[0]

    largest = max(abs(linked(low)), abs(linked(high)), 1e-6)
    if not largest * (one or 1) < (2**15 if one else 2**31) - 2:
        raise _too_large()
    scale = one or 10 ** math.floor(math.log10((2**31 - 2) / largest))
    slack = 0.5 if one else largest * scale * 1e-5
    # The true score may lie a little outside the range of the rounded ones.
    step = math.ceil(fixed.score_bound * fixed.score_one)
    curve = _curve(lambda score: linked(score) * scale, low, high, slack)
    beyond = max(abs(linked(end + by) - linked(end)) for end, by in ((low, -step), (high, step)))
    bound = (curve.most_change(step) + curve.error) / scale + beyond
    return replace(fixed, curve=curve, output_one=scale, output_bound=_rounded_up(bound))


def _curve(function: Callable[[float], float], low: int, high: int, slack: float) -> Curve:
    """Halves each piece until it is straight to within the slack."""
    xs, pending = [low], [max(high, low + 1)]
    while pending:
        at = np.unique(np.linspace(xs[-1], pending[-1], _SAMPLES + 1).round())
        ys = np.array([function(x) for x in at.tolist()])
        if np.abs(ys - np.interp(at, at[[0, -1]], ys[[0, -1]])).max() <= slack:
            xs.append(pending.pop())
        else:
            pending.append((xs[-1] + pending[-1]) // 2)
    # Twice the slack allows for what lies between the samples, and 1.5 for two roundings.
    return Curve(xs, [round(function(x)) for x in xs], 2 * slack + 1.5)


def _rounded_up(bound: float) -> float:
    return float(f"{bound * 1.05:.2g}")


def _too_large() -> TreecompError:
    return TreecompError("this model's answers are too large for fixed point; drop --integers")
