"""Every language reads raw cells as the reference walk does, or refuses what that refuses."""

from calendar import month_abbr, month_name
from functools import cache

import numpy as np
import pytest

import treecomp
from tests.backends import BACK_ENDS, DIALECTS, THOROUGH, engines, raw_answers, write
from treecomp.core.build import Node, build
from treecomp.core.validate import check_forest
from treecomp.features import Feature
from treecomp.model import Model
from treecomp.support.dates import DateForm
from treecomp.support.notation import Notation
from treecomp.tree import Combine, Forest
from treecomp.verification.compare import check
from treecomp.verification.job import BrokenFileError
from treecomp.verification.raw_records import RecordColumn

BLANKS = [None, "", " ", "?", " NA", "n/a", "NULL", "nan", "#N/A", "<NA>"]
WORDS = [*BLANKS, "rent", "RENT", " Rent\t", "rent\xa0", "new\xa0york", "NEW YORK",
    "k", "K", " k", "ca", "CA", "na", "NA", "café", "cafe\u0301", "CAFÉ", "Straße",
    "\u212aey", "key", "(unseen)", "mPa", "MPa", "mpa", "1", "1.0", "true", "None",
    "w17", " W17", "W18 ", "é19", "É19", "2x"]  # fmt: skip
NUMERALS = [*BLANKS, "1", " 1.5 ", "+1.5", "-1.5", "01", "1.", ".5", "1e3", "1E-3",
    "TRUE", "false", "inf", "-Infinity", "1,5", "1,500", "1.500", "1,500.25",
    "1.500,25", "12,34,567", "1 500,25", "1\xa0500", "1'500", "$1,500.25", "-$3",
    "$-3", "$ 3", "($3)", "−3", "51.9%", "3,5 €", "3€", "0.1",
    "0.10000000000000002", str(2**53), str(2**53 + 1), "2.5", "2,5", "10", "1e1"]  # fmt: skip
DATES = [*BLANKS, "2024-03-01", "2024-3-2", " 2024-02-29 ", "1969-12-31 23:59:59.9",
    "01/03/2024", "2/3/2024", "03/01/24", "3/2/69", "1-12-2024", "1 Mar 2024",
    "2024-03-01T23:59:59", "2024年3月1日", "2024-03-01 9:05",
    "2024-03-01T23:30:00-01:00", "2024-03-02 00:30 +0100", "2024-03-02T00:00Z",
    "2024-03-02 01:00:00.25+02", "03/01/24 12:00 AM", "03/01/24 12:00:01 pm",
    "3/1/24 1:30PM", "0001-01-01", "9999-12-31", "9:05", "09:05:01", "12:30 AM",
    "11:59:59 PM", "23:59:59.5"]  # fmt: skip
MANY = (*(f"W{n}" for n in range(70)), *(f"é{n}" for n in range(70)))
MONTHS = tuple(
    (name, str(n)) for names in (month_name, month_abbr) for n, name in enumerate(names) if n
)
DOLLARS = Notation(group=",", prefix="$", swaps=(("(", "-"), (")", ""), ("−", "-")))


def worded(name, *categories, **more):
    return Feature(name, "categorical", categories, **more), WORDS


def numbered(name, *categories, **more):
    return Feature(name, "categorical", categories, **more), NUMERALS


COLUMNS = [
    worded("words", "CA", "K", "Key", "RENT", "Straße", "café", "k", "new york", "(unseen)"),
    worded("twins", "MPa", "mPa", "None", "1", spellings=(("2x", 0), ("ca", 4))),
    worded("exact", " k", "NA", "nan", "rent", exact=True),
    worded("region", "EU", "NA", missing_as=1),
    worded("many", *MANY),
    numbered("sizes", 0, 1, 10, 1500),
    numbered("halves", 1.5, 2.5, 1500.0, notation=Notation(",", ".", suffix="€")),
    numbered("codes", 0, 1, 2, truncates=True),
    numbered("ids", -3, 2**53, 2**53 + 1),
    (Feature("plain"), NUMERALS),
    (Feature("filled", missing_range=(1.0, 1.0), fill=2.5), NUMERALS),
    (Feature("dollars", notation=DOLLARS), NUMERALS),
    (Feature("share", notation=Notation(suffix="%")), NUMERALS),
    (Feature("comma", notation=Notation(",")), NUMERALS),
    (Feature("euros", notation=Notation(",", " ", suffix="€", swaps=(("\xa0", " "),))), NUMERALS),
    (Feature("francs", notation=Notation(group="'")), NUMERALS),
    (Feature("date", dates=DateForm()), DATES),
    (Feature("europe", dates=DateForm("days", "dmy", "/")), DATES),
    (Feature("dashes", dates=DateForm("days", "dmy", "-")), DATES),
    (Feature("months", dates=DateForm("days", "dmy", " ", swaps=MONTHS)), DATES),
    (Feature("china", dates=DateForm(swaps=(("年", "-"), ("月", "-"), ("日", "")))), DATES),
    (Feature("america", dates=DateForm("seconds", "mdy", "/", True, True)), DATES),
    (Feature("clock", dates=DateForm("clock", twelve_hour=True)), DATES),
]
FEATURES = {feature.name: feature for feature, _ in COLUMNS}
NO_NUMBERS = {
    "plain": ["tall", "1,5", "5d", "1 2"],
    "dollars": ["1,5", "$", "1234,567", "0,500", "1.5,000"],
    "comma": ["2.500"],
    "europe": ["31/02/2024", "1/13/2024", "1/3/24", "2024/03/01", "20240301", "1/3/2024 25:00"],
    "date": ["01/03/2024", "2024-03-01 1:00 PM", "2024-03-01 noon"],
    "clock": ["9", "9:05Z"],
}


def taken(feature, cells):
    return [c for c in cells if feature.is_categorical or feature.stated_number(c) is not None]


def telling_tree(index, feature, cells):
    """A leaf of its own for each code, or for each number that is among the cells."""
    if feature.is_categorical:
        n = feature.unseen_code
        nodes = [Node(index, otherwise=n, children=list(range(1, n + 2)))]
        nodes += [Node(members=[code] * (code < n)) for code in range(n + 1)]
    else:
        numbers = {feature.number(cell) for cell in taken(feature, cells)}
        step = (lambda n: n - 1) if feature.dates else (lambda n: np.nextafter(n, -np.inf))
        cuts = sorted({cut for n in numbers if n == n for cut in (n, float(step(n)))})
        nodes = []
        for cut in (*cuts, np.inf):
            nodes += [Node(index, cut, 1, [len(nodes) + 1, len(nodes) + 2]), Node()]
        nodes.append(Node())
    for number, node in enumerate(nodes):
        node.values = {} if node.children else {index: float(number)}
    return build(nodes)[0]


@cache
def telling_model(*names):
    """Each column has a score to itself."""
    columns = [each for each in COLUMNS if each[0].name in names]
    trees = tuple(telling_tree(index, *each) for index, each in enumerate(columns))
    classes = tuple(range(len(trees))) if trees[1:] else None
    features = tuple(feature for feature, _ in columns)
    forest = Forest(features, "y", classes, trees, Combine((0.0,) * len(trees)))
    check_forest(forest)
    return Model(forest)


@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize("unknown", ["fallback", "error"])
def test_spellings_notations_and_dates(back_end, unknown, tmp_path):
    # With an error for an unseen category, one column's stranger would hide the other columns.
    names = FEATURES if unknown == "fallback" else ("twins",)
    if back_end == "spark" and not THOROUGH:  # it takes a minute to plan them all
        names = {"twins", "codes", "dollars", "america"}.intersection(names)
    model = telling_model(*names)
    rows = np.arange(max(len(cells) for _, cells in COLUMNS))
    given = [
        (feature, taken(feature, cells)) for feature, cells in COLUMNS if feature.name in names
    ]
    table = [RecordColumn.of(feature, cells, rows % len(cells)) for feature, cells in given]
    path = write(model, back_end, tmp_path, unknown=unknown)
    result = check(model.forest, path, table, sample=None if THOROUGH else 500, engines=engines())
    assert result.ok, str(result)


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_text_that_is_no_number_or_date_is_refused(back_end, tmp_path):
    bad = [(name, cell) for name, cells in NO_NUMBERS.items() for cell in cells]
    assert all(FEATURES[name].stated_number(cell) is None for name, cell in bad)
    if back_end not in DIALECTS:
        columns = {name: [cell if at == name else "" for at, cell in bad] for name in NO_NUMBERS}
        columns = {name: [*cells, ""] for name, cells in columns.items()}
        found = raw_answers(telling_model(*NO_NUMBERS), back_end, tmp_path, columns)
        assert [answer is None for answer in found] == [True] * len(bad) + [False]
        return
    for name, cell in bad if THOROUGH or back_end != "spark" else bad[2::7]:
        with pytest.raises(BrokenFileError, match=r"(?i)holds|convert|invalid|range"):
            raw_answers(telling_model(name), back_end, tmp_path, {name: [cell]})


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_a_zone_may_move_a_date_past_the_first_or_last_year(back_end, tmp_path):
    days = {"day": ["2020-01-01", "2020-06-01", "2024-01-01", "2024-06-01"], "y": list("aabb")}
    model = treecomp.train(days, numeric="day", algorithm="id3")
    cells = {"day": ["0001-01-01T00:00:00+01:00", "9999-12-31T23:59:59-05:00"]}
    assert raw_answers(model, back_end, tmp_path, cells) == ["a", "b"]
    days["day"][2:] = None, None  # the cut then only asks whether there is a date
    model = treecomp.train(days, numeric="day", algorithm="id3")
    assert raw_answers(model, back_end, tmp_path, cells) == ["a", "a"]
