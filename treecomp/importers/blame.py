"""Words the refusal of an import that differs from its source, with the likely cause."""

from typing import Any

import numpy as np

from treecomp.features import Feature
from treecomp.importers.contest import Contest, RowMaker
from treecomp.importers.raw_columns import RawColumn, is_blank, objects
from treecomp.support.errors import TreecompError
from treecomp.tree import Forest

_SHOWN_COLUMNS = 12
_OTHER_CUT = "the source cuts it elsewhere, as when a step rounds in another width than we took"


def refusal(
    contest: Contest, maker: RowMaker, record: dict[int, Any], where: str, how: str
) -> TreecompError:
    features = contest.forest.features
    blamed, cause = _blame_a_cut(contest, maker, record) or _blame(contest, maker, record)
    shown = sorted(record, key=lambda index: index != blamed)[:_SHOWN_COLUMNS]
    cells = ", ".join(f"{features[i].name!r}: {_python(record[i])!r}" for i in shown)
    return TreecompError(
        f"cannot convert this {contest.forest.origin} model: the import differs on {where}.\n"
        f"  Record: {{{cells}{', …' * (len(record) > len(shown))}}}\n"
        f"  Answers: {how}\n"
        f"  Likely cause: {cause}"
    )


def _blame_a_cut(
    contest: Contest, maker: RowMaker, record: dict[int, Any]
) -> tuple[int, str] | None:
    """Looks for a number whose neighbour gets from us the answer that the source gives."""
    features, raws = contest.forest.features, maker.inputs.columns
    numeric = [i for i, value in record.items() if isinstance(value, float) and value == value]
    tried = [i for i in numeric if raws[i].categories is None and raws[i].dtype.kind == "f"][:100]
    cells = {index: objects([value] * (2 * len(tried) + 1)) for index, value in record.items()}
    for row, index in enumerate(tried):
        number = raws[index].dtype.type(record[index])
        cells[index][2 * row : 2 * row + 2] = [np.nextafter(number, e) for e in (-np.inf, np.inf)]
    try:
        rows = maker.table(cells, 2 * len(tried) + 1)
        theirs = contest.theirs(maker.table({i: each[-1:] for i, each in cells.items()}, 1))[1]
        gaps = np.abs(contest.ours(rows)[1] - theirs).max(axis=1)
    except (ValueError, TypeError):
        return None
    if not gaps.min() < gaps[-1] / 100:
        return None
    blamed = tried[int(gaps.argmin()) // 2]
    return blamed, f'column "{features[blamed].name}": {_OTHER_CUT}'


def _blame(contest: Contest, maker: RowMaker, record: dict[int, Any]) -> tuple[int | None, str]:
    """Looks for a cell without which the two agree. Row 0 is the record, and row 1 a plain one."""
    features, raws = contest.forest.features, maker.inputs.columns
    tried = list(record)[:200]
    cells = {
        index: objects([value, raws[index].usual, *(
            raws[index].usual if index == each else value for each in tried
        )])
        for index, value in record.items()
    }  # fmt: skip
    try:
        differing = {row for row, _ in contest.differences(maker.table(cells, len(tried) + 2))}
    except (ValueError, TypeError):
        differing = set()
    # One cell may make the mistake while others only lead to it. An odd one is the likeliest.
    needed = [index for row, index in enumerate(tried, 2) if row not in differing]
    causes = {index: _cause(contest.forest, index, raws[index], record[index]) for index in tried}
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
