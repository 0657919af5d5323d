"""A sum of small trees, as accurate as it can be made for its number of leaves.

Trees are added in stages, each of which doubles the leaves and ends with a refit of them all.
One run thus scores every size. Validation climbs a grid of tree sizes and penalties from its
usual best place, for as long as that gains and an allowance of trees lasts.
"""

import math
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from treecomp.support.errors import TreecompError
from treecomp.support.text import counted
from treecomp.support.threads import map_threads
from treecomp.tables.dataset import Dataset
from treecomp.training.boosting import Booster, goal_of
from treecomp.training.figures import HeldOut, validation_figures
from treecomp.training.fitting import Fitted, Progress, advancing, limits_of
from treecomp.training.folds import Fold, deal, method
from treecomp.training.kernels.best_first import MOST_LEAVES
from treecomp.training.kernels.lanes import lanes_for
from treecomp.training.kernels.records import Array
from treecomp.training.prepare import prepare_binned, threads_for
from treecomp.training.settings import Settings

DEFAULT_LEAVES = 2000
_MOST_TREES = 2000
_MOST_CLASSES = 1000
_MIN_ROWS = 10
_ROWS_FOR_ONE_SPLIT = 4000  # fewer are cross-validated
_WORKING_BYTES = 1 << 28  # for the histograms, and for each row's leaf in each tree
_SIZE_PREFERENCE = 0.004  # e times the leaves must cut the loss by this share
_STRAY_PREFERENCE = 0.002  # the same for a step across the grid: luck wins some of them
_NEGLIGIBLE_LOSS = 0.01  # beside that of a constant answer
_N_SMALLER = 4
_FIGURES = {"accuracy": "accuracy {:.1%}", "auc": "AUC {:.3f}", "rmse": "RMSE {:.5g}"}


class Place(NamedTuple):
    """On the grid: a step doubles the trees' size, or multiplies the penalty by four."""

    size: int
    penalty: int


@dataclass(frozen=True, eq=False)
class Stage:
    """A sum of trees, as validation found it."""

    place: Place
    number: int
    n_leaves: float  # the mean of the folds
    scores: Array  # [score, held-out row]
    cost: float  # the logarithm of its loss, with the preferences added


def learn(dataset: Dataset, settings: Settings, progress: Progress | None) -> Fitted:
    if len(dataset.classes or ()) > _MOST_CLASSES:
        raise TreecompError(
            f'algorithm "boosted" takes at most {_MOST_CLASSES:,} classes, and there are '
            f'{len(dataset.classes or ()):,}; use "auto", or task "regress" for a number'
        )
    search = _Search(dataset, settings, progress)
    if not search.folds:
        booster = search.grown(Place(0, -2), min(2, len(search.budgets) - 1))
        fitted = Fitted(booster.forest(), ("There are too few rows to validate on.",))
    else:
        search.climb()
        best = search.best
        fitted = Fitted(search.final().forest(), search.notes(), search.held_out(best))
    search.advance(search.allowance * 2)
    return fitted


class _Search:
    def __init__(self, dataset: Dataset, settings: Settings, progress: Progress | None) -> None:
        n_rows, self.threshold = dataset.n_rows, settings.threshold
        self.threads = threads_for(dataset, settings.threads, n_fits=50)
        most_bins = min(max(2 * math.isqrt(n_rows), 32), 256)
        self.prepared = prepare_binned(dataset, threads_for(dataset, self.threads), most_bins)
        self.goal = goal = goal_of(dataset)
        self.growth = limits_of(settings)._replace(
            two_groups=True, cut_charge=0.3, group_charge=0.75
        )
        histogram_bytes = 4 * len(self.prepared.table.bin_row) * lanes_for(goal.n_scores)
        self.largest = min(
            MOST_LEAVES,
            2 ** min(self.growth.max_depth, 8),
            max(_WORKING_BYTES // (histogram_bytes + 1), 4),
        )
        budget = settings.max_leaves or DEFAULT_LEAVES
        if self.largest == 1 or not dataset.columns or goal.n_classes == 1:
            budget = 1
        self.most_trees = min(max(_WORKING_BYTES // n_rows, 200), _MOST_TREES)
        budget = min(budget, self.most_trees * self.largest)
        self.budgets = [each for each in (8 << n for n in range(20)) if each * 1.3 < budget]
        self.budgets.append(budget)

        self.folds = _folds(dataset, settings.seed)
        self.held = np.concatenate([np.zeros(0, np.intp)] + [fold.held for fold in self.folds])
        self.start = Place(int(n_rows >= _ROWS_FOR_ONE_SPLIT) + int(n_rows >= 40_000), 0)
        # In trees for each fold. Many classes gain more from a search, and share its trees.
        self.allowance = int(150 * goal.n_scores**0.3) if len(self.folds) == 1 else 1500
        self.report = advancing(progress, self.allowance * max(len(self.folds), 1))
        self.n_spent, self.is_stopped = 0, False
        self.runs: dict[Place, list[Stage]] = {}
        self.leader: Booster | None = None

    def advance(self, n_trees: int) -> None:
        self.report(n_trees)

    @property
    def best(self) -> Stage:
        return min((stage for run in self.runs.values() for stage in run), key=_cost)

    def climb(self) -> None:
        """Tries places two at a time, whatever the threads, so that they change nothing."""
        places = [self.start, Place(self.start.size + 1, 0)]
        while places:
            for place, (run, booster) in zip(
                places, map_threads(self.run, places, self.threads), strict=True
            ):
                self.runs[place] = run
                self.n_spent += booster.n_trees
                if self.best.place == place and len(self.folds) == 1:
                    self.leader = booster
            best = self.best
            size, penalty = best.place
            near = [
                (size, penalty - 1),
                (size, penalty + 1),
                (size - 1, penalty),
                (size + 1, penalty),
            ]
            places = [each for each in map(Place._make, near) if self.is_new(each)][:2]
            last = min(best.number + 1, len(self.budgets) - 1)
            if self.n_spent + sum(self.plan(each)[1][last] for each in places) > self.allowance:
                break

    def is_new(self, place: Place) -> bool:
        sizes = self.plan(place)[0]
        is_tried = any(
            each.penalty == place.penalty and self.plan(each)[0] == sizes for each in self.runs
        )
        return abs(place.penalty) <= 4 and not is_tried

    def plan(self, place: Place) -> tuple[list[int], list[int]]:
        """Each tree's most leaves, and the number of trees at the end of each stage.

        Later trees are larger: the first find the main effects, and the last the interactions.
        """
        stages = []
        for before, budget in pairwise([0, *self.budgets]):
            wanted = 10 * 2.0**place.size * math.sqrt((before + budget) / 1024)
            room = min(budget - before, self.most_trees * self.largest)
            n_trees = max(round(room / max(wanted, 3)), math.ceil(room / self.largest))
            n_trees = min(n_trees, max(room // 2, 1))
            stages.append([min((room + n) // n_trees, self.largest) for n in range(n_trees)])
        ends = [min(end, self.most_trees) for end in accumulate(map(len, stages))]
        return [size for sizes in stages for size in sizes][: self.most_trees], ends

    def penalty(self, place: Place) -> float:
        """In rows. Fewer trees must each take a larger step."""
        return 300 * 4.0**place.penalty * math.sqrt(min(self.budgets[-1] / DEFAULT_LEAVES, 1))

    def booster(self, place: Place, kept: Array | None = None) -> Booster:
        sizes = self.plan(place)[0]
        return Booster(self.prepared, self.goal, self.growth, sizes, self.penalty(place), kept)

    def run(self, place: Place) -> tuple[list[Stage], Booster]:
        """Grows on all the folds in step, until more leaves no longer pay."""
        boosters = [self.booster(place, fold.kept) for fold in self.folds]
        steps = abs(place.size - self.start.size) + abs(place.penalty)
        run: list[Stage] = []
        floor = _NEGLIGIBLE_LOSS * self.loss(self.held_scores(boosters)) + 1e-300
        for number, n_trees in enumerate(self.plan(place)[1]):
            for booster in boosters:
                booster.extend(n_trees, self.advance)
                booster.refit(self.advance)
            scores = self.held_scores(boosters)
            n_leaves = sum(booster.n_leaves for booster in boosters) / len(boosters)
            loss = self.loss(scores)
            cost = math.log(loss + floor) + _SIZE_PREFERENCE * math.log(n_leaves)
            run.append(Stage(place, number, n_leaves, scores, cost + _STRAY_PREFERENCE * steps))
            enough = 2 * self.budgets[min(run, key=_cost).number] + 48
            if self.budgets[number] >= enough - 48 * (number > 3) or loss < floor / 20:
                break
        return run, boosters[0]

    def held_scores(self, boosters: list[Booster]) -> Array:
        pairs = zip(boosters, self.folds, strict=True)
        return np.hstack([booster.model.scores.take(fold.held, axis=1) for booster, fold in pairs])

    def loss(self, scores: Array) -> float:
        """The squared error, of the probabilities for classes. A few bad misses cannot rule it."""
        truth = self.goal.truth[self.held]
        if self.goal.n_classes:
            scores = self.goal.probabilities(scores)
            truth = truth == np.arange(len(scores))[:, None]
        misses = (scores - truth).astype(np.float64)
        return float((misses * misses * self.goal.weight[self.held]).sum())

    def grown(self, place: Place, last_stage: int) -> Booster:
        booster = self.booster(place)
        for n_trees in self.plan(place)[1][: last_stage + 1]:
            booster.extend(n_trees, self.advance)
            booster.refit(self.advance)
        return booster

    def final(self) -> Booster:
        """The best sum on all the rows: grown anew if there is time, or else only refitted."""
        best, booster = self.best, self.leader
        n_trees = self.plan(best.place)[1][best.number]
        if booster is None or self.n_spent + n_trees <= self.allowance:
            booster = self.leader = None  # frees it first
            booster = self.grown(best.place, best.number)
        else:
            booster.take_in_all_rows(n_trees)
            booster.refit(self.advance)
        booster.refit(self.advance)
        return booster

    def held_out(self, stage: Stage) -> HeldOut:
        goal, scores = self.goal, stage.scores.astype(np.float64)
        if goal.n_classes == 0:
            return HeldOut(self.held, goal.centre + goal.scale * scores[0])
        shares = goal.probabilities(scores)
        return HeldOut(self.held, shares.argmax(axis=0), shares[1] if len(shares) == 2 else None)

    def notes(self) -> tuple[str, ...]:
        best, dataset = self.best, self.prepared.dataset
        sizes, ends = self.plan(best.place)
        lines = [
            f"Chose trees of up to {counted(max(sizes[: ends[best.number]]), 'leaf', 'leaves')}, "
            f"their number and the penalty by {method(dataset, self.folds)}."
        ]
        stages = sorted((stage for run in self.runs.values() for stage in run), key=_cost)
        numbers = range(max(best.number - _N_SMALLER, 0), best.number + 1)
        if len(numbers) > 1:
            lines.append("What size buys, in validation:")
            for number in numbers:
                held_out = self.held_out(next(each for each in stages if each.number <= number))
                if self.threshold is not None and held_out.second is not None:
                    held_out = replace(held_out, answers=held_out.second > self.threshold)
                figures = validation_figures(dataset, held_out).items()
                shown = ", ".join(_FIGURES[name].format(value) for name, value in figures)
                lines.append(f"  {self.budgets[number]:>6,} leaves: {shown}")
        return tuple(lines)


def _cost(stage: Stage) -> float:
    return stage.cost


def _folds(dataset: Dataset, seed: int) -> list[Fold]:
    n_rows, random = dataset.n_rows, np.random.default_rng(seed)
    if n_rows < _MIN_ROWS:
        return []
    if n_rows < _ROWS_FOR_ONE_SPLIT:
        return deal(dataset, 5, random, min(5, 2 * _ROWS_FOR_ONE_SPLIT // n_rows))
    return deal(dataset, min(max(n_rows // 10_000, 5), 20), random, 1)
