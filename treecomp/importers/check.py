"""Runs the source beside the imported model, and refuses the import if they differ."""

import math
from collections import defaultdict
from contextlib import suppress
from typing import Any

import numpy as np

from treecomp.core.flat_forest import FlatForest
from treecomp.features import Feature, is_missing
from treecomp.importers.check_answers import Comparison
from treecomp.importers.check_records import RowMaker, telling_values, trials
from treecomp.importers.front import Front
from treecomp.importers.raw_columns import RawColumn, is_blank, objects
from treecomp.importers.source import unsupported
from treecomp.importers.user_rows import UserRows
from treecomp.support.errors import TreecompError
from treecomp.support.text import counted
from treecomp.tree import Floats, Forest

_WALKS = 6_000_000  # records times trees, which is about a second of the source's time
_MAX_RECORDS, _MAX_CELLS = 50_000, 1 << 24
_QUESTIONS = 10_000  # times the columns: about the values that the source accepts
_SHOWN_COLUMNS, _BLAMED_COLUMNS = 12, 200
_OTHER_CUT = "the source cuts it elsewhere, as when a step rounds in another width than we took"


def check(model: Any, forest: Forest, front: Front) -> str:
    """Says what was checked."""
    run, sample = front.source.run, front.sample
    assert run
    both = Comparison(forest, lambda rows: run(model, rows), front.source.precision)
    maker, where = RowMaker(forest, front.inputs), "data"
    try:
        if sample:  # first, as its records are the ones that a user knows
            _check_rows(both, maker, sample)
        where = "records like its own, whose types data= would show"
        made = _check_splits(both, maker, front)
    except TreecompError:
        raise
    except Exception as error:  # each library has its own
        raise unsupported(f"a model that fails on {where}", str(error)) from error
    given = f", and on the {counted(sample.shape[0], 'row')} of data" if sample else ""
    return f"Checked against the source on {made}{given}: no answer differs."


def _check_rows(both: Comparison, maker: RowMaker, sample: UserRows) -> None:
    for row, how in both.differences(maker.of_sample(sample) if sample.loose else sample.rows):
        record = {index: maker.cells_of(sample, index)[row] for index in both.forest.used}
        raise _refusal(both, maker, record, f"row {row + 1:,} of data", how)


def _check_splits(both: Comparison, maker: RowMaker, front: Front) -> str:
    forest, flat = both.forest, FlatForest.of(both.forest)
    width = max(len(front.raws), len(front.columns))
    limit = min(max(_WALKS // len(forest.trees), 1000), _MAX_RECORDS, max(_MAX_CELLS // width, 64))
    tried = trials(forest, flat, _accepted(both, maker, flat), limit)
    cells = {index: maker.raw(index, tried.cells[:, k]) for k, index in enumerate(forest.used)}
    rows, is_settled = maker.table(cells, len(tried.cells)), np.ones(len(tried.cells), np.bool_)
    if narrow := front.narrowed():  # the source itself has two answers for a few numbers
        others = both.theirs(RowMaker(forest, narrow.inputs).table(cells, len(tried.cells)))[1]
        is_settled = (others == both.theirs(rows)[1]).all(axis=1)
    for row, how in both.differences(rows):
        if is_settled[row]:
            record = {index: each[row] for index, each in cells.items()}
            raise _refusal(both, maker, record, "a record made from its splits", how)
    some = "" if tried.n_splits_tried == tried.n_splits else f"{tried.n_splits_tried:,} of "
    return f"{is_settled.sum():,} records made from {some}its {counted(tried.n_splits, 'split')}"


def _accepted(both: Comparison, maker: RowMaker, flat: FlatForest) -> list[Floats]:
    """By used column, the telling values that the source raises no error for.

    It is asked about missing, unseen and outermost values, all together and then by halves.
    """
    forest, inputs = both.forest, maker.inputs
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

    pending, used = [others, blanks], forest.used
    for _ in range(min(max(_QUESTIONS // len(inputs.columns), 8), 200)):
        if not (pending := [each for each in pending if each]):
            break
        asked, by_column = pending.pop(0), defaultdict(list)
        for column, value in asked:
            by_column[column].append(value)
        cells = {used[c]: maker.raw(used[c], np.array(each)) for c, each in by_column.items()}
        try:
            both.theirs(maker.table(cells, max(map(len, cells.values()))))
        except Exception:  # each library has its own
            middle = len(asked) // 2
            pending += [asked[:middle], asked[middle:]] if middle else []
        else:
            for column, value in asked:
                sure[column].append(value)
    usual = (inputs.columns[index] for index in forest.used)
    return [
        np.array(each or [raw.usual if raw.categories is None else 0], np.float64)
        for each, raw in zip(sure, usual, strict=True)
    ]


def _refusal(
    both: Comparison, maker: RowMaker, record: dict[int, Any], where: str, how: str
) -> TreecompError:
    features = both.forest.features
    record = {i: e.item() if isinstance(e, np.generic) else e for i, e in record.items()}
    blamed, cause = None, "the source heeds the types of the columns in a way that we do not"
    with suppress(ValueError, TypeError):  # the source may refuse a changed record
        blamed, cause = _blame(both, maker, record) or (blamed, cause)
    shown = sorted(record, key=lambda index: index != blamed)[:_SHOWN_COLUMNS]
    cells = ", ".join(f"{features[index].name!r}: {record[index]!r}" for index in shown)
    column = "" if blamed is None else f'column "{features[blamed].name}": '
    return TreecompError(
        f"cannot convert this {both.forest.origin} model: the import differs on {where}.\n"
        f"  Record: {{{cells}{', …' * (len(record) > len(shown))}}}\n"
        f"  Answers: {how}\n"
        f"  Likely cause: {column}{cause}"
    )


def _blame(
    both: Comparison, maker: RowMaker, record: dict[int, Any]
) -> tuple[int | None, str] | None:
    """Changes one cell at a time, to find the column that is at fault, and why."""
    raws, tried = maker.inputs.columns, list(record)[:_BLAMED_COLUMNS]

    def changed(changes: list[tuple[int, Any]]) -> Any:
        """A row for each change, and then the record itself."""
        cells = {index: objects([value] * (len(changes) + 1)) for index, value in record.items()}
        for row, (index, value) in enumerate(changes):
            cells[index][row] = value
        return maker.table(cells, len(changes) + 1)

    # A cut is off if the next float gets from us the answer that the source gives.
    numeric = [i for i in tried if raws[i].categories is None and raws[i].dtype.kind == "f"]
    nudges = [
        (index, np.nextafter(raws[index].dtype.type(record[index]), towards))
        for index in numeric
        for towards in (-np.inf, np.inf)
    ]
    gaps = np.abs(both.ours(changed(nudges))[1] - both.theirs(changed([]))[1]).max(axis=1)
    if gaps.min() < gaps[-1] / 100:
        return nudges[gaps.argmin()][0], _OTHER_CUT
    # One cell may make the mistake while others only lead to it. An odd one is the likeliest.
    differing = dict(both.differences(changed([(index, raws[index].usual) for index in tried])))
    causes = [(*_cause(both.forest.features[i], raws[i], record[i]), i) for i in tried]
    needed = [each for row, each in enumerate(causes) if row not in differing]
    if len(tried) not in differing and min(needed, default=(1,))[0]:  # only as the user had it
        return None
    if not needed:
        return None, "how it adds up its trees, or a setting that treecomp does not know"
    _, cause, blamed = min(needed)
    return blamed, cause


def _cause(feature: Feature, raw: RawColumn, value: Any) -> tuple[int, str]:
    """How usual the cell is, and what may be wrong with it."""
    if is_missing(value) and str(value) != str(raw.blank):
        return 0, (
            f"the source tells {value!r} from {raw.blank!r}, which are both missing to treecomp; "
            "fit on just one of them"
        )
    if is_blank(value):
        return 2, "the source sends a missing value another way"
    if feature.is_categorical and value not in feature.codes:
        return 1, f"the source does not take {value!r} for an unseen category"
    if feature.is_categorical:
        return 3, f"the source gives the category {value!r} another code"
    return 4, _OTHER_CUT
