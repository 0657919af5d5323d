"""Lets one message name every bad column, so that they need not be found one run at a time."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from treecomp.support.errors import TreecompError

Item = TypeVar("Item")
Result = TypeVar("Result")
_MOST_NAMED = 10


def sparing(work: Callable[[Item], Result]) -> Callable[[Item], Result | TreecompError]:
    """The same work, which gives its refusal in place of raising it."""

    def attempt(item: Item) -> Result | TreecompError:
        try:
            return work(item)
        except TreecompError as refusal:
            return refusal

    return attempt


def all_or_refusal(outcomes: Iterable[Result | TreecompError]) -> list[Result]:
    results = []
    faults: list[str] = []
    for outcome in outcomes:
        if not isinstance(outcome, TreecompError):
            results.append(outcome)
        elif len(faults) == _MOST_NAMED:
            faults.append("and there are more")
            break
        else:
            faults.append(str(outcome))
    if faults:
        raise TreecompError("\n".join(dict.fromkeys(faults)))
    return results
