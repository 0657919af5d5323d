"""Restates each split as a split on the raw column that its own column is made from."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from treecomp.core.build import groups_of
from treecomp.features import Feature
from treecomp.importers.asking import Front
from treecomp.importers.category_folding import fold_categories
from treecomp.importers.folded import Folded, Use
from treecomp.importers.number_folding import fold_numbers
from treecomp.importers.source import Splits, unsupported
from treecomp.tree import LEAF


def uses_of(
    splits: Splits, front: Front, missing_ranges: Mapping[int, tuple[float, float]]
) -> tuple[dict[int, list[Use]], dict[int, list[Use]]]:
    """The splits on each raw column of numbers, and on each of categories."""
    uses: dict[int, list[Use]] = defaultdict(list)
    every = np.flatnonzero(splits.column != LEAF)
    for index, places in groups_of(splits.column[every].astype(np.int32)):
        column = front.columns[index]
        uses[column.raw].append(
            Use(splits, every[places], index, column, missing_ranges.get(index))
        )
    of_numbers: dict[int, list[Use]] = {}
    of_categories: dict[int, list[Use]] = {}
    for raw, its_uses in uses.items():
        kinds = {use.column.reads for use in its_uses} - {"presence"}
        on_set = [splits.on_set[use.nodes] for use in its_uses]
        if ("category" in kinds and len(kinds) > 1) or any(e.any() != e.all() for e in on_set):
            name = front.inputs.columns[raw].name
            raise unsupported(
                f'a model that reads column "{name}" both as numbers and as categories'
            )
        is_encoded = front.inputs.columns[raw].categories is not None
        (of_categories if is_encoded and kinds <= {"category"} else of_numbers)[raw] = its_uses
    return of_numbers, of_categories


def fold(
    splits: Splits,
    front: Front,
    of_numbers: dict[int, list[Use]],
    of_categories: dict[int, list[Use]],
    features: Sequence[Feature],
) -> Folded:
    """`features` have their names and their way of reading text; the rest is found here."""
    folded = Folded(
        features=list(features),
        accepted=np.zeros(len(features), object),
        feature=np.array([*(column.raw for column in front.columns), LEAF])[splits.column],
        cut=np.zeros(len(splits.column)),
        further_cuts={},
        left=splits.left.copy(),
        right=splits.right.copy(),
        missing_left=splits.missing_left.copy(),
        left_codes=np.zeros(len(splits.column), object),
    )
    fold_numbers(of_numbers, front, folded)
    fold_categories(of_categories, front, folded)
    return folded
