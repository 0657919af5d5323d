"""Parts an inspection's own keywords from those that say how to read its data."""

from collections.abc import Mapping
from typing import Any, cast

from treecomp.support.errors import TreecompError
from treecomp.support.options import check_names
from treecomp.tables.read_options import ReadOptions


def split_options(options: Mapping[str, Any], known: type, data: Any) -> ReadOptions:
    """Checks all the keywords, and gives those that say how to read `data`."""
    check_names(options, known)
    given = {name: value for name, value in options.items() if value is not None}
    for name in (*ReadOptions.__annotations__, "target"):
        if data is None and name in given:
            raise TreecompError(f"{name} says how to read data, but none was given (--data FILE)")
    names = given.keys() & ReadOptions.__annotations__.keys()
    return cast(ReadOptions, {name: given[name] for name in names})
