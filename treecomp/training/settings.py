"""Training's options. Python's keywords, the flags and the estimators' parameters follow these."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Annotated, Any, Literal

from treecomp.support.errors import TreecompError
from treecomp.support.options import THRESHOLD, Option
from treecomp.training.algorithms import ALGORITHMS

ClassWeights = Mapping[Any, float] | Literal["balanced"]
_ALGORITHMS = "; ".join(f"{name} {does}" for name, (_, does) in ALGORITHMS.items())


def _checked_class_weights(weights: Any) -> Any:
    if isinstance(weights, Mapping):
        for label, weight in weights.items():
            if not (isinstance(weight, Real) and 0 < float(weight) < math.inf):
                raise TreecompError(f'class "{label}" needs a weight above 0, not {weight!r}')
    elif not (isinstance(weights, str) and weights == "balanced"):
        raise TreecompError(
            f'class_weights must be "balanced" or map classes to weights, not {weights!r}'
        )
    return weights


def _class_weights_from(texts: Sequence[str]) -> ClassWeights:
    if list(texts) == ["balanced"]:
        return "balanced"
    try:
        return {label: float(weight) for label, weight in (each.rsplit("=", 1) for each in texts)}
    except ValueError:
        raise TreecompError(
            '--class-weights takes "balanced", or CLASS=WEIGHT once for each class'
        ) from None


def _count(text: str, least: int) -> Option:
    return Option(text, "N", int, least=least)


Threads = Annotated[int | None, _count("Cores to use.  [default: all]", 1)]
Seed = Annotated[int, _count("Draws the validation folds.  [default: 0]", 0)]


@dataclass(frozen=True)
class Settings:
    """How to learn from the rows."""

    algorithm: Annotated[
        str, Option(f"{_ALGORITHMS}.  [default: auto]", choices=tuple(ALGORITHMS))
    ] = "auto"
    max_depth: Annotated[int | None, _count("At most N tests on a path.", 0)] = None
    min_leaf: Annotated[int | None, _count("At least N rows in a branch.", 1)] = None
    max_leaves: Annotated[int | None, _count("The best tree of at most N leaves.", 1)] = None
    confidence: Annotated[
        float | None, Option("For c4.5: lower prunes more.  [default: 0.25]", "P", float)
    ] = None
    class_weights: Annotated[
        ClassWeights | None,
        Option(
            "Weigh all classes alike, or weigh one class; repeat for more.",
            "balanced|CLASS=W",
            repeats=True,
            from_text=_class_weights_from,
            check=_checked_class_weights,
        ),
    ] = None
    threshold: Annotated[float | None, THRESHOLD] = None
    threads: Threads = None
    seed: Seed = 0

    def __post_init__(self) -> None:
        if self.confidence is not None:
            if self.algorithm != "c4.5":
                raise TreecompError('confidence sets the pruning of algorithm "c4.5" only')
            if not 1e-9 <= self.confidence <= 0.5:
                raise TreecompError(f"confidence must be from 1e-9 to 0.5, not {self.confidence!r}")
