"""Checks of the keyword arguments that public calls take."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

from treecomp.errors import TreecompError, no_such


def check_names(options: Iterable[str], known: type) -> None:
    """Refuses a keyword that the TypedDict `known` does not have."""
    for name in options:
        if name not in known.__annotations__:
            raise no_such("option", name, known.__annotations__)


def whole_number(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | Integral) or value < least:
        raise TreecompError(f"{name} must be a whole number from {least} up, not {value!r}")
    return int(value)


def refuses_unseen(unknown: Any) -> bool:
    """Reads the setting `unknown`."""
    if unknown not in (None, "fallback", "error"):
        raise no_such("setting of unknown", unknown, ("fallback", "error"))
    return bool(unknown == "error")
