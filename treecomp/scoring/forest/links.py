"""Turns the sums of a forest's leaves into answers, as `Combine` describes."""

import math
from typing import Any, NamedTuple, Self, get_args

import numpy as np

from treecomp.support.jit import kernel, subroutine
from treecomp.tree import Combine, Floats, Ints, LinkKind

_AFFINE, _EXP, _SIGMOID, _SOFTMAX, _PIECEWISE, _NORMALIZE, _LOGIT = range(7)  # as in `LinkKind`


class Links(NamedTuple):
    kinds: Ints
    # [link, score]: where its pairs of numbers start and stop. An affine link has one, its scale
    # and shift, and a piecewise link has its knots.
    ranges: Ints
    pairs: Floats

    @classmethod
    def of(cls, combine: Combine) -> Self:
        ranges = np.zeros((len(combine.links), len(combine.base), 2), np.int32)
        pairs: list[tuple[float, float]] = []
        for place, link in enumerate(combine.links):
            firsts = link.xs or [(each,) for each in link.scale]
            seconds = link.ys or [(each,) for each in link.shift]
            for score, both in enumerate(zip(firsts, seconds, strict=True)):
                ranges[place, score] = len(pairs), len(pairs) + len(both[0])
                pairs.extend(zip(*both, strict=True))
        kinds = [get_args(LinkKind).index(link.kind) for link in combine.links]
        return cls(np.array(kinds, np.int32), ranges, np.array(pairs, np.float64).reshape(-1, 2))


@subroutine
def _between_knots(x: float, knots: Any) -> Any:
    low, high = 0, len(knots) - 1
    if x < knots[low, 0] or x >= knots[high, 0]:
        return knots[low if x < knots[low, 0] else high, 1]
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if x < knots[middle, 0] else (middle, high)
    slope = (knots[high, 1] - knots[low, 1]) / (knots[high, 0] - knots[low, 0])
    return slope * (x - knots[low, 0]) + knots[low, 1]


@kernel
def apply_links(kinds: Any, ranges: Any, pairs: Any, scores: Any, n_rows: int) -> None:
    """Changes `scores`, which has a row for each output, in place."""
    for link in range(len(kinds)):
        kind = kinds[link]
        if kind in (_SOFTMAX, _NORMALIZE):
            for row in range(n_rows):
                highest, total = -math.inf, 0.0
                for output in range(len(scores)):
                    highest = max(highest, scores[output, row])
                for output in range(len(scores)):
                    if kind == _SOFTMAX:
                        scores[output, row] = math.exp(scores[output, row] - highest)
                    total += scores[output, row]
                for output in range(len(scores)):
                    scores[output, row] = scores[output, row] / total if total else 1 / len(scores)
            continue
        for output in range(len(scores)):
            score, own = scores[output], pairs[ranges[link, output, 0] : ranges[link, output, 1]]
            for row in range(n_rows):
                if kind == _SIGMOID:
                    score[row] = 1.0 / (1.0 + math.exp(-score[row]))
                elif kind == _EXP:
                    score[row] = math.exp(score[row])
                elif kind == _LOGIT:
                    score[row] = math.log(score[row] / (1.0 - score[row]))
                elif kind == _AFFINE:
                    score[row] = score[row] * own[0, 0] + own[0, 1]
                else:
                    score[row] = _between_knots(score[row], own)


@kernel
def pick_classes(scores: Any, result: Any) -> None:
    for row in range(len(result)):
        winner, highest = 0, scores[0, row]
        for output in range(1, len(scores)):
            score = scores[output, row]
            winner += (output - winner) * (score > highest)  # a branch would be mispredicted
            highest = max(highest, score)
        result[row] = winner
