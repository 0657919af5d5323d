"""The batch predictor: any table in, an array of answers out."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

import numpy as np

from treecomp.core.build import spans
from treecomp.core.totals import leaf_values
from treecomp.features import Category
from treecomp.scoring.arrays import ArrayCoder
from treecomp.scoring.lone.packing import Array
from treecomp.scoring.lone.walker import Cells, Walker
from treecomp.support.errors import ReadingWarning, UnseenWarning, unseen_report
from treecomp.support.options import refuses_unseen
from treecomp.support.text import counted, quoted
from treecomp.support.threads import thread_count
from treecomp.tables.binding import Binder, Unseen
from treecomp.tables.cells.containers import joined
from treecomp.tables.dataset import Dataset
from treecomp.tables.in_order import stream_threads
from treecomp.tables.python_rows import RowReader
from treecomp.tables.read_options import ReadOptions
from treecomp.tables.sources import whole
from treecomp.tables.table import Batch, Pending, Table
from treecomp.tree import Forest, Unknown

if TYPE_CHECKING:
    from treecomp.scoring.forest.scorer import ForestScorer
    from treecomp.scoring.shapley import Shapley

Finished = TypeVar("Finished")
Scoring = Callable[[Cells, int, int], Array]  # takes cells, the number of rows and of threads

_THREADED_ROWS = 30_000  # below this, threads that read columns only wait for the GIL
_DENSE_SHARES = 1 << 22


class PredictOptions(ReadOptions, total=False):
    unknown: Unknown | None


@dataclass(frozen=True, eq=False)
class Contributions:
    """With the base, a row's values add up to its scores, or to a lone tree's own answer."""

    values: Array  # [row, feature], or [row, feature, class]
    base: float | Array  # one number, or one for each class
    features: list[str]


class UnseenTally:
    """Counts unseen categories by column, or refuses the first."""

    def __init__(self, forest: Forest, unknown: Unknown | None) -> None:
        self._features, self._refuses = forest.features, refuses_unseen(unknown)
        self.found: dict[int, Unseen] = {}

    def add(self, table: Table, unseen: dict[int, Unseen]) -> None:
        for index, new in unseen.items():
            if self._refuses:
                name = self._features[index].name
                fault = f'column "{name}" holds the unseen category {quoted(new.example)}'
                raise table.refusal(fault, new.place)
            old = self.found.get(index)
            self.found[index] = (
                Unseen(old.count + new.count, old.example, old.place) if old else new
            )

    def report(self) -> str:
        found = {
            self._features[index].name: f"{counted(each.count, 'row')}, "
            f"such as {quoted(each.example)} ({each.place})"
            for index, each in sorted(self.found.items())
        }
        return unseen_report(found) if found else ""


class Predictor:
    """Built once for a model. Any number of threads may use it at once."""

    def __init__(self, forest: Forest) -> None:
        self.forest = forest
        self.binder = Binder(forest)
        self._arrays, self._rows = ArrayCoder(forest), RowReader(self.binder)

    def predict(
        self, data: Any, threads: int | None = None, **options: Unpack[PredictOptions]
    ) -> Array:
        """Each row's label or number."""
        return self._score(self._labels, data, threads, options)

    def predict_proba(
        self, data: Any, threads: int | None = None, **options: Unpack[PredictOptions]
    ) -> Array:
        """Each row's probabilities, in the order of the classes."""
        self.check_has_classes()
        return self._score(self.probabilities, data, threads, options)

    def leaves(
        self, data: Any, threads: int | None = None, **options: Unpack[PredictOptions]
    ) -> Array:
        """The node at which each row leaves a lone tree."""
        return self._score(self.leaf_nodes, data, threads, options)

    def check_has_classes(self) -> None:
        self.forest.require_classes()

    def explain(
        self, data: Any, threads: int | None = None, **options: Unpack[PredictOptions]
    ) -> Contributions:
        values, base = (
            self._score(self.contributions, data, threads, options),
            self.contribution_base,
        )
        names = [feature.name for feature in self.forest.features]
        return Contributions(values, base if values.ndim == 3 else float(base[0]), names)

    def _score(
        self, score: Scoring, data: Any, threads: int | None, options: PredictOptions
    ) -> Array:
        n_threads = thread_count(threads)
        if not options and (ready := self._arrays.ready(data)) is not None:
            return score(ready, len(ready), n_threads)
        tally = UnseenTally(self.forest, options.pop("unknown", None))
        if isinstance(data, Dataset):
            return score(data.columns, data.n_rows, n_threads)
        if not options and (read := self._rows.read(data)):
            cells, n_rows, unseen = read
            table, scores = self._rows.table, score(cells, n_rows, n_threads)
            tally.add(table, unseen)
        else:
            with self.binder.open(data, options, is_streamed=True) as table:
                if not table.names and not whole(table, ()).n_rows:  # an empty list has no columns
                    return score(dict.fromkeys(self.forest.used, np.empty(0)), 0, 1)
                parts = self.stream(
                    table, lambda rows, cells, n: score(cells, rows.n_rows, n), n_threads, tally
                )
                scores = joined(list(parts))
        if table.notes:
            warnings.warn(f"{table.file}: {' '.join(table.notes)}", ReadingWarning, stacklevel=4)
        if report := tally.report():
            warnings.warn(report, UnseenWarning, stacklevel=4)
        return scores

    def stream(
        self,
        table: Table,
        finish: Callable[[Batch, Cells, int], Finished],
        threads: int,
        tally: UnseenTally,
        also: Sequence[int] = (),
    ) -> Iterator[Finished]:
        """`finish(rows, cells, threads)` for each batch in order, with the columns `also` read."""
        positions = self.binder.positions(table)
        is_positional = self.binder.is_positional(table)

        def work(pending: Pending) -> tuple[Finished, dict[int, Unseen]]:
            rows = pending()
            # Threads take batches in turn, unless the table is all one batch.
            inner = threads if rows.is_whole else 1
            if is_positional and (ready := self._arrays.ready(rows.matrix)) is not None:
                return finish(rows, ready, inner), {}
            n_readers = inner if rows.n_rows >= _THREADED_ROWS else 1
            cells, unseen = self.binder.read(
                table, rows, positions, n_readers, keep_integers=not self.forest.combine
            )
            return finish(rows, cells, inner), unseen

        for result, unseen in stream_threads(work, table.batches([*positions, *also]), threads):
            tally.add(table, unseen)
            yield result

    def answers(self, cells: Cells, n_rows: int, threads: int) -> Array:
        """Class indices, or numbers."""
        if self.forest.combine:
            return self._scorer.answers(cells, n_rows, threads)
        return self._walker.answers(cells, n_rows, self._leaf_answers, threads)

    def leaf_nodes(self, cells: Cells, n_rows: int, threads: int) -> Array:
        return self._walker.answers(cells, n_rows, self._leaves, threads)

    def probabilities(self, cells: Cells, n_rows: int, threads: int) -> Array:
        if self.forest.combine:
            return self._scorer.probabilities(cells, n_rows, threads)
        leaves = self.leaf_nodes(cells, n_rows, threads)
        if self.node_shares is None:
            return self._shares(leaves)
        return self.node_shares.take(leaves, axis=0, mode="clip")

    def scores(self, cells: Cells, n_rows: int, threads: int) -> Array:
        """[row, score]: what a forest's trees add up to, before the links."""
        return self._scorer.scores(cells, n_rows, threads)

    def contributions(self, cells: Cells, n_rows: int, threads: int) -> Array:
        """[row, feature], or [row, feature, class] where each class has a score or probability."""
        return self._shapley.values(cells, n_rows, threads)

    @property
    def contribution_base(self) -> Array:
        """Each score's mean over the training rows, to which the contributions add."""
        return self._shapley.base

    @cached_property
    def _shapley(self) -> "Shapley":
        from treecomp.scoring.shapley import Shapley

        return Shapley(self.forest)

    def _labels(self, cells: Cells, n_rows: int, threads: int) -> Array:
        if self.forest.classes is None:
            return self.answers(cells, n_rows, threads)
        if self._leaf_labels is not None:
            return self._walker.answers(cells, n_rows, self._leaf_labels, threads)
        return self.classes[self.answers(cells, n_rows, threads)]

    @cached_property
    def classes(self) -> Array:
        return _label_array(self.forest.classes or ())

    @cached_property
    def _scorer(self) -> "ForestScorer":
        from treecomp.scoring.forest.scorer import ForestScorer

        return ForestScorer(self.forest)

    @cached_property
    def _walker(self) -> Walker:
        return Walker(self.forest)

    @cached_property
    def _leaves(self) -> Array:
        return self._walker.arranged(np.arange(self.forest.tree.n_nodes, dtype=np.int64))

    @cached_property
    def _leaf_answers(self) -> Array:
        tree, votes = self.forest.tree, self.forest.classes is not None
        return self._walker.arranged(tree.label.astype(np.int64) if votes else leaf_values(tree))

    @cached_property
    def _leaf_labels(self) -> Array | None:
        """The labels themselves, if they are numbers that the walk can write directly."""
        if self.forest.combine or self.classes.dtype not in (np.int64, np.float64):
            return None
        return self._walker.arranged(self.classes[self.forest.tree.label])

    @cached_property
    def node_shares(self) -> Array | None:
        """Each node's probabilities, for a lone tree where they take little room."""
        if self.forest.combine:
            return None
        n_nodes = self.forest.tree.n_nodes
        is_small = n_nodes * len(self.classes) <= _DENSE_SHARES
        return self._shares(np.arange(n_nodes)) if is_small else None

    def _shares(self, nodes: Array) -> Array:
        starts, outputs, values = self.forest.tree.shares
        sizes = starts[nodes + 1] - starts[nodes]
        held, row = spans(starts[nodes], sizes), np.repeat(np.arange(len(nodes)), sizes)
        shares = np.zeros((len(nodes), len(self.classes)))
        shares[row, outputs[held]] = values[held]
        return shares


def _label_array(classes: Sequence[Category]) -> Array:
    """Text stays Python's, and numbers become NumPy's where that changes none of them."""
    if classes and not isinstance(classes[0], str):
        numbers = np.array(classes)
        if numbers.tolist() == list(classes):
            return numbers
    return np.array(classes, object)
