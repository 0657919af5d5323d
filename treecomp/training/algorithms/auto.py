"""The default algorithm: picks how to grow, and how far to prune, by cross-validation.

One tree is grown for each fold and way of growing. Every strength of pruning is then scored on
that tree in one pass, so the search costs only a few fits.
"""

import math
from itertools import product

import numpy as np

from treecomp.support.threads import map_threads
from treecomp.tables.dataset import Dataset
from treecomp.training import prune
from treecomp.training.algorithms import id3
from treecomp.training.fitting import Fitted, Progress, advancing, limits_of
from treecomp.training.folds import deal
from treecomp.training.grow import Advance, grow
from treecomp.training.kernels.records import Array, Draft, Growth
from treecomp.training.leaves import lone_tree
from treecomp.training.prepare import Prepared, prepare, threads_for
from treecomp.training.settings import Settings

_MIN_ROWS = 50
_TOO_FEW = f"Under {_MIN_ROWS} rows there is nothing to validate on, so this is the plain ID3 tree."
_N_FOLDS = 5
_ROWS_TO_REPEAT = 2_000  # below this one round of folds is too noisy, so there are three
_ROWS_TO_HOLD_OUT = 20_000  # enough to choose by: a large table needs only some of its folds
_ROWS_FOR_LONE_LEAVES = 100_000  # beyond this a leaf for each row costs too much memory
_CELLS_SIDE_BY_SIDE = 4_000_000  # larger tables grow one tree at a time, to bound the memory

_N_PRICES = 40
_CLASS_PRICES = np.geomspace(0.52, 80, _N_PRICES) - 0.5  # in standard errors of a leaf's errors
_NUMBER_PRICES = np.append(0, np.geomspace(1e-3, 3e4, _N_PRICES - 1))  # in variances of the target
# Neighbouring prices give like trees, so averaging over them takes out much of the noise.
_SMOOTHING = np.exp(-0.5 * (np.subtract.outer(range(_N_PRICES), range(_N_PRICES)) / 1.2) ** 2)
_SMOOTHING /= _SMOOTHING.sum(axis=0)
# A tree e times as large must be better by this many standard errors.
_SIZE_PREFERENCE = 0.2


def learn(dataset: Dataset, settings: Settings, progress: Progress | None) -> Fitted:
    if dataset.n_rows < _MIN_ROWS:
        return Fitted(id3.learn(dataset, settings, progress).forest, (_TOO_FEW,))
    threads = threads_for(dataset, settings.threads, n_fits=4)
    prepared = prepare(dataset, threads, whole_weights_repeat=False)
    ways, n_rows = _ways(dataset, settings), dataset.n_rows
    folds, random = [], np.random.default_rng(settings.seed)
    n_needed = min(_N_FOLDS, math.ceil(_ROWS_TO_HOLD_OUT * _N_FOLDS / n_rows))
    for _ in range(3 if n_rows < _ROWS_TO_REPEAT else 1):
        folds += deal(dataset, _N_FOLDS, random, n_needed)
    advance = advancing(progress, n_rows + len(ways) * sum(n_rows - len(fold) for fold in folds))
    growth, price, note = _choose(prepared, ways, folds, settings.max_leaves, threads, advance)
    draft = _pruned(prepared, grow(prepared, growth, threads, advance), price, settings.max_leaves)
    return Fitted(lone_tree(prepared, draft, "auto"), (note,))


def _ways(dataset: Dataset, settings: Settings) -> dict[str, Growth]:
    """By how the summary names them."""
    base = limits_of(settings)._replace(two_groups=True, cut_charge=1.0, group_charge=1.5)
    if dataset.classes:
        return {"gain ratio": base._replace(by_ratio=True), "information gain": base}
    # A mean of very few rows is mostly noise, unless the target has none.
    fewest = max(base.min_leaf, min(1 + dataset.n_rows // _ROWS_FOR_LONE_LEAVES, 3))
    sizes = dict.fromkeys(float(max(fewest, size)) for size in (1, 8, 24))
    return {f"variance with min_leaf {size:g}": base._replace(min_leaf=size) for size in sizes}


def _choose(
    prepared: Prepared, ways: dict[str, Growth], folds: list[Array], max_leaves: int | None,
    threads: int, advance: Advance,
) -> tuple[Growth, int, str]:  # fmt: skip
    """The best way to grow, the place of the best price, and a sentence that says so."""
    table, n_rows = prepared.table, prepared.dataset.n_rows
    side_by_side = threads if n_rows * len(table.columns) <= _CELLS_SIDE_BY_SIDE else 1

    def validate(job: tuple[Growth, Array]) -> Array:
        growth, fold = job
        is_kept = np.ones(n_rows, np.bool_)
        is_kept[fold] = False
        draft = grow(prepared.keeping(is_kept), growth, threads // side_by_side, advance)
        held = prune.held_out_losses(prepared, draft, fold)
        size = _leaf_sizes(prepared, draft)
        path = prune.price_path(draft, size, held, _prices(prepared))
        if max_leaves and (is_over := path[1] > max_leaves).any():
            smaller = prune.within_budget(draft, max_leaves)
            path[:, is_over] = prune.price_path(smaller, size, held, _prices(prepared)[is_over])
        return path

    paths = map_threads(validate, list(product(ways.values(), folds)), side_by_side)
    losses, leaves = np.reshape(paths, (len(ways), -1, 2, _N_PRICES)).sum(1).swapaxes(0, 1)
    held_out = np.concatenate(folds)
    errors = losses / table.weight[held_out].sum()
    smooth = errors @ _SMOOTHING
    noise = _standard_error(smooth.min(), min(len(held_out), n_rows), table.n_classes > 0)
    scores = smooth + _SIZE_PREFERENCE * noise * np.log(leaves)
    way, price = map(int, np.unravel_index(scores.argmin(), scores.shape))

    name, growth = list(ways.items())[way]
    method = f"{_N_FOLDS}-fold cross-validation"
    if len(held_out) < n_rows:
        method = f"validation on {len(held_out):,} held-out rows"
    figure = f"accuracy {1 - errors[way, price]:.1%}"
    if not table.n_classes:
        figure = f"RMSE {math.ldexp(math.sqrt(errors[way, price]), -prepared.target_shift):.5g}"
    weighted = ", weighted" if table.is_weighted else ""
    return growth, price, f"Chose {name}, and the size, by {method}: validation {figure}{weighted}."


def _pruned(prepared: Prepared, draft: Draft, price: int, max_leaves: int | None) -> Draft:
    size, amount = _leaf_sizes(prepared, draft), _prices(prepared)[price : price + 1]
    if max_leaves and prune.price_path(draft, size, size, amount)[1, 0] > max_leaves:
        draft = prune.within_budget(draft, max_leaves)
    return prune.at_price(draft, size, amount[0])


def _prices(prepared: Prepared) -> Array:
    return _CLASS_PRICES if prepared.table.n_classes else _NUMBER_PRICES


def _leaf_sizes(prepared: Prepared, draft: Draft) -> Array:
    """What each node pays for being a leaf, at a price of 1."""
    unit = prepared.table.unit
    if prepared.table.n_classes == 0:
        # Small leaves pay more: their means are the least sure.
        return draft.loss[0] / draft.weight[0] * unit * np.sqrt(unit / draft.weight)  # type: ignore[no-any-return]
    return np.sqrt(draft.loss * (1 - draft.loss / draft.weight) * unit + unit * unit / 2)


def _standard_error(error: float, n_rows: int, is_share: bool) -> float:
    if is_share:
        return math.sqrt(max(error * (1 - error), 1 / n_rows) / n_rows)
    return error * math.sqrt(2 / n_rows)
