"""What trees that cut at training values show of the width that a pipeline computes in.

Such a tree sends a training value the wrong way if a step rounds it otherwise by one bit. But each
of its cuts is a number that the steps made, so a width from which they cannot make it is ruled out.
"""

import numpy as np
from numpy.typing import NDArray

from treecomp.importers.asking import Front
from treecomp.importers.folded import Use
from treecomp.importers.number_folding import Uses, stretch_ends, tree_values
from treecomp.importers.raw_columns import FLOAT32
from treecomp.importers.source import Flags, unsupported
from treecomp.tree import Floats

_BYTES = np.arange(-128.0, 256.0)


def may_be_32_bits(uses: Uses, front: Front) -> frozenset[int]:
    """The raw columns whose width is left open."""
    raws = front.inputs.columns
    uses = {raw: its_uses for raw, its_uses in uses.items() if raws[raw].rounder is not None}
    if not uses:
        return frozenset()
    by_function = {raw: each for raw, each in uses.items() if hasattr(raws[raw].rounder, "func")}
    _refuse_bytes(by_function, front)

    def group(raw: int) -> int:
        """A scaler gives all its columns one width. A function takes a frame's as they are."""
        return raw if raw in by_function and front.inputs.is_frame else id(raws[raw].rounder)

    narrow, wide = front.in_width(frozenset(uses), FLOAT32), set()
    ends = stretch_ends(uses, narrow)
    starts = {raw: np.append(np.nextafter(each, np.inf), np.nan) for raw, each in ends.items()}
    for raw, its_values in tree_values(uses, narrow, starts).items():
        for use, values in zip(uses[raw], its_values, strict=True):
            # The outermost cuts may only part missing values from the rest.
            if not _is_made(use, values)[1:-1].all():
                wide.add(group(raw))
    return frozenset(raw for raw in uses if group(raw) not in wide)


def _refuse_bytes(uses: Uses, front: Front) -> None:
    """NumPy takes the logarithm of a byte or a boolean in 16 bits, which no one cut can suit."""
    numbers, short = dict.fromkeys(uses, _BYTES), front.in_width(frozenset(uses), np.dtype("f2"))
    of_floats, of_bytes = tree_values(uses, front, numbers), tree_values(uses, short, numbers)
    for raw, its_uses in uses.items():
        for use, long, narrow in zip(its_uses, of_floats[raw], of_bytes[raw], strict=True):
            if np.mean(_is_made(use, narrow) & ~_is_made(use, long)) >= 0.5:
                raise unsupported(
                    f'a pipeline that seems to get column "{front.inputs.columns[raw].name}" as '
                    "bytes or booleans, on which NumPy computes in 16 bits",
                    "give the rows that it was fitted on as data=",
                )


def _is_made(use: Use, values: Floats) -> Flags:
    """For each distinct cut, whether the training value just above it is among these."""
    trained_on: NDArray[np.float32] = np.nextafter(np.unique(use.cuts), np.inf).astype(np.float32)
    return np.isin(trained_on, values.astype(np.float32))
