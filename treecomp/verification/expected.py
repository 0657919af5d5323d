"""What a file should give for each record, as a row of numbers that every runner fills in alike.

A row holds the prediction (a class's index, or a number), then the rule's number, the
probabilities and a forest's scores, where the file gives them. A refused record's row is NaN.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecomp.codegen.fixed_point import FixedPoint
from treecomp.codegen.program import Program
from treecomp.core.rules import rules_of
from treecomp.tree import Floats
from treecomp.verification.regions import counted_dates

NO_SUCH_CLASS = -1  # the index of a label that the model does not have
STRANGE_LABEL = "a label that the model lacks"
_REFERENCE_STEPS = 400_000  # about a second of the reference walk


class Expectations:
    def __init__(self, program: Program) -> None:
        self._program, self._forest, options = program, program.forest, program.options
        self._classes = self._forest.classes or ()
        self._features = counted_dates(self._forest.features[index] for index in self._forest.used)
        self.names = ["prediction", *["rule"] * options.rule]
        self.names += [f"probability of {label!r}" for label in self._classes] * options.proba
        self.names += [f"score {output}" for output in range(len(program.base))]

    def reference(self, cells: Floats) -> list[float]:
        """One record's row, by the reference walk."""
        forest, options = self._forest, self._program.options
        if self._is_refused(cells[None])[0]:
            return [math.nan] * len(self.names)
        pairs = zip(forest.used, self._features, cells.tolist(), strict=True)
        read = {i: cell if each.is_categorical else each.number(cell) for i, each, cell in pairs}
        if forest.combine:
            scores = forest.scores(read)
            answer = forest.prediction(scores)
            shares = forest.probabilities(scores) if options.proba else []
        else:
            (answer, shares), scores = forest.answer(read), []
        row = [self._classes.index(answer) if self._classes else float(answer)]
        if options.rule:
            row.append(self._rules[forest.tree.path(forest.features, read)[-1]])
        return [*row, *(shares if options.proba else ()), *scores]

    def rows(self, cells: Floats) -> Floats:
        """Past what the reference walk does in a second or so, the batch predictor takes over."""
        forest = self._forest
        steps = 5 + len(forest.used) // 4 + sum(tree.depth + 1 for tree in forest.trees)
        steps += max(int(np.diff(tree.child_start).max()) for tree in forest.trees)
        steps += max(int(np.diff(tree.member_start).max()) for tree in forest.trees) // 16
        if len(cells) * steps > _REFERENCE_STEPS:
            return self._by_batch_predictor(cells)
        return np.array([self.reference(record) for record in cells], np.float64)

    def differences(self, expected: Floats, found: Floats) -> NDArray[np.bool_]:
        """Exact for a lone tree. Sums, `exp` and narrower floats are allowed their rounding."""
        float32, combine = self._program.number_type == "float32", self._forest.combine
        close = np.zeros(expected.shape, np.bool_)
        if combine:
            slack = 1e-5 if float32 else 1e-11
            close = np.isclose(found, expected, slack, slack / 10 * self._sizes, equal_nan=True)
        if float32:
            with np.errstate(over="ignore"):
                close |= found == expected.astype(np.float32)
        if self._classes:
            close[:, 0] = False
        if self._program.fixed:
            close |= self._within_bounds(self._program.fixed, expected, found)
        return ~(close | (found == expected) | (np.isnan(found) & np.isnan(expected)))  # type: ignore[no-any-return]

    def _within_bounds(
        self, fixed: FixedPoint, expected: Floats, found: Floats
    ) -> NDArray[np.bool_]:
        """The bounds that a file in fixed point states. A label may differ only in a near tie."""
        n_scores, combine = len(self._program.base), self._forest.combine
        bounds = np.where([name != "rule" for name in self.names], fixed.output_bound, 0.0)
        bounds[len(bounds) - n_scores :] = fixed.score_bound
        # A small device reports each answer as a float.
        close: NDArray[np.bool_] = (
            np.abs(found - expected) <= bounds + 3e-7 * np.abs(expected) + 1e-12
        )
        if self._classes and combine:
            scores, margin = expected[:, -n_scores:], 2 * fixed.score_bound + 1e-9
            if n_scores == 1:
                scores = np.column_stack((2 * combine.threshold - scores, scores))
            may_win = scores >= scores.max(axis=1, keepdims=True) - margin
            close[:, 0] = (may_win & (found[:, :1] == np.arange(len(self._classes)))).any(axis=1)
        return close

    def shown(self, place: int, value: float) -> Any:
        """An entry of a row, as the model's user knows it."""
        if math.isnan(value):
            return None
        if place == 0 and self._classes:
            return STRANGE_LABEL if value < 0 else self._classes[int(value)]
        return int(value) if self.names[place] == "rule" else float(value)

    def _by_batch_predictor(self, cells: Floats) -> Floats:
        from treecomp.scoring.predictor import Predictor
        from treecomp.support.threads import thread_count
        from treecomp.tables.infer.categories import code_type

        forest, options = self._forest, self._program.options
        columns = {
            index: column.astype(code_type(len(each.categories)) if each.is_categorical else float)
            for index, each, column in zip(forest.used, self._features, cells.T, strict=True)
        }
        predictor, job = Predictor(forest), (columns, len(cells), thread_count(None))
        parts = [predictor.answers(*job)]
        if options.rule:
            parts.append(self._rules[predictor.leaf_nodes(*job)])
        if options.proba:
            parts.append(predictor.probabilities(*job))
        if forest.combine:
            parts.append(predictor.scores(*job))
        rows = np.column_stack(parts).astype(np.float64)
        rows[self._is_refused(cells)] = np.nan
        return rows

    def _is_refused(self, cells: Floats) -> NDArray[np.bool_]:
        codes = [each.unseen_code if each.is_categorical else np.nan for each in self._features]
        return np.asarray(np.any(cells == codes, axis=1) & self._program.refuses)

    @cached_property
    def _sizes(self) -> Floats:
        """How large each entry of a forest's row can be, up to 1, so that tiny ones count too."""
        sizes, forest = np.ones(len(self.names)), self._forest
        largest = max(float(np.abs(tree.values).max(initial=0.0)) for tree in forest.trees)
        sizes[-len(self._program.base) :] = min(1.0, largest)
        if not self._classes:
            sizes[0] = min(1.0, abs(float(forest.prediction([largest]))) + 1e-280)
        return sizes

    @cached_property
    def _rules(self) -> NDArray[np.int32]:
        return rules_of(self._forest, self._program.options.by).original_rule
