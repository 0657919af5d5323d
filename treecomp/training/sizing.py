"""How far to prune and shrink a grown tree, for classes and for numbers.

Each kind scores every strength and price on a fold's tree in one pass, chooses from those scores
summed over the folds, and then cuts any tree, the final one too, as was chosen.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from treecomp.tables.dataset import Dataset
from treecomp.training import prune
from treecomp.training.kernels import shrinking
from treecomp.training.kernels.records import Array, Draft
from treecomp.training.kernels.trimming import LANES
from treecomp.training.prepare import Prepared

# A tree with e times as many rules must be better by this many standard errors.
_SIZE_PREFERENCE = 0.2

_STRENGTHS = np.geomspace(0.1, 100, LANES)
_RANK_PRICES = np.append(np.geomspace(0.4, 100, LANES - 1), 1e30)  # in bits; the last cuts all
_LABEL_PRICES = np.geomspace(0.03, 16, LANES)  # in expected errors
_CLASS_PRICES = np.concatenate((_RANK_PRICES, _LABEL_PRICES))
# These three are in nats over all the held-out rows. A tree must beat one leaf by the first. Fine
# splits barely move the loss but break ties in the ranking, so once the signal is clear, e times
# the leaves earn the second; yet each leaf costs the third.
_LEAST_GAIN, _TIE_BREAKING, _LEAF_COST = 1.5, 0.7, 0.01
_CLEAR_GAIN = 6.0
_ERRORS_PER_BIT = 0.02  # how a budget trades labels against ranking
_MOST_PROBABILITIES = 500_000  # leaves × classes; a larger tree keeps its counts' shares

_NUMBER_STRENGTHS = np.array([0, 0.4, 1.2, 3.5, 10, 30])
_NUMBER_PRICES = np.append(0, np.geomspace(1e-3, 3e4, 5 * LANES - 1))  # in variances of the target
_EVEN_SPREAD = 0.5
_LEAST_HELP = 0.05  # in standard errors: what shrinking must gain over the plain means


class Choice(NamedTuple):
    strength: float
    price: float  # for classes, of a leaf that only ranks; for numbers, a place among the prices
    label_price: float
    spread: float  # of the rows that it was chosen on: a strength means as much only with this


class Sized(NamedTuple):
    draft: Draft  # trimmed; for classes, its answers are the labels
    reach: Array | None = None  # by node, for classes: how much of its split's step is taken
    shift: Array | None = None  # by node, for numbers: how far it lies from its rows' mean
    second: Array | None = None  # by node, for two classes: the probability of the second
    held_loss: Array | None = None  # by node, for classes


class ClassSizer:
    """Splits stay if they rank or if they change the label. Labels need the firmer evidence."""

    def __init__(
        self, prepared: Prepared, draft: Draft, rows: Array, unit: float, spread: float
    ) -> None:
        self.n_classes, self.draft = prepared.rows.n_classes, draft
        self.held = prune.routed(prepared, draft, rows)
        tally = prune.tally(prepared, draft, unit, self.held)
        self.spread, floor = spread, min(1e-4, 0.1 * unit / draft.weight[0])
        evidence = np.empty(len(tally.bits))
        shrinking.weigh_evidence(draft, tally.bits, False, unit, self.spread, evidence)
        self._tally, self._constants = tally, (evidence, unit, self.spread, floor)

    def _walk(self, strengths: Array, prices: Array) -> shrinking.Shrinking:
        n_nodes, n_levels, first = len(self.draft.column), 1, 0
        while first < n_nodes:
            n_levels, first = n_levels + 1, self.draft.first_child[first]
        work = shrinking.Shrinking(
            *self._constants,
            strengths,
            prices,
            frames=np.empty((n_levels, shrinking.FRAME)),
            trail=np.empty((n_levels, 3), np.int64),
            probabilities=np.empty((min(self._tally.bounds[0], n_levels * self.n_classes), LANES)),
            by_node=np.empty((7, 0 if len(prices) else n_nodes)),
        )
        shrinking.shrink_classes(self.draft, self._tally, work)
        return work

    def scores(self) -> Array:
        """[held loss or leaves, for ranking or labels, price, strength]"""
        sums = self._walk(_STRENGTHS, _CLASS_PRICES).frames[0, shrinking.HELD :]
        return np.array(sums).reshape(2, 2, LANES, LANES)

    def choose(self, scores: list[Array], n_rounds: int, n_held: float) -> tuple[float, Choice]:
        """The least loss and its choice, from each fold's scores. A round holds `n_held` rows."""
        (losses, leaves), (errors, rules) = np.sum(scores, axis=0).transpose(1, 0, 3, 2)
        losses, errors, leaves = losses / n_rounds, errors / n_rounds, leaves[:, :-1] / len(scores)
        one_leaf, losses = losses[0, -1], losses[:, :-1]
        gain = one_leaf - losses.min()

        errors = errors @ _smoothing(LANES, 0.7)
        noise = math.sqrt(max(errors.min() * (1 - errors.min() / n_held), 1))
        errors += _SIZE_PREFERENCE * noise * np.log(rules / len(scores))
        losses = _smoothing(len(losses), 0.6).T @ losses @ _smoothing(LANES - 1, 0.6)
        losses += _LEAF_COST * leaves - _TIE_BREAKING * min(gain / _CLEAR_GAIN, 1) * np.log(leaves)
        losses += errors.min(axis=1, keepdims=True) / (2 * self.spread)
        if gain < _LEAST_GAIN:
            return math.inf, Choice(_STRENGTHS[-1], _RANK_PRICES[-1], _RANK_PRICES[-1], self.spread)
        strength, price = divmod(int(losses.argmin()), losses.shape[1])
        label_price = _LABEL_PRICES[errors[strength].argmin()]
        choice = Choice(_STRENGTHS[strength], _RANK_PRICES[price], label_price, self.spread)
        return losses.min(), choice

    def cut(self, choice: Choice, max_leaves: int | None) -> Sized:
        draft, walked = self.draft, self._walk(np.array([choice.strength]), np.zeros(0))
        reach, label, top, bits, errors, held_loss, held_errors = walked.by_node
        is_settled = prune.leaves_at(draft, errors, choice.label_price)
        owners = prune.owners(draft, is_settled)
        is_leaf = is_settled & prune.leaves_at(draft, bits, choice.price)
        shrinks = (2 + np.count_nonzero(~is_leaf)) * self.n_classes <= _MOST_PROBABILITIES
        draft = prune.trimmed(draft, is_leaf if shrinks else is_settled)
        if max_leaves:
            # Below a settled label, each node answers for its part of the errors.
            errors = errors[owners] * (draft.weight / draft.weight[owners])
            draft = prune.within_budget(draft, errors + _ERRORS_PER_BIT * bits, max_leaves)
        held_loss = held_loss + held_errors / (2 * self.spread)
        if not shrinks:
            return Sized(draft, held_loss=held_loss)
        labels, second = label[owners], None
        if self.n_classes == 2:
            second = np.where(label, top, 1 - top)
            second = np.where(labels, np.maximum(second, 0.5001), np.minimum(second, 0.4999))
        draft = draft._replace(answer=labels)
        return Sized(draft, reach=reach, second=second, held_loss=held_loss)


class NumberSizer:
    def __init__(
        self, prepared: Prepared, draft: Draft, rows: Array, unit: float, spread: float
    ) -> None:
        self.draft, self.held = draft, prune.routed(prepared, draft, rows)
        self._evidence = np.empty(len(draft.loss))
        shrinking.weigh_evidence(draft, draft.loss, True, unit, spread, self._evidence)
        # Small leaves pay more: their means are the least sure.
        size = draft.loss[0] / draft.weight[0] * unit * np.sqrt(unit / draft.weight)
        self._lasting = prune.lasting(draft, draft.loss, size, _NUMBER_PRICES)

    def scores(self) -> Array:
        paths = np.zeros((len(_NUMBER_STRENGTHS), 2, len(_NUMBER_PRICES)))
        spare = np.empty((6, len(self._evidence)))
        shrinking.score_numbers(
            self.draft, self.held, self._evidence, _NUMBER_STRENGTHS, self._lasting, spare, paths
        )
        return paths

    def choose(self, scores: list[Array], n_rounds: int, n_held: float) -> tuple[float, Choice]:
        losses, leaves = np.sum(scores, axis=0).swapaxes(0, 1)
        losses = losses @ _smoothing(len(_NUMBER_PRICES), 1.2)
        noise = math.sqrt(2 / n_held)  # of a squared error, as a share of it
        losses[1:] *= 1 + _LEAST_HELP * noise
        losses += _SIZE_PREFERENCE * noise * losses.min() * np.log(leaves / len(scores))
        strength, price = divmod(int(losses.argmin()), losses.shape[1])
        return losses.min(), Choice(_NUMBER_STRENGTHS[strength], price, 0.0, _EVEN_SPREAD)

    def cut(self, choice: Choice, max_leaves: int | None) -> Sized:
        draft = prune.trimmed(self.draft, self._lasting <= choice.price)
        if max_leaves:
            draft = prune.within_budget(draft, draft.loss, max_leaves)
        reach, shift = np.empty((2, len(draft.loss)))
        shrinking.shrink_numbers(self.draft, self._evidence, choice.strength, reach, shift)
        return Sized(draft, shift=shift)


Sizer = ClassSizer | NumberSizer


def sizer_of(prepared: Prepared, draft: Draft, rows: Array, unit: float, spread: float) -> Sizer:
    """`rows` are held out, and `unit` is the weight of one row."""
    kind = ClassSizer if prepared.rows.n_classes else NumberSizer
    return kind(prepared, draft, rows, unit, spread)


def spread_of(dataset: Dataset) -> float:
    """How much a row tells: the Gini impurity, which is small where a class is rare."""
    if dataset.classes is None:
        return _EVEN_SPREAD
    counts = np.bincount(dataset.labels, dataset.weights)
    return max(1 - float(np.square(counts / counts.sum()).sum()), 0.1 / dataset.n_rows)


@cache
def _smoothing(size: int, width: float) -> Array:
    """Neighbouring settings give like trees, so averaging over them takes out much of the noise."""
    weights = np.exp(-0.5 * (np.subtract.outer(range(size), range(size)) / width) ** 2)
    return np.asarray(weights / weights.sum(axis=0))
