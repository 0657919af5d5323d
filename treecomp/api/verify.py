"""`treecomp.verify`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from treecomp.model import Model, load
from treecomp.support.errors import TreecompError
from treecomp.support.files import StrPath
from treecomp.verification.compare import Verification, check

if TYPE_CHECKING:
    from treecomp.tables.read_options import ReadOptions


def verify(
    model: Model | StrPath,
    path: StrPath,
    data: Any = None,
    *,
    toolchain: str | None = None,
    sample: int | None = None,
    **options: Unpack[ReadOptions],
) -> Verification:
    """Runs a generated file on records derived from the model, and on `data`'s raw cells.

    `toolchain` is the command of a compiler or interpreter, with any flags. `sample` keeps about
    that many of the derived records, for a forest too large to wait for.
    """
    forest = (model if isinstance(model, Model) else load(model)).forest
    if sample is not None and (type(sample) is not int or sample < 1):
        raise TreecompError(f"sample must be a whole number above zero, not {sample!r}")
    table = []
    if data is not None:
        from treecomp.verification.given_table import raw_table

        table = raw_table(forest, data, options)
    elif options:
        raise TreecompError(f"{next(iter(options))} says how to read data, but none was given")
    return check(forest, Path(path), table, toolchain=toolchain, sample=sample)
