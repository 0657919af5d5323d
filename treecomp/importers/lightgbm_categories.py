"""Finds the columns that LightGBM's lists of pandas categories belong to.

Its file has the lists in the order of their columns, but does not name those. As a rule they are
the categorical columns; but an ordered category counts as numeric, and whole numbers may have been
declared categorical. So this looks for the one choice that fits the codes seen in training.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from treecomp.importers.user_rows import UserRows
from treecomp.support.errors import TreecompError, no_such

_MAX_PAIRS = 10_000_000


def met_codes(info: str) -> set[int]:
    """The codes that training met, from a categorical column's entry in `feature_infos`."""
    if info == "none" or info.startswith("["):
        return set()
    return {code for code in map(int, info.split(":")) if code >= 0}


def owners_of_lists(
    lists: list[list[Any]],
    names: list[str],
    infos: list[str],
    declared: set[int],
    stated: Sequence[str] | None,
    sample: UserRows | None,
) -> list[int]:
    """`declared` are the columns that its settings call categorical, and `stated` the user's."""
    if stated is not None:
        wanted = {str(name).replace(" ", "_") for name in stated}
        for name in wanted - set(names):
            raise no_such("column", name, names)
        if len(wanted) != len(lists):
            raise TreecompError(f"the model has {len(lists)} category columns, not {len(wanted)}")
        return sorted(map(names.index, wanted))
    if not lists:
        return []
    typed = [i for i in range(len(names)) if sample and sample.category_type(i) is not None]
    if len(typed) == len(lists):
        return typed
    owners = _fitting(lists, infos, declared | {i for i, e in enumerate(infos) if met_codes(e)})
    if owners is None:
        raise TreecompError(
            f"the LightGBM model does not say which {len(lists)} of its columns had a pandas "
            "category type; name them with --categorical (categorical=[...]), or give data= a "
            "frame with those types"
        )
    return owners


def _fitting(lists: list[list[Any]], infos: list[str], declared: set[int]) -> list[int] | None:
    highest = [_highest_code(info) for info in infos]
    has_enough = len(lists) >= len(declared)

    def is_usual(column: int, place: int) -> bool:
        return highest[column] < len(lists[place]) and (has_enough or column in declared)

    usual = _only_choice(len(infos), len(lists), is_usual, declared if has_enough else set())
    if usual is None:
        return None

    def may_own(column: int, place: int) -> bool:
        """Or else a numeric column that fits as well might be an ordered category."""
        categories, usual_highest = lists[place], highest[usual[place]]
        if column == usual[place] or not 0 <= highest[column] < len(categories):
            return column == usual[place]
        if column in declared or categories == list(range(len(categories))):
            return False
        if isinstance(categories[0], str):  # a wrong choice would show at the first record
            return usual_highest < highest[column] == len(categories) - 1
        return usual_highest <= highest[column]

    return _only_choice(len(infos), len(lists), may_own, set())


def _only_choice(
    n_columns: int, n_lists: int, fits: Callable[[int, int], bool], required: set[int]
) -> list[int] | None:
    """A rising column for each list, with all the required among them, if there is just one way."""
    if n_columns * n_lists > _MAX_PAIRS:
        return None
    ways: list[list[tuple[int, ...]]] = [[()], *([] for _ in range(n_lists))]  # by lists placed
    for column in range(n_columns):
        for placed in reversed(range(n_lists + 1)):
            ways[placed] = [] if column in required else ways[placed]
            if placed and ways[placed - 1] and len(ways[placed]) < 2 and fits(column, placed - 1):
                ways[placed] += [(*way, column) for way in ways[placed - 1]]
    return list(ways[-1][0]) if len(ways[-1]) == 1 else None


def _highest_code(info: str) -> float:
    """The greatest value that training met, if they could all have been codes; else infinity."""
    if not info.startswith("["):
        return max(met_codes(info), default=-1)
    low, high = map(float, info.strip("[]").split(":"))
    return high if low >= 0 and low.is_integer() and high.is_integer() else math.inf
