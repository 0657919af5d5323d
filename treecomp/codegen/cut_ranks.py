"""Each input's distinct cuts, for the layouts that rank a cell once and then compare no more."""

import numpy as np

from treecomp.core.build import groups_of, starts_of
from treecomp.core.flat_forest import FlatForest


class CutRanks:
    """Gives each cell a slot: its code or its count of cuts below, with a missing number last.

    The lists go by place in `Forest.used`.
    """

    def __init__(self, flat: FlatForest) -> None:
        self.cuts = [np.zeros(0)] * len(flat.n_codes)  # ascending; none for a category
        self.missing_goes_low = [False] * len(flat.n_codes)  # at every one of the input's splits
        splits = flat.numeric_splits
        goes_low = flat.fallback[splits] == flat.first_child[splits]
        for place, own in groups_of(flat.column[splits]):
            self.cuts[place] = np.unique(flat.cut[splits[own]] + 0.0)
            self.missing_goes_low[place] = bool(goes_low[own].all())
        sizes = np.where(flat.n_codes, flat.n_codes, [len(each) + 2 for each in self.cuts])
        self.slot_starts: list[int] = starts_of(sizes).tolist()

    @property
    def heaps(self) -> list[list[float]]:
        """Each input's cuts as a full search tree. Entry `i`, from 1, leads to `2i` and `2i+1`."""
        found = []
        for cuts in self.cuts:
            depth = len(cuts).bit_length()
            padded = np.append(cuts, [np.inf] * (2**depth - 1 - len(cuts)))
            levels = (padded[2**k - 1 :: 2 ** (k + 1)].tolist() for k in reversed(range(depth)))
            found.append([cut for level in levels for cut in level])
        return found
