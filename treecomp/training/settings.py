"""What the user asks of training, checked once."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

from treecomp.support.errors import TreecompError, no_such
from treecomp.support.options import whole_number

ALGORITHMS = ("auto", "id3", "c4.5")
ClassWeights = Mapping[Any, float] | Literal["balanced"]


@dataclass(frozen=True)
class Settings:
    algorithm: str = "auto"
    max_depth: int | None = None
    min_leaf: int | None = None
    max_leaves: int | None = None
    confidence: float | None = None
    class_weights: ClassWeights | None = None
    threads: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.algorithm not in ALGORITHMS:
            raise no_such("algorithm", self.algorithm, ALGORITHMS)
        for name, lowest in (("max_depth", 0), ("min_leaf", 1), ("max_leaves", 1), ("seed", 0)):
            if (value := getattr(self, name)) is not None:
                whole_number(name, value, lowest)
        if self.confidence is not None:
            if self.algorithm != "c4.5":
                raise TreecompError('confidence sets the pruning of algorithm "c4.5" only')
            if not (_is_positive(self.confidence) and 1e-9 <= self.confidence <= 0.5):
                raise TreecompError(f"confidence must be from 1e-9 to 0.5, not {self.confidence!r}")
        weights = self.class_weights
        if isinstance(weights, Mapping):
            for label, weight in weights.items():
                if not _is_positive(weight):
                    raise TreecompError(f'class "{label}" needs a weight above 0, not {weight!r}')
        elif not (weights is None or (isinstance(weights, str) and weights == "balanced")):
            raise TreecompError(
                f'class_weights must be "balanced" or map classes to weights, not {weights!r}'
            )


def _is_positive(value: Any) -> bool:
    return isinstance(value, Real) and 0 < float(value) < math.inf
