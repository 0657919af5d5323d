"""A sum of small trees, as accurate as it can be made for its number of leaves.

Trees are added in stages, each of which ends with a refit of all the leaves, so one run scores
every size. Validation climbs a grid of tree sizes and penalties from the place that is usually
best, for as long as that gains and an allowance of trees lasts.
"""

import math
from collections.abc import Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from treecomp.support.errors import TreecompError
from treecomp.support.text import counted
from treecomp.tables.dataset import Dataset
from treecomp.training.binning import prepare_binned
from treecomp.training.boosting import Booster, goal_of
from treecomp.training.figures import HeldOut, validation_figures
from treecomp.training.fitting import Fitted, Progress, advancing, limits_of
from treecomp.training.folds import Fold, deal, method
from treecomp.training.kernels.records import Array
from treecomp.training.prepare import threads_for
from treecomp.training.scorecard import forest_from
from treecomp.training.settings import Settings
from treecomp.training.stages import Stages, TreeSizes

_DEFAULT_LEAVES, _LEAVES_PER_ROW = 2000, 4
_MOST_CLASSES = 1000
_MIN_ROWS = 10
_TOO_FEW = f"Under {_MIN_ROWS} rows there is nothing to validate on, so the settings are fixed."
_ROWS_FOR_ONE_SPLIT = 4000  # fewer are cross-validated
_ROWS_FOR_LARGE_TREES = 40_000

_MIDDLING_LEAVES, _PENALTY_ROWS = 10, 300  # at the grid's origin
_MOST_PENALTY_STEPS = 4
# The trees that a search may grow on each fold. It always tries its first two places.
_TREES_FOR_ONE_SPLIT, _TREES_FOR_FOLDS = 150, 1500
_CHEAP_SEARCH = 20_000  # bins × scores

# e times the leaves must cut the loss by this share, and by this many of its standard errors.
_SIZE_PREFERENCE, _DOUBT = 0.002, 0.1
_STRAY_PREFERENCE = 0.002  # the same for each step from the start: luck wins some of them
_NEGLIGIBLE_BRIER, _NEGLIGIBLE_SQUARES = 5e-4, 1e-8  # beside the loss of a constant answer
_LEAVES_TO_GIVE_UP = 1000

_N_SMALLER = 4  # budgets in the summary
_FIGURES = {"accuracy": "accuracy {:.1%}", "auc": "AUC {:.3f}", "rmse": "RMSE {:.5g}"}


class _Place(NamedTuple):
    """On the grid: a step doubles the trees' size, or multiplies the penalty by four."""

    size: int
    penalty: int


@dataclass(frozen=True, eq=False)
class _Trial:
    """The sum at the end of a stage, as validation found it."""

    place: _Place
    stage: int
    scores: Array  # [score, held-out row]
    cost: float  # the logarithm of its loss, with the preferences added


_cost = attrgetter("cost")


def learn(dataset: Dataset, settings: Settings, progress: Progress | None) -> Fitted:
    if (n_classes := len(dataset.classes or ())) > _MOST_CLASSES:
        raise TreecompError(
            f'algorithm "boosted" takes at most {_MOST_CLASSES:,} classes, and there are '
            f'{n_classes:,}; use "auto", or task "regress" if the target is an amount'
        )
    search = _Search(dataset, settings, progress)
    if search.folds:
        search.climb()
        notes = tuple(_notes(search, settings.threshold))
        fitted = Fitted(forest_from(search.final()), notes, search.held_out(search.best))
    else:
        fitted = Fitted(forest_from(search.grown(_Place(0, -4), stage=1)), (_TOO_FEW,))
    if progress:
        progress(1.0)
    return fitted


class _Search:
    def __init__(self, dataset: Dataset, settings: Settings, progress: Progress | None) -> None:
        n_rows, self.goal = dataset.n_rows, goal_of(dataset)
        self.threads = threads_for(dataset, settings.threads, n_fits=20)
        most_bins = min(max(2 * math.isqrt(n_rows), 32), 256)
        self.prepared = prepare_binned(dataset, threads_for(dataset, self.threads), most_bins)
        limits = limits_of(settings)
        self.growth = limits._replace(two_groups=True, cut_charge=0.3, group_charge=0.75)
        can_split = dataset.columns and self.goal.n_classes != 1
        budget = settings.max_leaves or min(_DEFAULT_LEAVES, _LEAVES_PER_ROW * n_rows)
        budget = budget if can_split else 1
        table, n_scores = self.prepared.table, self.goal.n_scores
        self.stages = Stages.within(budget, limits.max_depth, table, n_scores)

        # In a wide table each node's search is dear, however few the rows.
        thrift = min(_CHEAP_SEARCH / (len(table.bin_row) * n_scores + 1), 1)
        self.folds = _folds(dataset, settings.seed, thrift)
        self.held = np.concatenate([np.zeros(0, np.intp), *(fold.held for fold in self.folds)])
        self.start = _Place((n_rows >= _ROWS_FOR_ONE_SPLIT) + (n_rows >= _ROWS_FOR_LARGE_TREES), 0)
        for_folds = int(_TREES_FOR_FOLDS * thrift) if n_rows < _ROWS_FOR_ONE_SPLIT else 0
        self.allowance = max(for_folds, _TREES_FOR_ONE_SPLIT)
        first_round = 2 * len(self.sizes(self.start).leaves)
        self.report = advancing(progress, max(self.allowance, first_round) * (len(self.folds) or 1))
        self.n_spent, self.is_stopped = 0, False
        self.trials: list[_Trial] = []
        self.leader: Booster | None = None  # the best run so far, on the first fold

    @property
    def best(self) -> _Trial:
        return min(self.trials, key=_cost)

    def sizes(self, place: _Place) -> TreeSizes:
        return self.stages.sizes(_MIDDLING_LEAVES * 2.0**place.size)

    def climb(self) -> None:
        """Tries places two at a time whatever the threads, so that those change nothing."""
        tried: set[tuple[TreeSizes, int]] = set()  # limits can make two places the same
        near = [self.start, _Place(self.start.size + 1, 0)]
        with ThreadPoolExecutor(2) as pool:
            each = pool.map if self.threads > 1 else map
            try:
                while places := self._affordable(near, tried):
                    for trials, booster in each(self.run, places):
                        self.trials += trials
                        self.n_spent += booster.n_trees
                        self.leader = booster if self.best in trials else self.leader
                    del booster
                    size, penalty = self.best.place
                    near = [_Place(size, penalty + step) for step in (-1, 1)]
                    near += [_Place(size + step, penalty) for step in (-1, 1)]
            finally:
                self.is_stopped = True  # after Ctrl-C, the pool would wait for its runs
        self.is_stopped = False

    def _affordable(self, near: list[_Place], tried: set[tuple[TreeSizes, int]]) -> list[_Place]:
        """The first two new places, or none if they would overdraw the allowance."""
        places: list[_Place] = []
        n_trees = self.n_spent
        for place in near:
            sizes = self.sizes(place)
            is_new = (sizes, place.penalty) not in tried
            if is_new and len(places) < 2 and abs(place.penalty) <= _MOST_PENALTY_STEPS:
                tried.add((sizes, place.penalty))
                places.append(place)
                n_trees += sizes.ends[: self.best.stage + 2][-1] if self.trials else 0
        return places if n_trees <= self.allowance else []

    def run(self, place: _Place) -> tuple[list[_Trial], Booster]:
        """Grows on all the folds in step, until more leaves no longer pay."""
        boosters = [self._booster(place, fold.kept) for fold in self.folds]
        negligible = _NEGLIGIBLE_BRIER if self.goal.n_classes else _NEGLIGIBLE_SQUARES
        constant = self._loss(self._held_scores(boosters))
        floor = negligible * constant + 1e-300
        price = _SIZE_PREFERENCE + _DOUBT / math.sqrt(len(self.held))
        stray = _STRAY_PREFERENCE * (abs(place.size - self.start.size) + abs(place.penalty))
        trials, losses = [], []
        for stage, n_trees in enumerate(self.sizes(place).ends):
            for booster in boosters:
                booster.extend(n_trees)
            scores, budget = self._held_scores(boosters), self.stages.budgets[stage]
            losses.append(max(self._loss(scores), floor))
            cost = math.log(losses[-1]) + price * math.log(budget) + stray
            trials.append(_Trial(place, stage, scores, cost))
            # Small stages are noisy and cheap, so they may fail more often.
            patience = 1 + (budget <= 256) + (len(self.folds) > 1)
            has_stalled = stage - int(np.argmin(losses)) >= patience
            # An interaction with no main effect shows only once some tree has stumbled on it.
            has_begun = min(losses) < (1 - price) * constant or budget >= _LEAVES_TO_GIVE_UP
            if (has_stalled and has_begun) or losses[-1] == floor:
                break
        return trials, boosters[0]

    def final(self) -> Booster:
        """The best sum on all the rows: grown anew if the allowance has room, or else refitted."""
        best, booster, self.leader = self.best, self.leader, None
        n_trees = self.sizes(best.place).ends[best.stage]
        if booster and len(self.folds) == 1 and self.n_spent + n_trees > self.allowance:
            booster.take_in_all_rows(n_trees)
        else:
            del booster
            booster = self.grown(best.place, best.stage)
        booster.refit()
        return booster

    def grown(self, place: _Place, stage: int) -> Booster:
        booster = self._booster(place)
        for n_trees in self.sizes(place).ends[: stage + 1]:
            booster.extend(n_trees)
        return booster

    def held_out(self, trial: _Trial) -> HeldOut:
        goal, scores = self.goal, trial.scores.astype(np.float64)
        if goal.n_classes == 0:
            return HeldOut(self.held, goal.centre + goal.scale * scores[0])
        shares = goal.probabilities(scores)
        return HeldOut(self.held, shares.argmax(axis=0), shares[1] if len(shares) == 2 else None)

    def _booster(self, place: _Place, kept: Array | None = None) -> Booster:
        # Fewer trees must each take a larger step.
        share = min(self.stages.budgets[-1] / _DEFAULT_LEAVES, 1)
        penalty = _PENALTY_ROWS * math.sqrt(share) * 4.0**place.penalty
        sizes = self.sizes(place).leaves
        return Booster(self.prepared, self.goal, self.growth, sizes, penalty, kept, self._advance)

    def _advance(self, n_trees: int) -> None:
        if self.is_stopped:
            raise CancelledError
        self.report(n_trees)

    def _held_scores(self, boosters: list[Booster]) -> Array:
        pairs = zip(boosters, self.folds, strict=True)
        return np.hstack([booster.model.scores.take(fold.held, axis=1) for booster, fold in pairs])

    def _loss(self, scores: Array) -> float:
        """The squared error. For classes that is the Brier score, which no few rows can rule."""
        truth, weight = self.goal.truth[self.held], self.goal.weight[self.held]
        if self.goal.n_classes:
            scores = self.goal.probabilities(scores)
            truth = truth == np.arange(len(scores))[:, None]
        return float((np.square(scores - truth, dtype=np.float64) * weight).sum())


def _folds(dataset: Dataset, seed: int, thrift: float) -> list[Fold]:
    n_rows, random = dataset.n_rows, np.random.default_rng(seed)
    if n_rows < _MIN_ROWS:
        return []
    if n_rows < _ROWS_FOR_ONE_SPLIT:
        n_wanted = min(5, 2 * _ROWS_FOR_ONE_SPLIT // n_rows, 2 + int(10 * thrift))
        return deal(dataset, 5, random, n_wanted)
    return deal(dataset, min(max(n_rows // 10_000, 5), 20), random, 1)


def _notes(search: _Search, threshold: float | None) -> Iterator[str]:
    best, dataset = search.best, search.prepared.dataset
    sizes = search.sizes(best.place)
    largest = counted(max(sizes.leaves[: sizes.ends[best.stage]]), "leaf", "leaves")
    yield (
        f"Chose the trees' size (up to {largest}), their number and the penalty "
        f"by {method(dataset, search.folds)}."
    )
    if best.stage == 0:
        return
    yield "What size buys, in validation:"
    for stage in range(max(best.stage - _N_SMALLER, 0), best.stage + 1):
        within = (trial for trial in search.trials if trial.stage <= stage)
        held_out = search.held_out(min(within, key=_cost)).at(threshold)
        figures = validation_figures(dataset, held_out).items()
        shown = ", ".join(_FIGURES[name].format(value) for name, value in figures)
        yield f"  at most {search.stages.budgets[stage]:>5,} leaves: {shown}"
