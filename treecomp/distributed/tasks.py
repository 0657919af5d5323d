"""What the executors do: send rows down the tree so far, grow subtrees, and count the leaves."""

import pickle
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import TaskContext

from treecomp.core.totals import leaf_values
from treecomp.distributed.grafting import Opening, openings
from treecomp.scoring.predictor import Predictor
from treecomp.support.errors import TreecompError
from treecomp.support.text import quoted
from treecomp.tables.binding import read_labelled
from treecomp.tables.dataset import Dataset
from treecomp.training.algorithms import auto
from treecomp.training.fitting import fit, weighed
from treecomp.training.kernels.records import Array
from treecomp.training.settings import Settings
from treecomp.tree import Forest, Tree

BLOCKS = "opening int, place long, block binary"
SUBTREES = "opening int, subtree binary"
SUMS = "key long, weight double, squared_weight double, miss double, squared_miss double"
_ROWS_TO_MERGE = 50_000

Batches = Iterator[pa.RecordBatch]


@dataclass(frozen=True, eq=False)
class Errand:
    """All that a task needs. It holds no rows."""

    forest: Forest  # the tree so far
    names: list[str]  # of the columns that the task is given
    weights: str | None
    class_factors: Array | None
    settings: Settings
    plan: auto.Plan | None  # what "auto" chose on the sample
    max_rows: int

    def read(self, batch: pa.RecordBatch, features: list[int] | None = None) -> Dataset:
        table = pa.table(batch.columns, self.names)
        dataset = read_labelled(self.forest, table, self.forest.target, features)
        if dataset.classes != self.forest.classes:
            raise changing_rows()
        weights = None
        if self.weights:
            cells, weights = table[self.weights], np.zeros(0)
            with suppress(pa.ArrowInvalid):
                weights = cells.cast(pa.float64(), safe=False).to_numpy()
            if len(weights) != dataset.n_rows or not np.all(np.isfinite(weights) & (weights > 0)):
                name = quoted(self.weights)
                raise TreecompError(f"each weight in {name} must be a plain number, from 0 up")
        return weighed(replace(dataset, weights=weights), self.class_factors)


def changing_rows() -> TreecompError:
    return TreecompError("the frame gave other rows when it was read again; cache or save it first")


def _record(forest: Forest) -> np.dtype[np.void]:
    """A row as it is shuffled. Blocks of these cost Spark far less than rows of its own."""
    columns = [
        (str(index), np.min_scalar_type(each.unseen_code) if each.is_categorical else np.float64)
        for index, each in enumerate(forest.features)
        if each.kind != "ignored"
    ]
    return np.dtype([*columns, ("label", "i4" if forest.classes else "f8"), ("weight", "f8")])


def send_rows(
    errand: Errand, opening_of: Array, rates: Array, seed: list[int], batches: Batches
) -> Batches:
    """`opening_of` is by leaf, and -1 where it is finished. `rates` is [opening, class]."""
    predictor, record = Predictor(errand.forest), _record(errand.forest)
    features = [int(name) for name in (record.names or ())[:-2]]
    task: Any = TaskContext.get()
    random = np.random.default_rng([*seed, task.partitionId()])
    for number, batch in enumerate(filter(len, batches)):
        rows = errand.read(batch, features)
        for index, column in rows.columns.items():  # the kernels take no unseen category
            feature = rows.features[index]
            if feature.is_categorical and column.max() > feature.missing_code:
                raise changing_rows()
        opening = opening_of[predictor.leaf_nodes(rows.columns, rows.n_rows, 1)]
        rate = rates[opening, rows.labels if rows.classes else 0]
        sent = np.flatnonzero((opening >= 0) & (random.random(rows.n_rows) < rate))
        sent = sent[opening[sent].argsort(kind="stable")]
        block = np.empty(len(sent), record)
        for index, column in rows.columns.items():
            block[str(index)] = column[sent]
        block["label"] = rows.labels[sent]
        block["weight"] = 1.0 if rows.weights is None else rows.weights[sent]
        owners, firsts = np.unique(opening[sent], return_index=True)
        if len(owners):
            places = np.full(len(owners), task.partitionId() << 32 | number)
            blocks = pa.array([each.tobytes() for each in np.split(block, firsts[1:])], pa.binary())
            yield pa.record_batch(
                [owners.astype(np.int32), places, blocks], ["opening", "place", "block"]
            )


def grow_subtree(errand: Errand, opened: list[Opening], blocks: pa.Table) -> pa.Table:
    """Takes all the blocks of one opening. They are put in order, whatever order they came in."""
    number, forest = blocks["opening"][0].as_py(), errand.forest
    parts = blocks["block"].to_pylist()
    in_order = (parts[at] for at in blocks["place"].to_numpy().argsort())
    rows = np.frombuffer(b"".join(in_order), _record(forest))
    del parts
    dataset = Dataset(
        forest.features,
        {int(name): rows[name].copy() for name in (rows.dtype.names or ())[:-2]},
        forest.target,
        forest.target_position,
        forest.classes,
        rows["label"].copy(),
        rows["weight"].copy() if forest.weighted else None,
    )
    del rows
    opening, depth = opened[number], errand.settings.max_depth
    settings = replace(errand.settings, threads=1, max_depth=depth and depth - opening.depth)
    subtree = grown(dataset, settings, errand.plan)
    found = with_openings(subtree, dataset, opening.rates, errand.max_rows)
    return pa.table({"opening": pa.array([number], pa.int32()), "subtree": [pickle.dumps(found)]})


def grown(dataset: Dataset, settings: Settings, plan: auto.Plan | None) -> Forest:
    if plan is None:
        return fit(dataset, settings).forest
    prepared, threads = auto.prepare_for_auto(dataset, settings)
    return auto.follow(prepared, plan, settings, threads, lambda rows: None)


def with_openings(
    forest: Forest, dataset: Dataset, rates: Array, max_rows: int
) -> tuple[Tree, list[Opening]]:
    """The tree of these rows and, if they are a sample, the nodes that more rows should regrow."""
    tree = replace(forest.tree, probabilities=None)
    if rates.min() == 1:
        return tree, []
    leaves = Predictor(forest).leaf_nodes(dataset.columns, dataset.n_rows, 1)
    classes = dataset.labels if dataset.classes else np.zeros(dataset.n_rows, np.intp)
    return tree, openings(tree, leaves, classes, rates, max_rows)


def sum_leaves(errand: Errand, scale: float, batches: Batches) -> Batches:
    """Sums by leaf and class. A number is measured from its leaf's value, in units of `scale`."""
    predictor, n_classes = Predictor(errand.forest), len(errand.forest.classes or ())
    values = leaf_values(errand.forest.tree)
    keys, terms, n_merged = [np.zeros(0, np.int64)], [np.zeros((4, 0))], 0
    for batch in filter(len, batches):
        rows = errand.read(batch)
        leaves = predictor.leaf_nodes(rows.columns, rows.n_rows, 1)
        weight = np.ones(rows.n_rows) if rows.weights is None else rows.weights
        miss = 0.0 if n_classes else rows.labels / scale - values[leaves] / scale
        keys.append(leaves * n_classes + rows.labels if n_classes else leaves)
        terms.append(np.array([weight * each for each in (1.0, weight, miss, miss * miss)]))
        if sum(map(len, keys)) > 2 * n_merged + _ROWS_TO_MERGE:
            _merge(keys, terms)
            n_merged = len(keys[0])
    _merge(keys, terms)
    yield pa.record_batch([keys[0], *terms[0]], [each.split()[0] for each in SUMS.split(", ")])


def _merge(keys: list[Array], terms: list[Array]) -> None:
    """Leaves one part in each list, with one sum for each key."""
    distinct, place = np.unique(np.concatenate(keys), return_inverse=True)
    sums = [np.bincount(place, each, len(distinct)) for each in np.hstack(terms)]
    keys[:], terms[:] = [distinct], [np.array(sums, np.float64)]
