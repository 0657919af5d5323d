"""Turns the sums of a forest's leaves into answers, as `Combine` describes."""

import math
from typing import Any

from treecomp.support.jit import kernel

LINKS = ("identity", "sigmoid", "softmax", "exp")
_SIGMOID, _SOFTMAX, _EXP = 1, 2, 3


@kernel
def apply_link(sums: Any, divisor: float, link: int, result: Any) -> None:
    """`sums` has a row for each output, and `result` a column for each; or two for two classes."""
    n_rows, width = result.shape
    if link == _SIGMOID:
        for row in range(n_rows):
            share = 1.0 / (1.0 + math.exp(-sums[0, row] / divisor))
            result[row, 0] = 1.0 - share
            result[row, width - 1] = share
        return
    for row in range(n_rows):
        highest, total = -math.inf, 0.0
        for output in range(width):
            result[row, output] = sums[output, row] / divisor
            highest = max(highest, result[row, output])
        if link == _EXP:
            result[row, 0] = math.exp(highest)
        elif link == _SOFTMAX:
            for output in range(width):
                result[row, output] = math.exp(result[row, output] - highest)
                total += result[row, output]
            for output in range(width):
                result[row, output] /= total


@kernel
def pick_classes(sums: Any, divisor: float, link: int, threshold: float, result: Any) -> None:
    if link == _SIGMOID:
        for row in range(len(result)):
            result[row] = sums[0, row] / divisor > threshold
        return
    for row in range(len(result)):
        winner, highest = 0, sums[0, row] / divisor
        for output in range(1, len(sums)):
            score = sums[output, row] / divisor
            winner += (output - winner) * (score > highest)  # a branch would be mispredicted
            highest = max(highest, score)
        result[row] = winner
