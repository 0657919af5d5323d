"""Reads our own estimators, so that a pipeline's steps can be folded into their trees."""

from dataclasses import replace
from typing import Any

import numpy as np

from treecomp.importers.convert_options import ConvertOptions
from treecomp.importers.source import Encoding, Outcome, Source, Splits, run_estimator, unsupported
from treecomp.tree import LEAF, Forest, Tree


def read_object(model: Any, _: ConvertOptions) -> Source:
    if hasattr(model, "forest"):
        raise unsupported("a treecomp model", "it is ready for predict and write as it is")
    if not hasattr(model, "model_"):
        raise unsupported(f"a {type(model).__name__} that is not fitted")
    forest: Forest = model.model_.forest
    readings = {index: forest.features[index] for index in forest.used}
    encodings = {
        index: Encoding(feature.categories, feature.code)
        for index, feature in readings.items()
        if feature.is_categorical
    }

    def run(whole: Any, rows: Any) -> Outcome:
        labels, numbers = run_estimator(whole, rows)
        if labels is not None:  # the estimator also lists the classes that had no weight
            numbers = numbers[:, np.isin(model.classes_, forest.classes or ())]
        return labels, numbers

    return Source(
        trees=[_splits(tree, forest) for tree in forest.trees],
        names=[feature.name for feature in forest.features],
        classes=forest.classes,
        combine=forest.combine,
        origin=forest.origin,
        has_names=hasattr(model, "feature_names_in_"),
        encodings=lambda _: encodings,
        readings=readings,
        run=run,
        threshold=forest.threshold,
        weighted=forest.weighted,
    )


def _splits(tree: Tree, forest: Forest) -> Splits:
    """A split on categories becomes a chain with a link for each case, which tidying joins."""
    lists, n = tree.lists, tree.n_nodes
    origin, rows = list(range(n)), tree.rows.tolist()
    left, right = lists.child_start[:-1], [first + 1 for first in lists.child_start[:-1]]
    sets: dict[int, list[int]] = {}
    for split, index in enumerate(lists.feature):
        if index == LEAF or not forest.features[index].is_categorical:
            continue
        link, cases = split, lists.cases(split)
        for case in cases:
            left[link], right[link], sets[link] = (
                case,
                lists.fallback[split],
                lists.members_of(case),
            )
            if case != cases[-1]:
                right[link] = len(origin)
                for by_node, value in ((origin, split), (left, 0), (right, 0)):
                    by_node.append(value)
                rows.append(max(rows[link] - rows[case], 0.0))
                link = right[link]
    links, is_leaf = sorted(sets), tree.feature[origin] == LEAF
    splits = Splits.of(
        is_leaf=is_leaf,
        column=tree.feature[origin],
        cut=tree.cut[origin],
        left=left,
        right=right,
        missing_left=tree.otherwise[origin] == 0,
        rows=rows,
        amounts=np.zeros((len(origin), 1)),
        on_set=np.isin(np.arange(len(origin)), links),
        sets=([k for k in links for _ in sets[k]], [code for k in links for code in sets[k]]),
    )
    leaf_number = (np.cumsum(is_leaf) - 1).clip(min=0)
    return replace(
        splits,
        leaf=tree.value_owner.astype(np.intp),
        output=tree.outputs.astype(np.intp),
        amount=tree.values,
        label=tree.label[origin].astype(np.intp) if forest.classes and not forest.combine else None,
        shares=None if tree.probabilities is None else tree.probabilities[leaf_number],
    )
