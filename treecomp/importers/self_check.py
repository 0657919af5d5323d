"""Runs the source beside the imported model, and refuses the import if they differ."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from treecomp.core.flat_forest import FlatForest
from treecomp.importers.asking import Front
from treecomp.importers.assembly import Assembly
from treecomp.importers.blame import refusal
from treecomp.importers.contest import Contest, RowMaker
from treecomp.importers.raw_columns import FLOAT32
from treecomp.importers.sample import DataSample
from treecomp.importers.source import Source, unsupported
from treecomp.importers.trial_records import telling_values, trials
from treecomp.support.errors import TreecompError
from treecomp.support.text import counted
from treecomp.tree import Floats

_WALKS = 6_000_000  # records times trees, which is about a second of the source's time
_MAX_RECORDS, _MAX_CELLS = 50_000, 1 << 24
_QUESTIONS = 10_000  # times the columns: about the values that the source accepts


def check(model: Any, source: Source, assembly: Assembly) -> str:
    """Says what was checked."""
    run = source.run
    assert run
    forest, sample = assembly.forest, assembly.sample
    contest = Contest(forest, lambda rows: run(model, rows), source.precision)
    maker, where = RowMaker(forest, assembly.front.inputs), "data"
    try:
        if sample:  # first, as its records are the ones that a user knows
            _check_rows(contest, maker, sample)
        where = "records like its own, whose types data= would show"
        made = _check_splits(contest, maker, assembly.front)
    except TreecompError:
        raise
    except Exception as error:  # each library has its own
        raise unsupported(f"a model that fails on {where}", str(error)) from error
    given = f", and on the {counted(sample.shape[0], 'row')} of data" if sample else ""
    return f"Checked against the source on {made}{given}: no answer differs."


def _check_rows(contest: Contest, maker: RowMaker, sample: DataSample) -> None:
    for row, how in contest.differences(maker.of_sample(sample) if sample.loose else sample.rows):
        record = {index: maker.cells_of(sample, index)[row] for index in contest.forest.used}
        raise refusal(contest, maker, record, f"row {row + 1:,} of data", how)


def _check_splits(contest: Contest, maker: RowMaker, front: Front) -> str:
    forest, flat = contest.forest, FlatForest.of(contest.forest)
    width = max(len(front.inputs.columns), len(front.columns))
    limit = min(max(_WALKS // len(forest.trees), 1000), _MAX_RECORDS, max(_MAX_CELLS // width, 64))
    tried = trials(forest, flat, _accepted(contest, maker, flat), limit)
    cells = {index: maker.raw(index, tried.cells[:, k]) for k, index in enumerate(forest.used)}
    rows, is_settled = maker.table(cells, len(tried.cells)), np.ones(len(tried.cells), np.bool_)
    if front.either_width:  # the source itself has two answers for a few numbers
        narrow = RowMaker(forest, front.in_width(front.either_width, FLOAT32).inputs)
        others = contest.theirs(narrow.table(cells, len(tried.cells)))[1]
        is_settled = (others == contest.theirs(rows)[1]).all(axis=1)
    for row, how in contest.differences(rows):
        if is_settled[row]:
            record = {index: each[row] for index, each in cells.items()}
            raise refusal(contest, maker, record, "a record made from its splits", how)
    some = "" if tried.n_splits_tried == tried.n_splits else f"{tried.n_splits_tried:,} of "
    return f"{is_settled.sum():,} records made from {some}its {counted(tried.n_splits, 'split')}"


def _accepted(contest: Contest, maker: RowMaker, flat: FlatForest) -> list[Floats]:
    """By used column, the telling values that the source raises no error for.

    It is asked about missing, unseen and outermost values, all together and then by halves.
    """
    forest, inputs = contest.forest, maker.inputs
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
            contest.theirs(maker.table(cells, max(map(len, cells.values()))))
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
