"""How well a model does on labelled rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from treecomp.evaluation.baselines import score_baselines
from treecomp.evaluation.evaluate_options import EvaluateOptions
from treecomp.evaluation.metrics import ClassScore, Score, class_scores, score
from treecomp.features import Category
from treecomp.inspection.importances import importance_lines, importances
from treecomp.scoring.predictor import Predictor
from treecomp.support.errors import TreecompError
from treecomp.support.phrases import MOST_NAMED, listing, percent, printable, rounded, table, word
from treecomp.support.results import Result
from treecomp.support.text import counted, quoted
from treecomp.support.threads import thread_count
from treecomp.tables.binding import read_labelled
from treecomp.tables.dataset import Dataset
from treecomp.tables.keywords import split_options
from treecomp.training.folds import draw_folds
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
    leaves: float  # the mean over the folds, if there were any
    classes: tuple[ClassScore, ...]
    confusion: list[list[int]] | None  # [actual][predicted], in the order of `classes`
    mistakes: tuple[Mistake, ...]  # the commonest
    importances: dict[str, float]
    baselines: dict[str, Score]
    notes: tuple[str, ...]

    def __str__(self) -> str:
        how = f", by {self.folds}-fold cross-validation" if self.folds else ""
        head = [f"{printable(self.target)}: {counted(self.rows, 'row')}{how}", *self.notes]
        parts = [
            head,
            self._score_lines(),
            self._class_lines(),
            self._confusion_lines(),
            importance_lines(self.importances, _MOST_LISTED),
        ]
        return "\n\n".join("\n".join(part) for part in parts if part)

    def _score_lines(self) -> list[str]:
        def cells(each: Score) -> list[str]:
            if each.interval:
                return [percent(each.accuracy), " to ".join(map(percent, each.interval))]
            return [rounded(each.rmse or 0.0), "-" if each.r2 is None else f"{each.r2:.4f}"]

        size = f"{round(self.leaves):,} {'leaf' if round(self.leaves) == 1 else 'leaves'}"
        scores = {f"model, {'about ' * bool(self.folds)}{size}": self, **self.baselines}
        header = ["", *(("accuracy", "95% interval") if self.interval else ("RMSE", "R²"))]
        rows = [
            [name + f" (on {each.rows:,} of the rows)" * (each.rows < self.rows), *cells(each)]
            for name, each in scores.items()
        ]
        return table([header, *rows])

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


def evaluate(
    forest: Forest, data: Any, target: Any = None, **options: Unpack[EvaluateOptions]
) -> Evaluation:
    own, reading = split_options(options, EvaluateOptions, data)
    threads, seed = thread_count(own.get("threads")), own.get("seed", 0)
    if own.get("folds") is not None and not own.get("baselines"):
        raise TreecompError(
            "a given model is tested on all the rows, so folds is only for the baselines; "
            "to cross-validate, leave out MODEL, or call treecomp.cross_validate"
        )
    # The neighbours may use columns that the tree has no need of.
    inputs = [index for index, each in enumerate(forest.features) if each.kind != "ignored"]
    features = inputs if own.get("baselines") else None
    dataset = read_labelled(forest, data, target, features, **reading)
    others, notes = {}, []
    if own.get("baselines"):
        folds = draw_folds(dataset, own.get("folds"), seed)
        others = score_baselines(dataset, folds, seed, threads)
        notes.append(
            f"The baselines learn from these rows, by {len(folds)}-fold cross-validation. "
            "If the model was trained on them, its own figure is too good."
        )
    return assess(
        dataset,
        Predictor(forest).answers(dataset.columns, dataset.n_rows, threads),
        leaves=sum(tree.n_leaves for tree in forest.trees),
        shares=importances(forest),
        others=others,
        notes=[*notes, *_strangers(forest, dataset)],
    )


def assess(
    dataset: Dataset,
    answers: NDArray[Any],
    *,
    leaves: float,
    shares: dict[str, float],
    others: dict[str, Score],
    notes: list[str],
    folds: int | None = None,
) -> Evaluation:
    """`answers` are coded as the dataset's labels are."""
    classes, truth = dataset.classes or (), dataset.labels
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
    return Evaluation(
        **vars(score(truth, answers, is_regression=not classes)),
        target=dataset.target,
        folds=folds,
        leaves=leaves,
        classes=class_scores(classes, truth, answers) if classes else (),
        confusion=confusion,
        mistakes=tuple(mistakes),
        importances=shares,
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
