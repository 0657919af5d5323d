"""Parts a call's own keywords from those that say how to read its data."""

from collections.abc import Mapping
from typing import Any, cast

from treecomp.support.errors import TreecompError
from treecomp.support.options import checked, take
from treecomp.tables.read_options import ReadOptions


def split_options(
    options: Mapping[str, Any], holder: type, data: Any
) -> tuple[dict[str, Any], ReadOptions]:
    """Checks the keywords against their class. Gives the call's own, and those that read `data`."""
    own = checked(options, holder)
    for name in (*ReadOptions.__annotations__, "target"):
        if data is None and name in own:
            raise TreecompError(f"{name} says how to read data, but none was given (--data FILE)")
    reading = cast(ReadOptions, take(own, ReadOptions))
    return own, reading
