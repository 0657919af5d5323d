"""Folds the splits on columns of categories, by trying every value that each can have."""

import math
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecomp.features import EXACT_WHOLE, Feature, is_missing
from treecomp.importers.folding import Folded, Use, Uses
from treecomp.importers.front import Front
from treecomp.importers.raw_columns import OBJECT, RawColumn, objects
from treecomp.importers.source import Flags, unsupported

_CELLS_AT_ONCE = 1 << 22
_MAX_SET_BITS = 1 << 33  # splits on a column times its categories


def fold_categories(uses: Uses, front: Front, folded: Folded, exact: bool) -> None:
    if not uses:
        return
    raws = front.raws
    for raw, its_uses in uses.items():
        if exact and raws[raw].words:
            folded.features[raw] = replace(folded.features[raw], exact=True)
        _settle_blank(raw, its_uses, front, _met_cells(raw, folded.features[raw], front))
        feature = folded.features[raw] = _with_categories(folded.features[raw], raws[raw])
        if sum(len(use.nodes) for use in its_uses) * feature.unseen_code > _MAX_SET_BITS:
            many = f"{len(feature.categories):,} categories"
            raise unsupported(f'so many splits on the {many} of "{feature.name}"')
    # In the order of the codes. They are asked apart, since each may need another type of column.
    questions = (
        {raw: objects(folded.features[raw].categories) for raw in uses},
        {raw: objects([raws[raw].blank]) for raw in uses},
        {raw: objects([unseen_value(folded.features[raw])]) for raw in uses},
    )
    answers, accepted = [], defaultdict(list)
    for cells in questions:
        answers.append(front.ask(cells if any(map(len, cells.values())) else questions[1]))
        for raw, its_uses in uses.items():
            refusals = {gauge for use in its_uses for gauge in use.column.refusals}
            is_refused = np.zeros(len(cells[raw]), np.bool_)
            for gauge in refusals:
                is_refused |= gauge()[: len(is_refused)] != 0
            accepted[raw].append(~is_refused)

    for raw, its_uses in uses.items():
        folded.accepted[raw] = _as_bits(np.concatenate(accepted[raw])[None])[0]
        for use in its_uses:
            known, blank, unseen = (each(use.index) for each in answers)
            values = np.concatenate((known[: len(questions[0][raw])], blank, unseen))
            at_once = max(_CELLS_AT_ONCE // len(values), 1)
            for first in range(0, len(use.nodes), at_once):
                part = slice(first, first + at_once)
                folded.left_codes[use.nodes[part]] = _as_bits(use.go_left(values, part))


def _met_cells(index: int, feature: Feature, front: Front) -> list[Any] | None:
    """The column's distinct cells in the user's rows, if those know their blanks apart.

    Those that we would read otherwise than the source does become categories of their own.
    """
    raw, sample = front.raws[index], front.sample
    if not sample or raw.dtype != OBJECT:
        return None
    known = _with_categories(feature, raw)
    blank = None if any(each is None for each in raw.listed_blanks) else math.nan
    cells = list(dict.fromkeys(sample.column(index, raw.words, blank).tolist()))
    if known.is_numbered:  # a step may round long numbers, so that several are one category
        raw.know(each for each in cells if isinstance(each, int) and abs(each) > EXACT_WHOLE)
    elif not feature.categories:  # we would respell these, where the source has not seen them
        texts = (each for each in cells if isinstance(each, str) and each)
        raw.know([text for text in texts if known.code(text) != known.unseen_code])
    return None if sample.is_text else cells


def _settle_blank(index: int, uses: list[Use], front: Front, cells: list[Any] | None) -> None:
    """Chooses how the source is told of a missing category. `cells` are the user's, if any.

    None, NaN and "" are all missing to us, so it must treat alike those that it was fitted on.
    """
    raw = front.raws[index]
    usual, listed = {_spelling(raw.blank): raw.blank}, {_spelling(e): e for e in raw.listed_blanks}
    # An imputer or a category type leaves no trace of a NaN, and a fill may hide a "".
    possible = usual | listed if raw.fills or raw.category_type is not None else listed
    met = usual if any(each in (raw.categories or ()) for each in raw.constants) else {}
    met = met | {name: each for name, each in listed.items() if each not in raw.constants}
    in_rows = set(map(_spelling, filter(is_missing, cells or ())))
    met |= {name: each for name, each in possible.items() if name in in_rows}
    blanks = met if cells is not None and met else possible | met
    raw.blank = next(iter(blanks.values()), raw.blank)
    if len(blanks) < 2:
        return
    answers = front.ask({index: objects(blanks.values())})
    by_use = (use.go_left(answers(use.index)) for use in uses)
    if any((sides != sides[:, :1]).any() for sides in by_use):
        advice = "they are all missing to treecomp, so fit on just one of them"
        if len(met) < 2:
            advice += "; if you did, give convert those rows as data="
        spellings = ", ".join(each for each in ("None", "NaN", '""') if each in blanks)
        raise unsupported(f'a model that tells {spellings} apart in column "{raw.name}"', advice)


def _spelling(blank: Any) -> str:
    return "None" if blank is None else f'"{blank}"' if isinstance(blank, str) else "NaN"


def _with_categories(feature: Feature, raw: RawColumn) -> Feature:
    known = {*(raw.categories or ()), *raw.markers}
    if not any(all(isinstance(each, kind) for each in known) for kind in (str, int | float)):
        raise unsupported(f'column "{raw.name}", whose categories are not all text or all numbers')
    if known == set(feature.categories):  # as one of our own estimators reads it
        return replace(feature, kind="categorical")
    return replace(feature, kind="categorical", categories=tuple(sorted(known)), spellings=())


def unseen_value(feature: Feature) -> Any:
    if feature.is_numbered:
        return int(max(each for each in (0, *feature.categories) if each < math.inf)) + 2  # type: ignore[operator]
    text = "never seen"
    while feature.code(text) != feature.unseen_code:
        text += "!"
    return text


def _as_bits(rows: Flags) -> NDArray[np.object_]:
    packed = np.ascontiguousarray(np.packbits(rows, axis=1, bitorder="little"))
    each_row = packed.view(f"V{packed.shape[1]}").ravel().tolist()
    return objects(int.from_bytes(row, "little") for row in each_row)
