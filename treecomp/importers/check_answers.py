"""The check's comparison: the answers of the source and of the import, within its rounding."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from treecomp.importers.source import Outcome
from treecomp.scoring.predictor import Predictor
from treecomp.tree import Combine, Floats, Forest


@dataclass(frozen=True, eq=False)
class Comparison:
    forest: Forest
    run: Callable[[Any], Outcome]
    precision: type[np.floating[Any]]

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.forest)

    @cached_property
    def _scorer(self) -> Predictor:
        assert self.forest.combine
        return Predictor(replace(self.forest, combine=replace(self.forest.combine, links=())))

    def theirs(self, rows: Any) -> Outcome:
        labels, numbers = self.run(rows)
        numbers = np.asarray(numbers, np.float64).reshape(rows.shape[0], -1)
        if self.forest.classes and numbers.shape[1] < len(self.forest.classes):
            numbers = np.hstack((1 - numbers, numbers))
        return None if labels is None else np.asarray(labels, object).ravel(), numbers

    def ours(self, rows: Any, predictor: Predictor | None = None) -> Outcome:
        predictor = predictor or self.predictor
        if self.forest.classes:
            return predictor.predict(rows).astype(object), predictor.predict_proba(rows)
        return None, predictor.predict(rows)[:, None]

    def differences(self, rows: Any) -> Iterator[tuple[int, str]]:
        """Each row on which they differ by more than rounding explains, and how."""
        (labels, numbers), (our_labels, our_numbers) = self.theirs(rows), self.ours(rows)
        tolerance = 1e-5 if self.precision is np.float32 else 1e-9
        size = np.abs(numbers)
        excess = np.abs(our_numbers - numbers) - tolerance * (size + min(size.max(), 1))
        excess = np.where(our_numbers == numbers, 0, np.nan_to_num(excess, nan=np.inf))
        is_other = np.broadcast_to(labels is not None and labels != our_labels, len(numbers))
        suspects = np.flatnonzero((excess > 0).any(axis=1) | is_other).tolist()
        combine = self.forest.combine
        if combine and suspects:
            scores = self.ours(rows, self._scorer)[1][:, -len(combine.base) :]
        for row in suspects:
            slack = self._slack(combine, scores[row].tolist()) if combine else 0.0
            if excess[row].max() > slack:
                theirs, ours = _figures(numbers[row]), _figures(our_numbers[row])
                yield row, f"it gives {theirs}, and ours {ours}"
            elif is_other[row]:
                assert labels is not None and our_labels is not None
                if not self._is_close_call(labels[row], our_numbers[row], slack + tolerance):
                    yield row, f"it gives {labels[row]!r}, and ours {our_labels[row]!r}"

    @cached_property
    def _largest_term(self) -> float:
        combine = self.forest.combine
        assert combine
        terms = [*combine.base, *(np.abs(t.values).max(initial=0) for t in self.forest.trees)]
        return float(np.abs(terms).max()) / combine.divisor

    def _slack(self, combine: Combine, scores: list[float]) -> float:
        """How far the source's rounding may move its answer. A steep calibration magnifies it."""
        unit = float(np.finfo(self.precision).eps)
        n_terms = len(self.forest.trees) / len(scores)
        error = unit * (n_terms / 2 + 8) * max(self._largest_term, *map(abs, scores))
        slack = _spread(combine, scores, [error] * len(scores))
        if len(combine.links) > 1 and combine.links[0].kind in ("sigmoid", "softmax", "exp"):
            rounded = combine.links[0](scores)
            rest = replace(combine, links=combine.links[1:])
            slack += _spread(rest, rounded, [4 * unit * each for each in rounded])
        return slack

    def _is_close_call(self, label: Any, shares: Floats, slack: float) -> bool:
        combine, classes = self.forest.combine, self.forest.classes or ()
        if combine is None or label not in classes:
            return False
        if len(combine.base) > 1:
            return bool(shares.max() - shares[classes.index(label)] <= 2 * slack)
        limit = 0.5 if self.forest.threshold is None else self.forest.threshold
        return bool(abs(shares[1] - limit) <= slack)


def _spread(combine: Combine, scores: list[float], errors: Sequence[float]) -> float:
    """The most that any answer moves, in all, as each score moves by its error."""
    answer, total = np.array(combine.linked(scores)), 0.0
    for place, error in enumerate(errors):
        moved = (
            [*scores[:place], scores[place] + e, *scores[place + 1 :]] for e in (error, -error)
        )
        total += max(np.abs(combine.linked(each) - answer).max() for each in moved)
    return total


def _figures(numbers: Floats) -> str:
    shown = ", ".join(f"{each:.10g}" for each in numbers[:8]) + ", …" * (len(numbers) > 8)
    return f"[{shown}]" if len(numbers) > 1 else shown
