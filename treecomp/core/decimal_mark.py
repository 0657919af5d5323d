"""A model for text that has another decimal mark than its training table had."""

from dataclasses import replace

from treecomp.support.errors import no_such
from treecomp.support.notation import OTHER_MARK
from treecomp.tree import Forest


def with_decimal(forest: Forest, mark: str | None) -> Forest:
    """Reads numbers in text as `predict` does when it is given that mark."""
    if mark is None:
        return forest
    if mark not in OTHER_MARK:
        raise no_such("decimal mark", mark, OTHER_MARK)
    return replace(forest, features=tuple(each.with_decimal(mark) for each in forest.features))
