"""Scores a file into a file, a batch at a time."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from treecomp.core.rules import merge_answers
from treecomp.scoring.lone.walker import Cells
from treecomp.scoring.predictor import Predictor, UnseenTally
from treecomp.scoring.result_options import ResultOptions, ScoreFileOptions
from treecomp.scoring.writers import Picked, Results, open_writer
from treecomp.support.errors import TreecompError
from treecomp.support.text import counted
from treecomp.support.threads import thread_count
from treecomp.tables.cells.containers import text_array, to_arrow
from treecomp.tables.read_options import ReadOptions
from treecomp.tables.table import Batch, Table

_RESULT_CELLS = 1 << 21


class ResultColumns:
    """The columns that scoring adds: the prediction and, if asked, probabilities and the rule."""

    def __init__(self, predictor: Predictor, asked: ResultOptions) -> None:
        proba, rule = asked.get("proba"), asked.get("rule")
        self._predictor, self._proba = predictor, proba
        forest = predictor.forest
        if proba:
            predictor.check_has_classes()
        self._rules = to_arrow(merge_answers(forest.tree).original_rule) if rule else None
        self.classes = None if forest.classes is None else _arrow_labels(predictor.classes)
        shares = [f"proba_{each}" for each in forest.classes or ()] if proba else []
        self.names = ["prediction", *shares, *(["rule"] if rule else [])]

    @cached_property
    def _shares(self) -> list[pa.Array]:
        by_node: Any = self._predictor.node_shares
        return list(map(to_arrow, by_node.T))

    def of(self, cells: Cells, n_rows: int, threads: int) -> Results:
        predictor = self._predictor
        answers = predictor.answers(cells, n_rows, threads)
        columns = [to_arrow(answers) if self.classes is None else Picked(self.classes, answers)]
        if self._proba and predictor.node_shares is not None:
            leaves = predictor.leaf_nodes(cells, n_rows, threads)
            columns.extend(Picked(shares, leaves) for shares in self._shares)
        elif self._proba:
            columns.extend(map(to_arrow, predictor.probabilities(cells, n_rows, threads).T))
        if self._rules is not None:
            columns.append(Picked(self._rules, predictor.leaf_nodes(cells, n_rows, threads)))
        return dict(zip(self.names, columns, strict=True))


def _arrow_labels(classes: Any) -> pa.Array:
    is_text = classes.dtype == object
    return text_array(map(str, classes)).cast(pa.string()) if is_text else to_arrow(classes)


def score_file(
    predictor: Predictor,
    data: Any,
    out: BinaryIO,
    out_path: Path | None,
    asked: ScoreFileOptions,
    options: ReadOptions,
    progress: Callable[[float], None] | None = None,
) -> list[str]:
    """Writes the results in the order of the input, and gives the remarks on them."""
    added = ResultColumns(predictor, asked)
    tally, threads = (
        UnseenTally(predictor.forest, asked.get("unknown")),
        thread_count(asked.get("threads")),
    )
    with predictor.binder.open(data, options, is_streamed=True) as table:
        kept = _kept_columns(predictor, table, asked.get("keep", ()))
        for name in kept.keys() & added.names:
            raise TreecompError(f'cannot keep the column "{name}": a result has that name')
        with open_writer(out, out_path, [*kept, *added.names], "verbatim" in asked) as writer:

            def encode(rows: Batch, cells: Any, part: slice) -> tuple[Any, int]:
                results = {name: rows.column(position)[part] for name, position in kept.items()}
                sliced = {index: column[part] for index, column in cells.items()}
                return writer.encode(results | added.of(sliced, part.stop - part.start, 1))

            def finish(rows: Batch, cells: Cells, _: int) -> tuple[Any, int, int, float | None]:
                size = _RESULT_CELLS // len(added.names)
                parts = pairwise([*range(0, rows.n_rows or 1, size), rows.n_rows])
                pieces = (encode(rows, cells, slice(*part)) for part in parts)
                # With many classes, results dwarf their rows; they then wait to be written.
                ready = list(pieces) if rows.n_rows <= size else pieces
                return ready, rows.n_rows, rows.n_empty, rows.progress

            n_rows, n_empty, n_guarded = 0, 0, writer.n_guarded_names
            batches = predictor.stream(table, finish, threads, tally, list(kept.values()))
            for pieces, count, skipped, share in batches:
                for content, guarded in pieces:
                    writer.write(content)
                    n_guarded += guarded
                n_rows, n_empty = n_rows + count, n_empty + skipped
                if progress and share is not None:
                    progress(share)
    remarks = [*table.notes, f"Scored {counted(n_rows, 'row')}."]
    if n_empty:
        remarks.append(f"Skipped {counted(n_empty, 'row')} in which every cell is empty.")
    if n_guarded:
        remarks.append(
            f"Put ' before {counted(n_guarded, 'cell')} that a spreadsheet would run as a "
            "formula; --verbatim writes such cells as they are."
        )
    return [*remarks, *filter(None, [tally.report()])]


def _kept_columns(predictor: Predictor, table: Table, keep: Sequence[str]) -> dict[str, int]:
    """Positions by name. A table with no header answers to the model's names too."""
    names = list(table.names)
    if not table.has_names:
        forest = predictor.forest
        known = [feature.name for feature in forest.features]
        if len(known) < len(names) and forest.target_position is not None:
            known.insert(forest.target_position, forest.target)
        names = known if len(known) == len(names) else names
    asked: list[str] = []
    for entry in keep:
        if entry in names or table.find(entry) is not None:
            asked.append(entry)
        else:
            asked.extend(table.names if entry == "all" else map(str.strip, entry.split(",")))
    positions = [
        names.index(name) if name in names and not table.has_names else table.position(name)
        for name in asked
    ]
    return {names[position]: position for position in positions}
