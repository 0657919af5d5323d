"""Lets one message name every bad column, so that they need not be found one run at a time."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from treecomp.support.errors import TreecompError
from treecomp.support.threads import map_threads

Result = TypeVar("Result")
_MOST_NAMED = 10


def map_columns(
    work: Callable[[Any], Result], columns: Sequence[Any], threads: int
) -> list[Result]:
    def attempt(column: Any) -> Any:
        try:
            return work(column)
        except TreecompError as refusal:
            return refusal

    outcomes = map_threads(attempt, columns, threads)
    if faults := [str(each) for each in outcomes if isinstance(each, TreecompError)]:
        more = [f"and {len(faults) - _MOST_NAMED:,} more"] * (len(faults) > _MOST_NAMED)
        raise TreecompError("\n".join([*dict.fromkeys(faults[:_MOST_NAMED]), *more]))
    return outcomes
