"""Runs the source beside the imported model, and refuses the import if they differ."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from treecomp.core.flat_forest import FlatForest
from treecomp.features import Feature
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
_SHOWN_COLUMNS = 12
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
    blamed, cause = _blame_a_cut(both, maker, record) or _blame(both, maker, record)
    shown = sorted(record, key=lambda index: index != blamed)[:_SHOWN_COLUMNS]
    cells = ", ".join(f"{features[i].name!r}: {_python(record[i])!r}" for i in shown)
    return TreecompError(
        f"cannot convert this {both.forest.origin} model: the import differs on {where}.\n"
        f"  Record: {{{cells}{', …' * (len(record) > len(shown))}}}\n"
        f"  Answers: {how}\n"
        f"  Likely cause: {cause}"
    )


def _blame_a_cut(
    both: Comparison, maker: RowMaker, record: dict[int, Any]
) -> tuple[int, str] | None:
    """Looks for a number whose neighbour gets from us the answer that the source gives."""
    features, raws = both.forest.features, maker.inputs.columns
    numeric = [i for i, value in record.items() if isinstance(value, float) and value == value]
    tried = [i for i in numeric if raws[i].categories is None and raws[i].dtype.kind == "f"][:100]
    cells = {index: objects([value] * (2 * len(tried) + 1)) for index, value in record.items()}
    for row, index in enumerate(tried):
        number = raws[index].dtype.type(record[index])
        cells[index][2 * row : 2 * row + 2] = [np.nextafter(number, e) for e in (-np.inf, np.inf)]
    try:
        rows = maker.table(cells, 2 * len(tried) + 1)
        theirs = both.theirs(maker.table({i: each[-1:] for i, each in cells.items()}, 1))[1]
        gaps = np.abs(both.ours(rows)[1] - theirs).max(axis=1)
    except (ValueError, TypeError):
        return None
    if not gaps.min() < gaps[-1] / 100:
        return None
    blamed = tried[int(gaps.argmin()) // 2]
    return blamed, f'column "{features[blamed].name}": {_OTHER_CUT}'


def _blame(both: Comparison, maker: RowMaker, record: dict[int, Any]) -> tuple[int | None, str]:
    """Looks for a cell without which the two agree. Row 0 is the record, and row 1 a plain one."""
    features, raws = both.forest.features, maker.inputs.columns
    tried = list(record)[:200]
    cells = {
        index: objects([value, raws[index].usual, *(
            raws[index].usual if index == each else value for each in tried
        )])
        for index, value in record.items()
    }  # fmt: skip
    try:
        differing = {row for row, _ in both.differences(maker.table(cells, len(tried) + 2))}
    except (ValueError, TypeError):
        differing = set()
    # One cell may make the mistake while others only lead to it. An odd one is the likeliest.
    needed = [index for row, index in enumerate(tried, 2) if row not in differing]
    causes = {index: _cause(both.forest, index, raws[index], record[index]) for index in tried}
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
    return 4, _OTHER_CUT


def _python(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value
