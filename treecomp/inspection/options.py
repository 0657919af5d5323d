"""Checks of the keyword arguments that inspections take."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, cast

from treecomp.errors import TreecompError, no_such
from treecomp.tables.options import ReadOptions


def check_names(options: Mapping[str, Any], known: type) -> None:
    """Refuses a keyword that the TypedDict `known` does not have."""
    for name in options:
        if name not in known.__annotations__:
            raise no_such("option", name, known.__annotations__)


def split_options(options: Mapping[str, Any], known: type, data: Any) -> ReadOptions:
    """Checks all the keywords, and gives those that say how to read `data`."""
    check_names(options, known)
    given = {name: value for name, value in options.items() if value is not None}
    for name in (*ReadOptions.__annotations__, "target"):
        if data is None and name in given:
            raise TreecompError(f"{name} says how to read data, but none was given (--data FILE)")
    names = given.keys() & ReadOptions.__annotations__.keys()
    return cast(ReadOptions, {name: given[name] for name in names})


def whole_number(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise TreecompError(f"{name} must be a whole number from {least} up, not {value!r}")
    return int(value)
