"""What two models do to the rows of a table: which flip, how far they shift, and why."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecomp.inspection.comparison import Both, Moves, Scorers
from treecomp.inspection.contrasts import ChangedRow, Flip, OnData
from treecomp.inspection.digest import Digest
from treecomp.inspection.overlaps import Pair
from treecomp.inspection.placing import read_rows, rereadable, rule_leaves
from treecomp.tables.read_options import ReadOptions
from treecomp.tree import Floats, Forest

# Contributions cost by the leaf, so larger forests are explained on fewer of the changed rows.
_LEAVES_TO_EXPLAIN, _FEWEST_ROWS, _MOST_ROWS = 20_000_000, 10, 2000
_MOST_CAUSES = 5  # for one row


class RowChanges:
    def __init__(
        self, old: Forest, new: Forest, data: Any, reading: ReadOptions, tolerance: float
    ) -> None:
        data, reading = rereadable(data, reading)
        (before, self.n_rows), (after, _) = (read_rows(each, data, reading) for each in (old, new))
        self._cells: Both = before, after
        self._scorers = Scorers(old, new, tolerance)
        self._moves = self._scorers.moves(self._cells, self.n_rows)
        self._flipped = np.flatnonzero(self._moves.flips)
        self._is_shifted = self._moves.sizes > tolerance

    def share_changed(self, heeds_shifts: bool) -> float:
        return float(np.mean(self._moves.flips | (self._is_shifted & heeds_shifts)))

    def by_leaves(self, old: Digest, new: Digest) -> dict[Pair, int]:
        """The number of rows that flip in each pair of leaves, most first."""
        before, after = (
            rule_leaves(digest, cells, self.n_rows)[self._flipped]
            for digest, cells in zip((old, new), self._cells, strict=True)
        )
        return {(int(before[at]), int(after[at])): size for at, size in _groups(before, after)}

    def by_labels(self) -> list[Flip]:
        """Numbers form no groups."""
        if not all(forest.classes for forest in self._scorers.forests):
            return []
        groups = _groups(self._moves.old[self._flipped], self._moves.new[self._flipped])
        answers = (self._scorers.answers(self._moves, self._flipped[at]) for at, _ in groups)
        return [Flip(None, None, *pair, n) for pair, (_, n) in zip(answers, groups, strict=True)]

    def findings(self, flips: list[Flip], limit: int, labels_only: bool) -> OnData:
        moves, scorers = self._moves, self._scorers
        changed = np.flatnonzero(moves.flips | (self._is_shifted & (not labels_only)))
        listed = changed[np.lexsort((-moves.sizes[changed], ~moves.flips[changed]))][
            : limit or None
        ]
        causes, columns = self._causes(moves, changed, listed)
        has_shifts = bool(scorers.labels) and not labels_only
        return OnData(
            rows=self.n_rows,
            flipped=len(self._flipped),
            flips=tuple(flips),
            flipped_rows=tuple((self._flipped + 1).tolist()),
            shifted=int(self._is_shifted.sum()) if has_shifts or not scorers.labels else None,
            mean_shift=float(moves.sizes.mean()) if self.n_rows else None,
            changed_rows=tuple(
                ChangedRow(
                    row + 1,
                    *scorers.answers(moves, row),
                    scorers.shift(moves, row),
                    causes.get(row, {}),
                )
                for row in listed.tolist()
            ),
            columns=columns,
        )

    def _causes(
        self, moves: Moves, changed: NDArray[np.intp], listed: NDArray[np.intp]
    ) -> tuple[dict[int, dict[str, float]], dict[str, float]]:
        """For the first rows listed, and on average. Two lone trees have their rules instead."""
        forests = self._scorers.forests
        if not len(changed) or not any(forest.combine for forest in forests):
            return {}, {}
        size = sum(len(tree.values) for forest in forests for tree in forest.trees)
        most = min(max(_LEAVES_TO_EXPLAIN // (size or 1), _FEWEST_ROWS), _MOST_ROWS)
        first, sample = listed[:most], np.random.default_rng(0).permutation(changed)[:most]
        parts = self._scorers.causes(self._cells, moves, np.concatenate((first, sample)))
        names = list(parts)
        table = np.array(list(parts.values())).reshape(len(names), len(first) + len(sample)).T
        # A row's causes are those that push the way that it went.
        signs = np.sign(moves.after[first] - moves.before[first])
        by_row = {
            row: _largest(names, table[place], table[place] * signs[place], _MOST_CAUSES)
            for place, row in enumerate(first.tolist())
        }
        means = np.abs(table[len(first) :]).mean(axis=0)
        return by_row, _largest(names, means, means, None)


def _largest(names: list[str], amounts: Floats, keys: Floats, most: int | None) -> dict[str, float]:
    order = np.argsort(-keys, kind="stable")[:most]
    return {names[place]: float(amounts[place]) for place in order if keys[place] > 1e-12}


def _groups(before: NDArray[Any], after: NDArray[Any]) -> list[tuple[int, int]]:
    """The first place and the size of each distinct pair, the largest first."""
    keys = before.astype(np.int64) << 32 | after
    _, firsts, sizes = np.unique(keys, return_index=True, return_counts=True)
    order = np.argsort(-sizes, kind="stable")
    return list(zip(firsts[order].tolist(), sizes[order].tolist(), strict=True))
