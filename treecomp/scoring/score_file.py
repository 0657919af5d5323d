"""Scores a file into a file, a batch at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from treecomp.core.rules import rules_of
from treecomp.scoring.lone.walker import Cells
from treecomp.scoring.predictor import Predictor, UnseenTally
from treecomp.scoring.result_options import ResultOptions, ScoreFileOptions
from treecomp.scoring.writers import Picked, Results, open_writer
from treecomp.support.errors import TreecompError
from treecomp.support.notation import PLAIN
from treecomp.support.options import split_names
from treecomp.support.text import counted
from treecomp.support.threads import thread_count
from treecomp.tables.cells.containers import text_array, to_arrow
from treecomp.tables.read_options import ReadOptions
from treecomp.tables.table import Batch, Table

_RESULT_CELLS = 1 << 21


class ResultColumns:
    """What scoring adds: the prediction and, if asked, probabilities, rule and reasons."""

    def __init__(self, predictor: Predictor, asked: ResultOptions) -> None:
        proba, rule = asked.get("proba"), asked.get("rule")
        self._predictor, self._proba = predictor, proba
        forest = predictor.forest
        if proba:
            predictor.check_has_classes()
        self._rules = to_arrow(rules_of(forest, asked.get("by")).original_rule) if rule else None
        self.classes = None if forest.classes is None else _arrow_labels(predictor.classes)
        shares = [f"proba_{each}" for each in forest.classes or ()] if proba else []
        self.names = ["prediction", *shares, *(["rule"] if rule else [])]
        self._n_reasons = min(asked.get("reasons") or 0, max(len(forest.features), 1))
        for rank in range(1, self._n_reasons + 1):
            self.names += [f"reason_{rank}", f"reason_{rank}_value", f"reason_{rank}_amount"]
        n_amounts = len(forest.features) * len(forest.classes or "1") if self._n_reasons else 0
        self.most_rows = max(_RESULT_CELLS // (len(self.names) + n_amounts // 2), 256)

    @cached_property
    def _feature_names(self) -> pa.Array:
        names = text_array(feature.name for feature in self._predictor.forest.features)
        return pa.concat_arrays([names.cast(pa.string()), pa.nulls(1, pa.string())])

    @cached_property
    def _shares(self) -> list[pa.Array]:
        by_node: Any = self._predictor.node_shares
        return list(map(to_arrow, by_node.T))

    def slices(
        self, table: Table, rows: Batch, cells: Any, kept: Mapping[str, int] = {}
    ) -> Iterator[Results]:
        """Gives a batch's results in slices, since with many classes they dwarf their rows."""
        binder, copy = self._predictor.binder, cache(rows.as_typed or rows.column)
        read = zip(binder.indices, binder.positions(table), strict=True) if self._n_reasons else ()
        typed = {index: copy(position) for index, position in read}
        for first, end in pairwise([*range(0, rows.n_rows or 1, self.most_rows), rows.n_rows]):
            own = {index: column[first:end] for index, column in cells.items()}
            texts = {index: column[first:end] for index, column in typed.items()}
            copies = {name: copy(position)[first:end] for name, position in kept.items()}
            yield copies | self._of(own, end - first, texts.__getitem__)

    def _of(self, cells: Cells, n_rows: int, typed: Callable[[int], Any]) -> Results:
        predictor, threads = self._predictor, 1
        picks_shares = self._proba and predictor.node_shares is not None
        if picks_shares or self._rules is not None:
            leaves = predictor.leaf_nodes(cells, n_rows, threads)
        if picks_shares:
            answers = predictor.forest.tree.label[leaves]
        else:
            answers = predictor.answers(cells, n_rows, threads)
        columns = [to_arrow(answers) if self.classes is None else Picked(self.classes, answers)]
        if picks_shares:
            columns.extend(Picked(shares, leaves) for shares in self._shares)
        elif self._proba:
            columns.extend(map(to_arrow, predictor.probabilities(cells, n_rows, threads).T))
        if self._rules is not None:
            columns.append(Picked(self._rules, leaves))
        if self._n_reasons:
            from treecomp.scoring.reasons import reason_columns

            amounts = predictor.contributions(cells, n_rows, threads)
            columns += reason_columns(
                predictor.forest, amounts, answers, self._n_reasons, self._feature_names, typed
            )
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
    added, keep = ResultColumns(predictor, asked), asked.get("keep", ())
    tally = UnseenTally(predictor.forest, asked.get("unknown"))

    def finish(rows: Batch, cells: Cells, _: int) -> tuple[Any, int, float | None]:
        if rows.unlisted and "all" in keep and "all" not in table.names:
            raise table.refusal(f"{rows.unlisted}; name the columns to keep, instead of all")
        pieces = map(writer.encode, added.slices(table, rows, cells, kept))
        # Results that are too large to hold wait to be made until they can be written.
        is_small = rows.n_rows * len(added.names) <= _RESULT_CELLS
        return list(pieces) if is_small else pieces, rows.n_rows, rows.progress

    with predictor.binder.open(data, options, is_streamed=True) as table:
        kept = _kept_columns(predictor, table, keep)
        for name in kept.keys() & added.names:
            raise TreecompError(f'cannot keep the column "{name}": a result has that name')
        read = predictor.binder.features_at(table).items()  # its numerals are harmless, or refused
        plain = {at for at, each in read if not each.is_categorical and each.notation == PLAIN}
        unguarded = None if asked.get("verbatim") else {n for n, at in kept.items() if at in plain}
        types = {name: table.stored_types[at] for name, at in kept.items() if table.stored_types}
        threads = thread_count(asked.get("threads"))
        with open_writer(out, out_path, [*kept, *added.names], unguarded, types) as writer:
            n_rows, n_guarded = 0, writer.n_guarded_names
            batches = predictor.stream(table, finish, threads, tally, list(kept.values()))
            for pieces, count, share in batches:
                for content, guarded in pieces:
                    writer.write(content)
                    n_guarded += guarded
                n_rows += count
                if progress and share is not None:
                    progress(share)
    remarks = [f"Scored {counted(n_rows, 'row')}.", *table.notes]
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
    index = {name: len(names) + at for at, name in enumerate(table.index_names)}
    own = index | ({} if table.has_names else {name: at for at, name in enumerate(names)})
    asked: list[str] = []
    for entry in keep:
        if entry in own or table.find(entry) is not None:
            asked.append(entry)
        else:
            asked.extend([*index, *names] if entry == "all" else split_names(entry))
    positions = [own[name] if name in own else table.position(name) for name in asked]
    names.extend(index)
    return {names[position]: position for position in positions}
