"""Runs the source beside the imported model, and refuses the import if they differ."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecomp.core.flat_forest import FlatForest
from treecomp.features import Feature
from treecomp.importers.assembly import Assembly
from treecomp.importers.category_folding import unseen_value
from treecomp.importers.raw_columns import OBJECT, Cells, Inputs, RawColumn, is_blank, objects
from treecomp.importers.sample import Sample
from treecomp.importers.source import Flags, Outcome, Source, unsupported
from treecomp.importers.trial_records import telling_values, trials
from treecomp.scoring.predictor import Predictor
from treecomp.support.errors import TreecompError
from treecomp.support.text import counted
from treecomp.tree import Combine, Floats, Forest

_WALKS = 6_000_000  # records times trees, which is about a second of the source's time
_MAX_RECORDS, _MAX_CELLS = 50_000, 1 << 24
_MAX_QUESTIONS = 200  # of the source, about the values that it accepts
_SHOWN_COLUMNS = 12


@dataclass(frozen=True, eq=False)
class _Pair:
    """The source and the imported model."""

    forest: Forest
    run: Callable[[Any], Outcome]
    precision: type[np.floating[Any]]

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.forest)

    @cached_property
    def _scorer(self) -> Predictor:
        assert self.forest.combine
        return Predictor(replace(self.forest, combine=replace(self.forest.combine, links=())))

    def theirs(self, rows: Any) -> Outcome:
        labels, numbers = self.run(rows)
        numbers = np.asarray(numbers, np.float64).reshape(rows.shape[0], -1)
        if self.forest.classes and numbers.shape[1] < len(self.forest.classes):
            numbers = np.hstack((1 - numbers, numbers))
        return None if labels is None else np.asarray(labels, object).ravel(), numbers

    def ours(self, rows: Any, predictor: Predictor | None = None) -> Outcome:
        predictor = predictor or self.predictor
        if self.forest.classes:
            return predictor.predict(rows).astype(object), predictor.predict_proba(rows)
        return None, predictor.predict(rows)[:, None]

    def differences(self, rows: Any) -> Iterator[tuple[int, str]]:
        """Each row on which they differ by more than rounding explains, and how."""
        (labels, numbers), (our_labels, our_numbers) = self.theirs(rows), self.ours(rows)
        tolerance = 1e-5 if self.precision is np.float32 else 1e-9
        size = np.abs(numbers)
        excess = np.abs(our_numbers - numbers) - tolerance * (size + min(size.max(), 1))
        excess = np.where(our_numbers == numbers, 0, np.nan_to_num(excess, nan=np.inf))
        is_other: Flags = (
            np.zeros(len(numbers), np.bool_) if labels is None else labels != our_labels
        )
        suspects = np.flatnonzero((excess > 0).any(axis=1) | is_other).tolist()
        combine = self.forest.combine
        if combine and suspects:
            scores = self.ours(rows, self._scorer)[1][:, -len(combine.base) :]
        for row in suspects:
            slack = self._slack(combine, scores[row].tolist()) if combine else 0.0
            if excess[row].max() > slack:
                yield (
                    row,
                    f"it gives {_figures(numbers[row])}, and ours {_figures(our_numbers[row])}",
                )
            elif is_other[row]:
                assert labels is not None and our_labels is not None
                if not self._is_close_call(labels[row], our_numbers[row], slack + tolerance):
                    yield row, f"it gives {labels[row]!r}, and ours {our_labels[row]!r}"

    @cached_property
    def _largest_term(self) -> float:
        combine = self.forest.combine
        assert combine
        terms = [*combine.base, *(np.abs(t.values).max(initial=0) for t in self.forest.trees)]
        return float(np.abs(terms).max()) / combine.divisor

    def _slack(self, combine: Combine, scores: list[float]) -> float:
        """How far the source's rounding may move its answer. A steep calibration magnifies it."""
        unit = float(np.finfo(self.precision).eps)
        n_terms = len(self.forest.trees) / len(scores)
        error = unit * (n_terms / 2 + 8) * max(self._largest_term, *map(abs, scores))
        slack = _spread(combine, scores, [error] * len(scores))
        if len(combine.links) > 1 and combine.links[0].kind in ("sigmoid", "softmax", "exp"):
            rounded = combine.links[0](scores)
            rest = replace(combine, links=combine.links[1:])
            slack += _spread(rest, rounded, [4 * unit * each for each in rounded])
        return slack

    def _is_close_call(self, label: Any, shares: Floats, slack: float) -> bool:
        combine, classes = self.forest.combine, self.forest.classes or ()
        if combine is None or label not in classes:
            return False
        if len(combine.base) > 1:
            return bool(shares.max() - shares[classes.index(label)] <= 2 * slack)
        limit = 0.5 if self.forest.threshold is None else self.forest.threshold
        return bool(abs(shares[1] - limit) <= slack)


def check(model: Any, source: Source, assembly: Assembly) -> str:
    """Says what was checked."""
    run = source.run
    assert run
    forest, front, sample = assembly.forest, assembly.front, assembly.sample
    pair, inputs = _Pair(forest, lambda rows: run(model, rows), source.precision), front.inputs
    records = _Records(forest, inputs)
    try:
        pair.theirs(records.table({}, 1))
    except Exception as error:  # each library has its own
        raise unsupported(
            f"a model that cannot be checked, since it fails on a plain record ({error})",
            "data=, with some rows as it takes them, shows treecomp their types",
        ) from error
    if sample:  # first, as its records are the ones that a user knows
        rows = records.of_sample(sample) if sample.loose else sample.rows
        try:
            difference = next(pair.differences(rows), None)
        except (ValueError, TypeError, KeyError) as error:
            raise TreecompError(f"cannot check the model on data: {error}") from error
        if difference:
            record = {i: records.cells_of(sample, i)[difference[0]] for i in forest.used}
            raise _refusal(
                pair, records, record, f"row {difference[0] + 1:,} of data", difference[1]
            )

    flat = FlatForest.of(forest)
    width = max(len(inputs.columns), len(front.columns))
    limit = min(max(_WALKS // len(forest.trees), 1000), _MAX_RECORDS, max(_MAX_CELLS // width, 64))
    tried = trials(forest, flat, _accepted(pair, records, flat), limit)
    cells = {index: records.raw(index, tried.cells[:, k]) for k, index in enumerate(forest.used)}
    rows = records.table(cells, len(tried.cells))
    is_open = np.zeros(len(tried.cells), np.bool_)
    if front.either_width:  # the source itself has two answers for a few numbers
        narrow = _Records(forest, front.in_32_bits(front.either_width).inputs)
        is_open = (pair.theirs(narrow.table(cells, len(is_open)))[1] != pair.theirs(rows)[1]).any(1)
    for row, how in pair.differences(rows):
        if not is_open[row]:
            record = {index: each[row] for index, each in cells.items()}
            raise _refusal(pair, records, record, "a record made from its splits", how)

    some = "" if tried.n_splits_tried == tried.n_splits else f"{tried.n_splits_tried:,} of "
    of_data = f", and on the {counted(sample.shape[0], 'row')} of data" if sample else ""
    return (
        f"Checked against the source on {np.count_nonzero(~is_open):,} records made from {some}its "
        f"{counted(tried.n_splits, 'split')}{of_data}: no answer differs."
    )


@dataclass(frozen=True, eq=False)
class _Records:
    """Turns the model's numbers and codes into rows that both it and the source take."""

    forest: Forest
    inputs: Inputs

    def raw(self, index: int, cells: Floats) -> NDArray[Any]:
        feature, column = self.forest.features[index], self.inputs.columns[index]
        if feature.is_categorical:
            values = objects([*feature.categories, column.blank, unseen_value(feature)])
            return values[cells.astype(np.intp)]
        return cells

    def cells_of(self, sample: Sample, index: int) -> NDArray[Any]:
        return sample.column(index, self.inputs.columns[index].words)

    def of_sample(self, sample: Sample) -> Any:
        return self.table({i: self.cells_of(sample, i) for i in self.forest.used}, sample.shape[0])

    def table(self, cells: Cells, n_rows: int) -> Any:
        cells, columns = dict(cells), list(self.inputs.columns)
        for index in self.forest.used:
            if (feature := self.forest.features[index]).dates:  # our own estimators read those
                columns[index] = replace(columns[index], dtype=OBJECT, usual=None)
                given = cells.get(index, np.zeros(0)).tolist()
                cells[index] = objects(feature.written(e) if type(e) is float else e for e in given)
        return replace(self.inputs, columns=columns).table(cells, n_rows)


def _accepted(pair: _Pair, records: _Records, flat: FlatForest) -> list[Floats]:
    """By used column, the telling values that the source raises no error for.

    It is asked about missing, unseen and outermost values, all together and then by halves.
    """
    forest, inputs = pair.forest, records.inputs
    is_whole = [each.dtype.kind in "iub" for each in inputs.columns]
    sure, blanks, others = [], [], []
    for column, values in enumerate(telling_values(forest, flat)):
        index = forest.used[column]
        feature = forest.features[index]
        if feature.is_categorical:
            sure.append(values[:-2].tolist())
            if inputs.columns[index].category_type is None:  # or pandas would make it missing
                others.append((column, float(feature.unseen_code)))
        else:
            is_outer = np.isin(values, feature.missing_range or ())
            is_outer[:3] = is_outer[-3:] = True
            sure.append(values[~is_outer].tolist())
            others += [(column, value) for value in values[is_outer].tolist()]
        if not (is_whole[index] if inputs.is_frame else any(is_whole)):
            blanks.append((column, feature.missing_code if feature.is_categorical else math.nan))

    pending = [others, blanks]
    for _ in range(_MAX_QUESTIONS):
        if not (pending := [each for each in pending if each]):
            break
        asked, by_column = pending.pop(0), {}  # type: ignore[var-annotated]
        for column, value in asked:
            by_column.setdefault(column, []).append(value)
        used = forest.used
        cells = {used[c]: records.raw(used[c], np.array(each)) for c, each in by_column.items()}
        try:
            pair.theirs(records.table(cells, max(map(len, cells.values()))))
        except Exception:  # each library has its own
            middle = len(asked) // 2
            pending += [asked[:middle], asked[middle:]] if middle else []
        else:
            for column, values in by_column.items():
                sure[column] += values
    usual = (inputs.columns[index] for index in forest.used)
    return [
        np.array(each or [raw.usual if raw.categories is None else 0], np.float64)
        for each, raw in zip(sure, usual, strict=True)
    ]


def _spread(combine: Combine, scores: list[float], errors: Sequence[float]) -> float:
    """The most that any answer moves, in all, as each score moves by its error."""
    answer, total = np.array(combine.linked(scores)), 0.0
    for place, error in enumerate(errors):
        moved = (
            [*scores[:place], scores[place] + e, *scores[place + 1 :]] for e in (error, -error)
        )
        total += max(np.abs(combine.linked(each) - answer).max() for each in moved)
    return total


def _refusal(
    pair: _Pair, records: _Records, record: dict[int, Any], where: str, how: str
) -> TreecompError:
    features = pair.forest.features
    blamed, cause = _blame(pair, records, record)
    shown = sorted(record, key=lambda index: index != blamed)[:_SHOWN_COLUMNS]
    cells = ", ".join(f"{features[i].name!r}: {_python(record[i])!r}" for i in shown)
    return TreecompError(
        f"cannot convert this {pair.forest.origin} model: our reading of it differs on {where}.\n"
        f"  Record: {{{cells}{', …' * (len(record) > len(shown))}}}\n"
        f"  Answers: {how}\n"
        f"  Likely cause: {cause}"
    )


def _blame(pair: _Pair, records: _Records, record: dict[int, Any]) -> tuple[int | None, str]:
    """Looks for a cell without which the two agree. Row 0 is the record, and row 1 a plain one."""
    features, raws = pair.forest.features, records.inputs.columns
    tried = list(record)[:200]
    cells = {
        index: objects([value, raws[index].usual, *(
            raws[index].usual if index == each else value for each in tried
        )])
        for index, value in record.items()
    }  # fmt: skip
    try:
        differing = {row for row, _ in pair.differences(records.table(cells, len(tried) + 2))}
    except (ValueError, TypeError):
        differing = set()
    # One cell may make the mistake while others only lead to it. An odd one is the likeliest.
    needed = [index for row, index in enumerate(tried, 2) if row not in differing]
    causes = {index: _cause(pair.forest, index, raws[index], record[index]) for index in tried}
    if 0 not in differing:
        needed = [index for index in tried if causes[index][0] == 0]
        if not needed:
            return None, "the source heeds the types of the columns in a way that we do not"
    if not needed:
        return None, "how it adds up its trees, or a setting that treecomp does not know"
    blamed = min(needed, key=lambda index: causes[index][0])
    return blamed, f'column "{features[blamed].name}": {causes[blamed][1]}'


def _cause(forest: Forest, index: int, raw: RawColumn, value: Any) -> tuple[int, str]:
    """How usual the cell is, and what may be wrong with it."""
    feature: Feature = forest.features[index]
    if (is_blank(value) or value == "") and str(value) != str(raw.blank):
        return 0, (
            f"the source tells {value!r} from {raw.blank!r}, which are both missing to treecomp; "
            "fit on just one of them"
        )
    if is_blank(value):
        return 2, "the source sends a missing value another way"
    if feature.is_categorical and value not in feature.codes:
        return 1, f"the source does not take {_python(value)!r} for an unseen category"
    if feature.is_categorical:
        return 3, f"the source gives the category {_python(value)!r} another code"
    number = feature.stated_number(value) or 0.0
    cuts = np.concatenate([tree.cut[tree.feature == index] for tree in forest.trees])
    return 3 if np.isclose(cuts, number, rtol=1e-6, atol=0).any() else 4, (
        "the source cuts it elsewhere, as when a step rounds in another width or is not monotone"
    )


def _python(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _figures(numbers: Floats) -> str:
    shown = ", ".join(f"{each:.10g}" for each in numbers[:8]) + ", …" * (len(numbers) > 8)
    return f"[{shown}]" if len(numbers) > 1 else shown
