"""The default algorithm: picks how to grow, prune and shrink by cross-validation.

One tree is grown for each fold and way of growing. Every strength of pruning and shrinking is then
scored on that tree in one pass, so the search costs only a few fits.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from treecomp.support.threads import map_threads
from treecomp.tables.dataset import Dataset
from treecomp.training import prune
from treecomp.training.algorithms import id3
from treecomp.training.figures import HeldOut
from treecomp.training.fitting import Fitted, Progress, advancing, limits_of
from treecomp.training.folds import Fold, deal, method
from treecomp.training.grow import Advance, grow
from treecomp.training.kernels.records import Array, Draft, Growth
from treecomp.training.leaves import lone_tree
from treecomp.training.prepare import Prepared, prepare, threads_for
from treecomp.training.settings import Settings
from treecomp.training.sizing import Choice, Sizer, sizer_of, spread_of
from treecomp.tree import Forest

_MIN_ROWS = 50
_TOO_FEW = f"Under {_MIN_ROWS} rows there is nothing to validate on, so this is the plain ID3 tree."
_FEWEST_TO_HOLD_OUT = 20
_TOO_UNEVEN = " That ignores group and order_by, as nearly all rows are of one group or time."
_N_FOLDS = 5
_ROWS_TO_REPEAT = 2_000, 500  # one round of folds is too noisy below these, so each adds another
# Enough rows to choose by: a large table needs only some of its folds.
_LEAST_TO_HOLD_OUT, _MOST_TO_HOLD_OUT, _TELLING_TO_HOLD_OUT = 8_000, 20_000, 3_000
_MOST_TO_SCORE = 150_000
_ROWS_FOR_LONE_LEAVES = 100_000  # beyond this a leaf for each row costs too much memory
_CELLS_SIDE_BY_SIDE = 4_000_000  # larger tables grow one tree at a time, to bound the memory
_RATIO_HANDICAP = 2.0  # in nats: gain ratio cuts off small ends, which ranks worse at the same loss
# An outlier in a small leaf does great harm, but too seldom for validation to see it. So leaves
# that are e times smaller must be better by this many standard errors.
_SMALL_LEAF_HANDICAP = 0.2


class Plan(NamedTuple):
    """What validation chose. Its amounts are counted in rows, so it serves other rows too."""

    way: Growth
    choice: Choice


class _Trial(NamedTuple):
    """A way of growing at its best."""

    loss: float
    name: str
    choice: Choice
    held_out: Callable[[], HeldOut]


def learn(dataset: Dataset, settings: Settings, progress: Progress | None) -> Fitted:
    if dataset.n_rows < _MIN_ROWS:
        return Fitted(id3.learn(dataset, settings, progress).forest, (_TOO_FEW,))
    prepared, threads = prepare_for_auto(dataset, settings)
    plan, note, held_out, advance = choose(prepared, settings, threads, progress)
    return Fitted(follow(prepared, plan, settings, threads, advance), (note,), held_out)


def prepare_for_auto(dataset: Dataset, settings: Settings) -> tuple[Prepared, int]:
    """Also gives the number of threads to use."""
    threads = threads_for(dataset, settings.threads, n_fits=4)
    return prepare(dataset, threads, whole_weights_repeat=False), threads


def follow(
    prepared: Prepared, plan: Plan, settings: Settings, threads: int, advance: Advance
) -> Forest:
    growth = plan.way._replace(max_depth=limits_of(settings).max_depth)
    draft = grow(prepared, growth, threads, advance)
    return finish(prepared, draft, prepared.effective_row, plan, settings.max_leaves)


def finish(
    prepared: Prepared, draft: Draft, unit: float, plan: Plan, max_leaves: int | None
) -> Forest:
    sizer = sizer_of(prepared, draft, np.zeros(0, np.intp), unit, plan.choice.spread)
    sized = sizer.cut(plan.choice, max_leaves)
    return lone_tree(prepared, sized.draft, "auto", sized.reach, sized.shift)


def choose(
    prepared: Prepared, settings: Settings, threads: int, progress: Progress | None
) -> tuple[Plan, str, HeldOut, Advance]:
    """The plan, a sentence on it, its answers, and what takes `progress` on for the last tree."""
    dataset, unit = prepared.dataset, prepared.effective_row
    ways, scatter, remark = _ways(dataset, settings), _scatter(dataset), ""
    rounds = _rounds(dataset, scatter, settings.seed)
    if sum(len(fold.held) for fold in rounds[0]) < _FEWEST_TO_HOLD_OUT:
        dataset = replace(dataset, groups=None, order=None)
        rounds, remark = _rounds(dataset, scatter, settings.seed), _TOO_UNEVEN
    folds = [fold for each in rounds for fold in each]
    n_kept = sum(fold.n_kept for fold in folds)
    advance = advancing(progress, dataset.n_rows + len(ways) * n_kept)
    n_held = sum(float(prepared.rows.weight[fold.held].sum()) for fold in rounds[0]) / unit
    is_small = dataset.n_rows * len(prepared.features) <= _CELLS_SIDE_BY_SIDE
    spread = spread_of(dataset)

    def validate(job: tuple[Growth, Fold]) -> tuple[Sizer, Array]:
        growth, fold = job
        with prepared.lending(fold.kept, threads) as kept:
            draft = grow(kept, growth, 1 if is_small else threads, advance)
        sizer = sizer_of(prepared, draft, fold.held, unit, spread)
        return sizer, sizer.scores()

    def handicapped(loss: float, way: Growth) -> float:
        if dataset.classes:
            return loss + _RATIO_HANDICAP * way.by_ratio
        noise = math.sqrt(scatter / sum(len(fold.held) for fold in rounds[0]))
        return loss / math.pow(way.min_leaf, _SMALL_LEAF_HANDICAP * min(noise, 1))

    jobs = list(product(ways.values(), folds))
    results: Iterator[tuple[Sizer, Array]]
    results = iter(map_threads(validate, jobs, threads)) if is_small else map(validate, jobs)

    def trial(name: str) -> _Trial:
        sizers, scores = zip(*islice(results, len(folds)), strict=True)
        loss, choice = sizers[0].choose(list(scores), len(rounds), n_held)
        test = partial(_held_out, prepared, sizers, rounds[0], choice, settings.max_leaves)
        if is_small and not settings.max_leaves:  # only the winner's answers are needed
            return _Trial(handicapped(loss, ways[name]), name, choice, lambda: test()[1])
        spent, held_out = test()  # a budget changes the loss, and large trees must be let go
        loss = spent if settings.max_leaves else loss
        return _Trial(handicapped(loss, ways[name]), name, choice, lambda: held_out)

    best = min(map(trial, ways), key=lambda each: each.loss)
    note = f"Chose {best.name}, the size and the shrinkage by {method(dataset, rounds[0])}.{remark}"
    return Plan(ways[best.name], best.choice), note, best.held_out(), advance


def _ways(dataset: Dataset, settings: Settings) -> dict[str, Growth]:
    """By how the summary names them."""
    base = limits_of(settings)._replace(two_groups=True, cut_charge=1.0, group_charge=1.0)
    if dataset.classes:
        # The first suits crisp rules. The second suits weak signals, which high charges drown.
        return {
            "gain ratio": base._replace(by_ratio=True, group_charge=1.5),
            "information gain": base._replace(cut_charge=0.5),
        }
    # A mean of very few rows is mostly noise, unless the target has none.
    fewest = max(base.min_leaf, min(1 + dataset.n_rows // _ROWS_FOR_LONE_LEAVES, 3))
    sizes = dict.fromkeys(float(max(fewest, size)) for size in (1, 8, 24))
    return {f"variance with min_leaf {size:g}": base._replace(min_leaf=size) for size in sizes}


def _scatter(dataset: Dataset) -> float:
    """How many held-out rows it takes to tell as much as one telling row.

    For classes, what tells is the rows outside the largest. For a number this is the variance of
    the squared deviations over their mean's square: 2 if they are normal, and more in heavy tails.
    """
    if dataset.classes:
        return dataset.n_rows / max(dataset.n_rows - int(np.bincount(dataset.labels).max()), 1)
    scaled = dataset.labels / (np.abs(dataset.labels).max() or 1.0)
    squares = np.square(scaled - scaled.mean())
    return float(np.var(squares / (squares.mean() or 1.0)))


def _rounds(dataset: Dataset, scatter: float, seed: int) -> list[list[Fold]]:
    n_rows, random = dataset.n_rows, np.random.default_rng(seed)
    wanted = max(int(_TELLING_TO_HOLD_OUT * scatter), _LEAST_TO_HOLD_OUT)
    n_needed = math.ceil(min(wanted, _MOST_TO_HOLD_OUT) * _N_FOLDS / n_rows)
    n_rounds = 1 + sum(n_rows < limit for limit in _ROWS_TO_REPEAT) * (dataset.order is None)
    rounds = [deal(dataset, _N_FOLDS, random, n_needed) for _ in range(n_rounds)]
    # Held-out rows take memory, so a huge fold is thinned to what is still more than enough.
    step = 1 + len(rounds[0][0].held) // max(_MOST_TO_SCORE, wanted)
    least = n_rows // 10  # a fold that keeps fewer rows says little about a tree of them all
    return [
        [Fold(fold.held[::step], fold.kept) for fold in each if fold.n_kept >= least]
        for each in rounds
    ]


def _held_out(
    prepared: Prepared, sizers: tuple[Sizer, ...], folds: list[Fold], choice: Choice,
    max_leaves: int | None,
) -> tuple[float, HeldOut]:  # fmt: skip
    """What the trees of one round lose and answer on their held-out rows, once they are cut."""
    loss, answers, seconds = 0.0, [], []
    for sizer, fold in zip(sizers, folds, strict=False):
        sized = sizer.cut(choice, max_leaves)
        leaves = prune.leaf_of_each(sized.draft, sizer.held)
        if sized.shift is not None:
            misses = (sized.draft.answer + sized.shift)[leaves] - sizer.held.truth
            loss += misses * misses @ sizer.held.weight
            truth = prepared.dataset.labels[fold.held]
            answers.append((truth / 2 + np.ldexp(misses, -prepared.target_shift - 1)) * 2)
        elif sized.held_loss is not None:
            loss += sized.held_loss[np.unique(leaves)].sum()
            answers.append(sized.draft.answer[leaves].astype(np.int32))
        if sized.second is not None:
            seconds.append(sized.second[leaves])
    rows = np.concatenate([fold.held for fold in folds])
    second = np.concatenate(seconds) if len(seconds) == len(folds) else None
    return loss, HeldOut(rows, np.concatenate(answers), second)
