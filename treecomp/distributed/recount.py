"""Finishes a tree from the sums of all the rows, as training would from the rows themselves.

Each leaf and class becomes one weighted row, so the pruning and shrinking are training's own.
"""

from dataclasses import replace

import numpy as np

from treecomp.core.build import starts_of
from treecomp.core.totals import add_up, fold_up, leaf_values
from treecomp.tables.dataset import Dataset
from treecomp.training.algorithms import auto, id3
from treecomp.training.kernels.records import Array, Draft
from treecomp.training.leaves import lone_tree
from treecomp.training.prepare import prepare
from treecomp.training.settings import Settings
from treecomp.tree import Forest, Tree


def recounted(
    forest: Forest, sums: dict[str, Array], scale: float, settings: Settings, plan: auto.Plan | None
) -> Forest:
    """`sums` are those of `tasks.sum_leaves`, in the order of their keys."""
    tree, weights = forest.tree, sums["weight"]
    leaves, labels = np.divmod(sums["key"], len(forest.classes or "1"))
    if forest.classes is None:
        labels = leaf_values(tree)[leaves] + sums["miss"] / weights * scale
    start, stop = _ranges(tree, np.bincount(leaves, minlength=tree.n_nodes))
    about = forest.target, forest.target_position, forest.classes
    prepared = prepare(Dataset(forest.features, {}, *about, labels, weights), 1)
    prepared = replace(prepared, features=np.arange(len(forest.features)))
    table = prepared.table
    grid = table.rows.weight.sum() / weights.sum()  # from the rows' weights to the table's
    weight = fold_up(tree, np.bincount(leaves, table.rows.weight, tree.n_nodes))
    if forest.classes is None:
        within = (sums["squared_miss"] - sums["miss"] ** 2 / weights).clip(0) * grid
        within *= np.ldexp(scale, prepared.target_shift) ** 2
        answer, loss = _means_and_errors(tree, leaves, table.rows.target, within, weight)
    else:
        answer, loss = _majorities(tree, leaves, labels, table.rows.weight, weight)
    draft = Draft(
        column=tree.feature,
        cut=tree.cut,
        otherwise=tree.otherwise,
        first_child=tree.child_start[:-1],
        n_children=np.diff(tree.child_start),
        member_start=tree.member_start,
        members=tree.members,
        start=start,
        stop=stop,
        rows=table.words[0][start[leaves].argsort(kind="stable")],
        weight=weight,
        loss=loss,
        answer=answer,
    )
    unit = float(sums["squared_weight"].sum() / weights.sum() * grid)
    if plan:
        finished = auto.finish(prepared, draft, unit, plan, settings.max_leaves)
    else:
        draft = id3.within_budget(prepared, draft, unit, settings.max_leaves)
        finished = lone_tree(prepared, draft, settings.algorithm)
    return replace(finished, weighted=forest.weighted)


def _ranges(tree: Tree, own: Array) -> tuple[Array, Array]:
    """Ranges of rows in which each split's holds its children's."""
    sizes = fold_up(tree, own)
    before = sizes.cumsum() - sizes
    start = np.append(0, before[1:] - before[tree.child_start[tree.parent[1:]]])
    for level in tree.levels[1:]:
        start[level] += start[tree.parent[level]]
    return start.astype(np.int32), (start + sizes).astype(np.int32)


def _majorities(
    tree: Tree, leaves: Array, labels: Array, counts: Array, weight: Array
) -> tuple[Array, Array]:
    value_start = starts_of(np.bincount(leaves, minlength=tree.n_nodes))
    counted = replace(tree, value_start=value_start, outputs=labels.astype(np.int32))
    totals = add_up(counted, counts.astype(np.float64))
    most = np.lexsort((-totals.sums, totals.nodes))[totals.starts[:-1]]
    return totals.outputs[most].astype(np.float64), weight - totals.sums[most]


def _means_and_errors(
    tree: Tree, leaves: Array, targets: Array, within: Array, weight: Array
) -> tuple[Array, Array]:
    means = fold_up(tree, np.bincount(leaves, targets * weight[leaves], tree.n_nodes)) / weight
    parents = tree.parent[1:]
    between = np.bincount(parents, weight[1:] * (means[1:] - means[parents]) ** 2, tree.n_nodes)
    return means, fold_up(tree, between + np.bincount(leaves, within, tree.n_nodes))
