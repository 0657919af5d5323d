"""Grows the top from a sample, the subtrees on the executors, and counts the leaves from all rows.

A subtree with more rows than a task may hold is grown from a sample in turn, and its own lower
nodes are opened in the next round. So no task holds more, however unevenly the rows fall.
"""

import math
import pickle
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as sql

from treecomp.distributed import tasks
from treecomp.distributed.grafting import Opening, graft, owners_of
from treecomp.distributed.recount import recounted
from treecomp.distributed.survey import Survey
from treecomp.distributed.tasks import grow_subtree
from treecomp.support.text import counted
from treecomp.tables.dataset import Dataset
from treecomp.training.algorithms import auto
from treecomp.training.figures import HeldOut
from treecomp.training.fitting import Fitted, Progress, class_factors, finished, weighed
from treecomp.training.settings import Settings
from treecomp.tree import LEAF, Forest

_MOST_LEAVES = 2_000_000  # that the driver may have to hold, before pruning
_ROWS_FOR_A_LEAF = 200  # with this many for each leaf that the limits allow, more change little
_MOST_PARTITIONS = 2_000


def fit_in_rounds(found: Survey, settings: Settings, progress: Progress) -> tuple[Dataset, Fitted]:
    """The model, and the even sample to which its held-out rows refer."""
    sample, factors, asked = found.sample, None, settings
    if settings.class_weights is not None:
        factors = class_factors(sample, settings.class_weights, found.class_totals)
    sample = weighed(sample, factors)
    least = math.ceil(found.n_rows / _MOST_LEAVES)
    settings = replace(settings, class_weights=None, threshold=None)
    notes = []
    if least > (settings.min_leaf or 1):
        settings = replace(settings, min_leaf=least)
        notes.append(f"To keep the tree in memory, min_leaf is {least:,}.")

    plan = held_out = None
    if settings.algorithm == "auto":
        prepared, threads = auto.prepare_for_auto(sample, settings)
        plan, note, held_out, advance = auto.choose(
            prepared, settings, threads, lambda share: progress(0.4 * share)
        )
        top = auto.follow(prepared, plan, settings, threads, advance)
        notes.append(f"{note.removesuffix('.')} of a sample.")
    else:
        top = tasks.grown(sample, settings, None)
    tree, opened = tasks.with_openings(top, sample, found.rates, found.max_rows)
    by_depth = math.inf if settings.max_depth is None else 2 ** min(settings.max_depth, 64)
    most_leaves = max(min(settings.max_leaves or math.inf, by_depth), tree.n_leaves)
    if most_leaves * _ROWS_FOR_A_LEAF <= sample.n_rows:
        opened = []
    forest = replace(top, trees=(tree,))
    errand = tasks.Errand(
        forest, found.names, found.weights, factors, settings, plan, found.max_rows
    )
    n_rounds = n_subtrees = 0
    while opened := [each for each in opened if each.depth != settings.max_depth]:
        n_rounds, n_subtrees = n_rounds + 1, n_subtrees + len(opened)
        progress(0.9 - 0.5 / n_rounds)
        errand, opened = _round(found.rows, errand, opened, n_rounds)
    progress(0.9)
    forest = _counted(found, errand)
    progress(1.0)

    how = f"Grew the tree from a sample of {counted(sample.n_rows, 'row')}"
    if n_rounds:
        how += f", and then {counted(n_subtrees, 'subtree')} in {counted(n_rounds, 'round')}"
    notes.append(f"{how}. Its counts are of all the rows.")
    if n_rounds and held_out:
        notes.append("Validation saw only trees of the sample, so this one should do better.")
    sample, held_out = _evened(sample, held_out, found.rates, settings.seed)
    return sample, finished(sample, Fitted(forest, tuple(notes), held_out), asked.threshold)


def _round(
    rows: Any, errand: tasks.Errand, opened: list[Opening], number: int
) -> tuple[tasks.Errand, list[Opening]]:
    tree, nodes = errand.forest.tree, [each.node for each in opened]
    place = np.full(tree.n_nodes + 1, -1)  # the spare last place is for nodes with no owner
    place[nodes] = np.arange(len(nodes))
    opening_of = place[owners_of(tree, place[:-1] >= 0)]
    rates, seed = np.array([each.rates for each in opened]), [errand.settings.seed, number]
    send = partial(tasks.send_rows, errand, opening_of, rates, seed)
    # Spark would size the partitions by their bytes, and leave most cores without one.
    n_parts = min(2 * len(opened), _MOST_PARTITIONS)
    groups = rows.mapInArrow(send, tasks.BLOCKS).repartition(n_parts, "opening").groupBy("opening")
    bare = replace(errand, forest=replace(errand.forest, trees=()))
    grown = groups.applyInArrow(lambda table: grow_subtree(bare, opened, table), tasks.SUBTREES)
    results = [(opened[at], *pickle.loads(data)) for at, data in sorted(grown.collect())]
    tree, numbers = graft(tree, [each[0].node for each in results], [each[1] for each in results])
    lower = [
        Opening(int(renumbered[each.node]), above.depth + each.depth, each.rates)
        for (above, _, openings), renumbered in zip(results, numbers, strict=True)
        for each in openings
    ]
    return replace(errand, forest=replace(errand.forest, trees=(tree,))), lower


def _counted(found: Survey, errand: tasks.Errand) -> Forest:
    forest = errand.forest
    needed = {forest.target, found.weights, *(forest.features[index].name for index in forest.used)}
    columns = {f"c{at}": name for at, name in enumerate(found.names) if name in needed}
    scale = 1.0 if forest.classes else float(np.abs(found.sample.labels).max()) or 1.0
    task = partial(tasks.sum_leaves, replace(errand, names=list(columns.values())), scale)
    parts = found.rows.select(*columns).mapInArrow(task, tasks.SUMS)
    totals = parts.groupBy("key").agg(*(sql.sum(each).alias(each) for each in parts.columns[1:]))
    table: pa.Table = totals.toArrow().sort_by("key")
    sums = {name: np.array(table[name]) for name in table.column_names}
    reached = np.unique(sums["key"] // len(forest.classes or "1"))
    if not np.array_equal(reached, np.flatnonzero(forest.tree.feature == LEAF)):
        raise tasks.changing_rows()
    return recounted(forest, sums, scale, errand.settings, errand.plan)


def _evened(
    sample: Dataset, held_out: HeldOut | None, rates: Any, seed: int
) -> tuple[Dataset, HeldOut | None]:
    """Undoes the sample's favour to rare classes, so that its figures are the frame's."""
    if rates.min() == rates.max():
        return sample, held_out
    is_kept = np.random.default_rng(seed).random(sample.n_rows) < rates.min() / rates[sample.labels]
    if held_out:
        own, second = is_kept[held_out.rows], held_out.second
        rows, answers = (is_kept.cumsum() - 1)[held_out.rows[own]], held_out.answers[own]
        if second is not None:
            second = second[own] / (second[own] + (1 - second[own]) * rates[1] / rates[0])
        held_out = HeldOut(rows, answers, second).at(0.5)
    return sample.take(is_kept), held_out
