"""How well a model does on labelled rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from treecomp.evaluation.baselines import score_baselines
from treecomp.evaluation.evaluate_options import EvaluateOptions
from treecomp.evaluation.metrics import ClassScore, Score, class_scores, score
from treecomp.evaluation.probabilities import CalibrationBin, ThresholdScore, probability_tables
from treecomp.evaluation.refitting import MOST_PROBABILITIES, Answered, answered, draw_folds
from treecomp.features import Category
from treecomp.inspection.importances import importance_lines
from treecomp.support.errors import TreecompError
from treecomp.support.phrases import (
    MOST_NAMED,
    exact,
    listing,
    percent,
    printable,
    rounded,
    table,
    word,
)
from treecomp.support.results import Result
from treecomp.support.text import counted, quoted
from treecomp.support.threads import thread_count
from treecomp.tables.binding import read_labelled
from treecomp.tables.dataset import Dataset
from treecomp.tables.keywords import split_options
from treecomp.training.folds import Fold, method
from treecomp.training.settings import Settings
from treecomp.tree import Forest

_MOST_LISTED = 30  # classes or columns in the text; `to_dict` has them all
_LARGEST_MATRIX = 2000  # classes
_MOST_MISTAKES = 10
_WIDEST_LABELS = 80  # beyond this many letters in all, the matrix numbers its columns


@dataclass(frozen=True)
class Mistake:
    actual: Category
    predicted: Category
    rows: int


@dataclass(frozen=True, repr=False, kw_only=True)
class Evaluation(Result, Score):
    target: str
    folds: int | None  # None where a given model was tested
    method: str | None  # how the folds were drawn, in words
    threshold: float | None  # the model's, if it has one
    classes: tuple[ClassScore, ...]
    confusion: list[list[int]] | None  # [actual][predicted], in the order of `classes`
    mistakes: tuple[Mistake, ...]  # the commonest
    calibration: tuple[CalibrationBin, ...]
    thresholds: tuple[ThresholdScore, ...]  # for two classes
    importances: dict[str, float]
    baselines: dict[str, Score]
    notes: tuple[str, ...]

    def __str__(self) -> str:
        how = f", by {self.method}" if self.method else ""
        head = [f"{printable(self.target)}: {counted(self.rows, 'row')}{how}", *self.notes]
        parts = [
            head,
            self._score_lines(),
            self._probability_lines(),
            self._class_lines(),
            self._confusion_lines(),
            self._calibration_lines(),
            self._threshold_lines(),
            importance_lines(self.importances, _MOST_LISTED),
        ]
        return "\n\n".join("\n".join(part) for part in parts if part)

    def _score_lines(self) -> list[str]:
        def cells(each: Score) -> list[str]:
            if each.interval:
                return [percent(each.accuracy), " to ".join(map(percent, each.interval))]
            return [rounded(each.rmse or 0.0), "-" if each.r2 is None else f"{each.r2:.4f}"]

        header = ["", *(("accuracy", "95% interval") if self.interval else ("RMSE", "R²"))]
        return table([header, *([name, *cells(each)] for name, each in self._named_scores())])

    def _named_scores(self) -> Iterator[tuple[str, Score]]:
        for name, each in {"model": self, **self.baselines}.items():
            if each.leaves:
                about = "about " * bool(self.folds or each is not self)
                name += f", {about}{counted(round(each.leaves), 'leaf', 'leaves')}"
            is_sampled = each.rows < self.rows
            yield name + f" (on {each.rows:,} of the rows)" * is_sampled, each

    def _probability_lines(self) -> list[str]:
        rows = []
        for name, each in self._named_scores():
            figures = each.auc, each.average_precision, each.log_loss, each.brier
            if each.brier is not None:
                rows.append([name, *("-" if one is None else f"{one:.4f}" for one in figures)])
        header = ["", "AUC", "average precision", "log loss", "Brier score"]
        return table([header, *rows]) if rows else []

    def _calibration_lines(self) -> list[str]:
        if not self.calibration:
            return []
        event = word(self.classes[1].label) if self.thresholds else "the likeliest class"
        rows = [
            (_fine_percent(each.predicted), _fine_percent(each.actual), f"{each.rows:,}")
            for each in self.calibration
        ]
        return table([(f"probability of {event}", "came true", "rows"), *rows], left=0)

    def _threshold_lines(self) -> list[str]:
        """The precision and recall shown are the rarer class's, since that is the one sought."""
        if not self.thresholds:
            return []
        first, second = self.classes[:2]
        is_second = second.rows <= first.rows
        rows = [("threshold", "flagged", "precision", "recall", "")]
        for each in self.thresholds:
            shares = (each.flagged, each.precision, each.recall)
            if not is_second:
                shares = (1 - each.flagged, each.first_precision, each.first_recall)
            is_own = each.threshold == (0.5 if self.threshold is None else self.threshold)
            flagged, precision, recall = map(percent, shares)
            rows.append((exact(each.threshold), flagged, precision, recall, "← now" * is_own))
        flags, rule = (second, "above") if is_second else (first, "at most")
        title = f"Flagging {word(flags.label)} where the probability of {word(second.label)} is"
        return [f"{title} {rule} --threshold:", *table(rows, left=0)]

    def _class_lines(self) -> list[str]:
        if not self.classes:
            return []
        shown = self.classes
        if len(shown) > _MOST_LISTED:
            shown = tuple(sorted(shown, key=lambda each: -each.rows)[:_MOST_LISTED])
        rows = [
            (word(each.label), f"{each.rows:,}", percent(each.precision), percent(each.recall))
            for each in shown
        ]
        lines = table([("class", "rows", "precision", "recall"), *rows])
        if more := len(self.classes) - len(shown):
            lines.append(f"… {more:,} more, with no more rows than these")
        return lines

    def _confusion_lines(self) -> list[str]:
        if self.confusion is None or len(self.classes) > _MOST_LISTED:
            rows = [(word(m.actual), word(m.predicted), f"{m.rows:,}") for m in self.mistakes]
            return table([("actual", "mistaken for", "rows"), *rows], left=2) if rows else []
        header = names = [word(each.label) for each in self.classes]
        if sum(map(len, names)) > _WIDEST_LABELS:
            header = [f"({number})" for number in range(1, len(names) + 1)]
            names = [f"{number} {name}" for number, name in zip(header, names, strict=True)]
        matrix = [
            [name, *(f"{rows:,}" for rows in row)]
            for name, row in zip(names, self.confusion, strict=True)
        ]
        return table([["actual ↓ predicted →", *header], *matrix])


def _fine_percent(share: float) -> str:
    """A rare class needs more than one decimal."""
    return f"{share:.2%}" if 0.0001 <= min(share, 1 - share) < 0.01 else percent(share)


def evaluate(
    forest: Forest, data: Any, target: Any = None, **options: Unpack[EvaluateOptions]
) -> Evaluation:
    own, reading = split_options(options, EvaluateOptions, data)
    threads, has_baselines = thread_count(own.get("threads")), own.get("baselines")
    for name in ("folds", "group", "order_by"):
        if name in own and not has_baselines:
            raise TreecompError(
                f"a given model is tested on all the rows, so {name} is only for the baselines; "
                "to cross-validate, leave out MODEL, or call treecomp.cross_validate"
            )
    # The baselines may use columns that the model has no need of.
    inputs = [index for index, each in enumerate(forest.features) if each.kind != "ignored"]
    folding = {name: own[name] for name in ("group", "order_by") if name in own}
    dataset = read_labelled(
        forest, data, target, inputs if has_baselines else None, **folding, **reading
    )
    others, notes = {}, []
    if has_baselines:
        folds = draw_folds(dataset, own.get("folds"), own.get("seed", 0))
        settings = Settings(
            "boosted" if forest.origin == "boosted" else "auto",
            threshold=forest.threshold if dataset.classes == forest.classes else None,
            threads=threads,
            seed=own.get("seed", 0),
        )
        others = score_baselines(dataset, folds, settings)
        notes.append(
            f"The baselines learn from these rows, by {method(dataset, folds)}. "
            "If the model was trained on them, its own figure is too good."
        )
    notes.extend(_strangers(forest, dataset))
    return assess(dataset, answered(forest, dataset, threads), forest.threshold, others, notes)


def assess(
    dataset: Dataset, found: Answered, threshold: float | None, others: dict[str, Score],
    notes: Sequence[str] = (), folds: list[Fold] | None = None,
) -> Evaluation:  # fmt: skip
    classes, truth, answers = dataset.classes or (), found.truth, found.answers
    confusion, mistakes = None, []
    if classes:
        pairs = truth.astype(np.int64) * len(classes) + answers
        if len(classes) <= _LARGEST_MATRIX:
            cells = np.bincount(pairs, minlength=len(classes) ** 2)
            confusion = cells.reshape(len(classes), -1).tolist()
        wrong, sizes = np.unique(pairs[truth != answers], return_counts=True)
        for place in np.argsort(-sizes, kind="stable")[:_MOST_MISTAKES]:
            actual, predicted = divmod(int(wrong[place]), len(classes))
            mistakes.append(Mistake(classes[actual], classes[predicted], int(sizes[place])))
    if found.shares is not None:
        calibration, thresholds = probability_tables(truth, found.shares, threshold)
    else:
        calibration, thresholds = (), ()
        limit = f"Past {MOST_PROBABILITIES:,} rows × classes, probabilities are not measured."
        notes = [*notes, limit] if classes else notes
    return Evaluation(
        **vars(replace(score(truth, answers, not classes, found.shares), leaves=found.leaves)),
        target=dataset.target,
        folds=len(folds) if folds else None,
        method=method(dataset, folds) if folds else None,
        threshold=threshold,
        calibration=calibration,
        thresholds=thresholds,
        classes=class_scores(classes, truth, answers) if classes else (),
        confusion=confusion,
        mistakes=tuple(mistakes),
        importances=found.importances,
        baselines=others,
        notes=(*dataset.notes, *notes),
    )


def _strangers(forest: Forest, dataset: Dataset) -> Iterator[str]:
    """Notes on the classes and categories that were not in the training rows."""
    if new := (dataset.classes or ())[len(forest.classes or ()) :]:
        named = listing([word(each) for each in new[:MOST_NAMED]], len(new))
        yield f"The rows have classes that the model does not know, and so gets wrong: {named}."
    for index in forest.used:
        feature, column = forest.features[index], dataset.columns[index]
        if feature.is_categorical and (rows := np.count_nonzero(column == feature.unseen_code)):
            where = counted(int(rows), "row")
            yield f"Column {quoted(feature.name)} has unseen categories in {where}."
