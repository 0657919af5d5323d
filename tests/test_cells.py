"""The one reading of a cell: what training records, and what scoring makes of raw cells."""

import datetime as dt
import io
import json
import math
import pickle
import random
import warnings
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import treecomp
from tests.backends import THOROUGH
from tests.support import need_module, reference
from treecomp import TreecompError
from treecomp.core.decimal_mark import with_decimal
from treecomp.core.fingerprint import fingerprint
from treecomp.features import Feature
from treecomp.support.dates import DAY, DateForm
from treecomp.support.notation import PANDAS_MISSING, Notation
from treecomp.tables.binding import read_columns, read_labelled
from treecomp.tables.cells import measures
from treecomp.tables.cells.distinct import KernelLoad
from treecomp.tables.infer.examples import read_dataset

NAN = math.nan


@pytest.fixture(params=[(-1, 1), (10**12, 10**12)], ids=["kernels", "python"])
def either_path(request, monkeypatch):
    monkeypatch.setattr(KernelLoad, "cells_to_spare", request.param[0])
    monkeypatch.setattr(measures, "_MANY_CELLS", request.param[1])


def saved(separator="\t", **columns):
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    return io.StringIO("".join(separator.join(map(str, row)) + "\n" for row in rows))


def id3(data, *target, **options):
    return treecomp.train(data, *target, algorithm="id3", **options)


def column(cells, **options):
    """The feature, the values and the notes that training makes of some cells, 40 times over."""
    dataset = read_dataset(saved(v=cells * 40, y=["a"] * len(cells) * 40), **options)
    return dataset.features[0], dataset.columns[0][: len(cells)].tolist(), " ".join(dataset.notes)


def everywhere(model, cells, name="v"):
    """The answers for raw cells, on which a file, a frame, dicts and single records agree."""
    records = [{name: cell} for cell in cells]
    answers = [reference(model, record)[0] for record in records]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", treecomp.UnseenWarning)
        assert list(map(model.predict_one, records)) == answers
        assert model.predict(records).tolist() == answers
        assert model.predict(records * 40).tolist() == answers * 40
        if all(isinstance(cell, str) for cell in cells):
            assert model.predict(pa.table({name: cells * 40})).tolist() == answers * 40
            assert model.predict(saved(**{name: cells, "z": "z" * len(cells)})).tolist() == answers
    return answers


@pytest.fixture(scope="module")
def n():
    """Over 2020, or missing, is "hi"."""
    return id3({"v": [2000, 2040, None]}, ["lo", "hi", "hi"])


def test_the_words_for_nothing_are_those_of_pandas():
    assert pd.read_csv(saved(v=PANDAS_MISSING))["v"].isna().all()


@pytest.mark.parametrize(
    ("cell", "meant"),
    [
        *[(cell, "Red") for cell in ("Red", " Red\t", "RED", "red\xa0", b"Red")],
        *[(cell, "New York") for cell in ("new york", "New\xa0York")],
        *[(cell, "Zürich") for cell in ("Zu\u0308rich", " ZÜRICH", "zürich")],
        *[("k", "k"), (" k ", "k"), ("K", "unseen"), ("NA", "NA"), (" NA", "NA")],
        *[("mPa ", "mPa"), ("MPa", "MPa"), ("mpa", "unseen"), ("New  York", "unseen")],
        *[(cell, "missing") for cell in ("", " ", "?", "null", "N/A", "na", None, NAN, pd.NA)],
    ],
)
def test_a_category_is_found_by_the_first_step_that_applies(cell, meant):
    categories = ("MPa", "NA", "New York", "Red", "Zürich", "k", "mPa")
    assert (*categories, "missing", "unseen")[
        Feature("", "categorical", categories).code(cell)
    ] == meant


@pytest.mark.parametrize("source", [saved, dict])
def test_spellings_are_merged_and_reported_unless_exact(source, either_path):
    cells = {"v": ["mPa", "mPa", "MPa", "mPa ", "Éa b", "éa\xa0B"], "y": list("aabacc")}
    model = id3(source(**cells))
    assert model.forest.features[0].categories == ("mPa", "Éa b")
    assert (
        '"MPa" as "mPa"' in model.summary and 'Trimmed spaces around cells of "v"' in model.summary
    )
    assert everywhere(model, cells["v"]) == list("aaaacc")
    exact = id3(source(**cells), exact=True)
    assert len(exact.forest.features[0].categories) == 5
    assert everywhere(exact, cells["v"]) == cells["y"]
    for cell in ("MPA", " MPa", "?", "NA"):
        with pytest.raises(TreecompError, match="unseen"):
            exact.predict(saved(v=[cell]), unknown="error")


def test_a_spelling_that_no_step_finds_is_listed():
    model = id3(
        saved(v=["Straße", "Straße", "STRASSE", "Ｒed", "Red", "Red", "\u3000?"], y="aaabbbc")
    )
    assert everywhere(model, ["STRASSE", "Ｒed", "\u3000?", " strasse"]) == list("abca")


def test_a_question_mark_is_a_category_if_a_frame_made_it_one():
    assert everywhere(id3({"v": ["?", "red", None]}, list("abc")), [" ?", ""]) == ["a", "c"]


def test_a_region_called_na_survives_pandas(either_path):
    def table():
        return saved(region=["NA", "EU", "EU", "AP"] * 20, y="abbc" * 20)

    for model in (id3(table()), id3(pd.read_csv(table(), sep="\t"))):
        for data in (table(), pd.read_csv(table(), sep="\t")):
            assert model.predict(data, unknown="error").tolist() == list("abbc" * 20)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["$3,818.89", "-$2.50", "$-7", "$ 4", "0", "NULL"], [3818.89, -2.5, -7, 4, 0, NAN]),
        (["$1,200", "$950", "($3,000)"], [1200, 950, -3000]),
        (["51.9%", "7 %", "0"], [51.9, 7, 0]),
        (["1.234,5 €", "7,25\xa0€", "12 €"], [1234.5, 7.25, 12]),
        (["1\u202f234,5", "−3,5"], [1234.5, -3.5]),
        (["1’234.5", "12"], [1234.5, 12]),
        (["12,34,567.5", "1,234"], [1234567.5, 1234]),
        (["10,5", "1.500", "2.500"], [10.5, 1500, 2500]),
        (["10,5", "1,500"], [10.5, 1.5]),
        (["1.234.567", "2.500"], [1234567, 2500]),
        (["3 kg", "5 kg", "7.5kg", "9 kg"], [3, 5, 7.5, 9]),
        (["USD 3", "USD 4.5"], [3, 4.5]),
        (["７.２５", "2e3", "-inf", "true", "None", "#N/A"], [7.25, 2000, -math.inf, 1, NAN, NAN]),
    ],
)
def test_numbers_are_read_in_the_notation_that_training_records(cells, numbers, either_path):
    feature, values, _ = column(cells)
    np.testing.assert_array_equal(values, numbers)
    np.testing.assert_array_equal(list(map(feature.number, cells)), numbers)
    labels = [str(number) for number in numbers]
    assert everywhere(id3({"v": cells}, labels), cells) == labels


@pytest.mark.parametrize(
    "cell", ["1,5", "12,34", "1_000", "0x10", "3$", "$$3", "-$-3", "5 mm", "$"]
)
def test_what_a_notation_does_not_cover_is_refused(cell):
    assert Notation(".", ",", "$", "m").read(cell) is None


@pytest.mark.parametrize(
    ("cells", "note"),
    [
        (["0", "1", "2"] * 4 + ["3+"], 'words such as "3+"'),
        (
            ["00202", "01500", "12000"],
            'leading zeros, as in "00202", so it is categorical; --numeric',
        ),
        ([str(10**17 + last) for last in range(4)], "too long for a float"),
        ([f"{n} {unit}" for n in range(1, 20) for unit in ("g", "kg")], 'both "g" and "kg"'),
        (["4G", "5G", "3G"], ""),
        (["A1", "A2", "A3", "A4", "A5"], ""),
        (["1st", "2nd", "3rd", "4th", "5th", "6th", "7th", "8th"], ""),
        (["true", "false"], ""),
    ],
)
def test_some_cells_with_digits_are_categories(cells, note, either_path):
    feature, codes, notes = column(cells)
    assert [str(feature.categories[code]) for code in codes] == cells
    assert list(map(feature.code, cells)) == codes
    assert note in notes


def test_numbers_that_are_on_two_scales_are_not_read_as_one():
    with pytest.raises(TreecompError, match=r'"1\.5k"'):
        column([*map(str, range(900, 950)), "1.5k", "2.5k", "3k", "4k"])


def test_a_few_padded_numbers_are_still_numbers(either_path):
    cells = [*map(str, range(10, 100)), "07"]
    assert column(cells)[1] == list(map(float, cells))
    assert column(["00202", "01500"], numeric="v")[1] == [202, 1500]


@pytest.mark.parametrize(
    "make",
    [
        np.array,
        lambda codes: pa.array(map(Decimal, codes), pa.decimal128(38, 0)),
        lambda codes: pa.array([Decimal(code * 10**9) for code in codes], pa.decimal128(38, 0)),
        lambda codes: pd.array(codes, "Int64"),
    ],
)
def test_long_codes_stay_distinct(make):
    gappy = {"v": [10**17 + 1, 10**17 + 2, NAN]}
    assert id3(gappy, list("abc")).predict(gappy).tolist() == list("abc")
    data = {"v": make([10**17 + last for last in (1, 2, 3, 1, 2, 3, 1, 2, 3)])}
    assert id3(data, list("abc" * 3)).predict(data).tolist() == list("abc" * 3)


@pytest.mark.parametrize("n_rows", [4, 200, 30_000])
def test_a_column_that_says_nothing_has_one_kind_at_any_size(n_rows, either_path):
    data = saved(v=["NA", ""] * (n_rows // 2), y="ab" * (n_rows // 2), x=[2, 3] * (n_rows // 2))
    assert 'Left out "v": it is empty.' in read_dataset(data, "y").notes


def test_a_kind_and_notation_do_not_depend_on_the_order_of_rows(either_path):
    cells = ["1.500"] * 300 + ["2,5", "NULL", "1.234.567"]
    features = set()
    for shift in (0, 1, 2, 3, 150):
        rolled = cells[-shift:] + cells[:-shift]
        features.add(read_dataset(saved(v=rolled, y="a" * len(cells))).features[0])
    assert features == {Feature("v", notation=Notation(",", "."))}


def test_bytes_are_text_or_are_refused(either_path):
    model = id3({"v": ["é", "a"]}, ["x", "y"])
    for cells in (np.array(["é".encode(), b"a"]), pa.array(["é".encode(), b"a"])):
        assert model.predict({"v": cells}, unknown="error").tolist() == ["x", "y"]
    for cells in (np.array([b"\xe9"] * 40), pa.array([b"\xe9"]).dictionary_encode()):
        with pytest.raises(TreecompError, match='"v" holds bytes that are not UTF-8'):
            model.predict({"v": cells})
    with pytest.raises(TreecompError, match="not UTF-8"):
        id3({"v": pa.array([b"\xe9"]).view(pa.string())}, ["x"])


def test_one_message_names_every_bad_column(n):
    good = [str(each / 4) for each in range(30)]
    bad = {name: [*good[:at], "oops", *good[at:]] for at, name in enumerate("pqr")}
    with pytest.raises(TreecompError, match=r'(?s)line 2: column "p".*line 3: column "q".*line 4'):
        id3(saved(**bad, y="a" * 31))
    model = id3({"p": [2, 5, 2, 5], "q": [2, 2, 5, 5]}, list("abba"))
    with pytest.raises(TreecompError, match=r'(?s)"p" holds.*"q" holds'):
        model.predict(saved(**bad))
    with pytest.raises(TreecompError, match=r'(?s)no column "p".*no column "q"'):
        model.predict({"z": [1]})


def test_a_model_keeps_the_mark_of_its_training_file():
    model = id3(saved(v=["10,5", "1.500", "2.500", "3.000"], y=["lo", "lo", "hi", "hi"]))
    assert everywhere(model, ["2.500"]) == ["hi"]
    with pytest.raises(TreecompError, match="holds numbers with a decimal comma"):
        model.predict_one(["17.5"])
    with pytest.warns(UserWarning, match='decimal mark "."'):
        assert model.predict(saved(v=["2.500", "2500.5"])).tolist() == ["lo", "hi"]


def test_only_the_columns_that_are_read_settle_the_mark(n, either_path):
    for other in ("1,2", "12"):
        assert n.predict(saved(v=["2.500"] * 40, w=[other] * 40)).tolist() == ["lo"] * 40
    assert read_dataset(saved(v=["2.500"], w=["1,2"], y="a"), ignore="w").columns[0][0] == 2.5
    for others, first in ((["1,2", "none of them"], 2.5), (["12", "1.234.567"], 2500)):
        for beside in (others * 20, others[::-1] * 20):
            dataset = read_dataset(saved(v=["2.500", "7"] * 20, w=beside, y="ab" * 20))
            assert dataset.columns[0][0] == first
    for labels in ("2.500", "a"):
        dataset = read_dataset(
            saved(v=["2.500"] * 40, w=["1,2"] * 40, y=[labels] * 40), screen=False
        )
        assert dataset.columns[0][0] == 2500


def test_a_mark_that_the_columns_dispute_is_refused_where_it_matters():
    columns = {"p": ["1.5", "2"], "q": ["1,5", "2"], "y": "ab"}
    assert [each[0] for each in read_dataset(saved(**columns)).columns.values()] == [1.5, 1.5]
    with pytest.raises(TreecompError, match=r'"1\.500".*--decimal'):
        read_dataset(saved(v=["1.500", "2"], **columns))
    with pytest.raises(TreecompError, match=r'"1\.500".*--decimal'):  # "1,5" may be a list
        read_dataset(saved(",", v=["1.500", "2"], q=['"1,5"', "2"], y="ab"))


def test_a_wide_file_is_in_the_same_doubt(either_path):
    columns = {f"p{at}": ["1.5", "2"] for at in range(600)}
    with pytest.raises(TreecompError, match=r'"1\.500".*--decimal'):
        read_dataset(saved(v=["1.500", "2"], **columns, q=["1,5", "2"], y="ab"))


def test_a_late_cell_that_contradicts_the_mark_is_refused(n, tmp_path):
    path = tmp_path / "late.tsv"
    path.write_text("v\tw\n" + "2.500\tsome words to fill the blocks\n" * 150_000 + "2.500,5\t\n")
    with pytest.raises(TreecompError, match=r'line 150,002.*"2\.500,5".*--decimal'):
        n.predict(path)
    assert set(n.predict(path, decimal=",")) == {"hi"}
    assert read_dataset(path, "w").columns[0][0] == 2500  # training sees every row first


def test_the_mark_can_be_named_for_a_frame_and_for_code(n):
    frame = pd.DataFrame({"v": ["2.500", "2,5"]})
    assert n.predict(frame, decimal=",").tolist() == ["hi", "lo"]
    with pytest.raises(TreecompError, match=r"row 2.*--decimal"):
        n.predict(frame)
    assert with_decimal(n.forest, ",").features[0].number("2.500") == 2500


def test_typed_cells_never_pass_through_text(n, tmp_path):
    need_module("openpyxl")
    cells = [1.234] * 300 + ["1,5"]
    pd.DataFrame({"v": cells}).to_excel(tmp_path / "t.xlsx", index=False)
    (tmp_path / "t.jsonl").write_text("".join(json.dumps({"v": cell}) + "\n" for cell in cells))
    for path in tmp_path.iterdir():
        assert read_columns(n.forest, path)[0].tolist() == [1.234] * 300 + [1.5]
        assert read_dataset(path, list("a" * 301)).columns[0].tolist() == [1.234] * 300 + [1.5]


def test_a_large_file_of_floats_reads_as_a_small_one(tmp_path):
    """Its text is dropped batch by batch, but for a column that turns out to need it."""
    numbers = np.random.default_rng(0).random(120_000).round(9)
    frame = pd.DataFrame({"x": numbers, "late": [*numbers[1:], "$1,234.5"], "y": numbers > 0.5})
    frame.to_csv(tmp_path / "t.csv", index=False)
    dataset = read_dataset(tmp_path / "t.csv")
    assert dataset.columns[0].tolist() == numbers.tolist()
    assert dataset.columns[1].tolist() == [*numbers[1:], 1234.5]
    assert dataset.features[1].notation == Notation(".", ",", "$")


DATE_FORMATS = [
    *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%m/%d/%y", "%d-%b-%y"),
    *("%d %B %Y", "%b %d, %Y", "%Y年%m月%d日", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.%fZ"),
    *("%m/%d/%Y %I:%M %p", "%d/%m/%Y, %H:%M", "%Y-%m-%dT%H:%M:%S-05:30", "%H:%M:%S", "%I:%M%p"),
]


@pytest.mark.parametrize("form", DATE_FORMATS)
def test_dates_and_times_are_counted_as_python_counts_them(form, either_path):
    rng, start = random.Random(form), dt.datetime(1969, 6, 1)
    cells = [(start + dt.timedelta(seconds=rng.randrange(2**31))).strftime(form) for _ in range(40)]
    moments = [dt.datetime.strptime(cell, form).replace(tzinfo=dt.UTC) for cell in cells]
    seconds = [math.floor(each.timestamp()) + 19_800 * form.endswith("30") for each in moments]
    has_day, has_time = "%d" in form, "%M" in form
    meant = [each // DAY if not has_time else each if has_day else each % DAY for each in seconds]
    feature, values, notes = column([*cells, "NA"], numeric="v")
    np.testing.assert_array_equal(values, [*meant, NAN])
    assert list(map(feature.number, cells)) == meant
    assert [feature.number(feature.written(each)) for each in meant] == meant
    assert 'Read "v" as' in notes
    table = {"v": cells, "x": [1.5, 2.5] * 20, "y": ["a", "b"] * 20}
    assert (
        f'Left out "v": it holds {"dates" if has_day else "times of day"}.'
        in read_dataset(table).notes
    )


def test_months_that_training_never_saw_are_read():
    feature = column(["3 Jan 2024", "5 Feb 2024"], numeric="v")[0]
    assert feature.stated_number("Jan 5 2024") is None
    assert feature.written(feature.number("7 Oct 2024")) == "2024-10-07"


def test_a_month_that_comes_first_is_not_read_in_another_place():
    feature = column([" Jan 3, 2024", "Feb 5, 2024"], numeric="v")[0]
    assert feature.stated_number("5 Jan 2024") is None
    assert feature.written(feature.number(" Oct 7 2024")) == "2024-10-07"


def test_a_doubtful_day_and_month_must_be_named():
    cells = ["01/02/2024", "03/04/2024"]
    with pytest.raises(TreecompError, match=r'line 2.*"01/02/2024".*--date-order dmy'):
        column(cells, numeric="v")
    for order, meant in (("dmy", "2024-02-01"), ("mdy", "2024-01-02")):
        feature, values, _ = column(cells, numeric="v", date_order=order)
        assert feature.written(values[0]) == meant
    for bad in (["13/02/2024", "02/13/2024"], ["2024-02-30", "2024-02-01"]):
        with pytest.raises(TreecompError, match="holds dates, but this cell is"):
            column(bad, numeric="v")


DAYS = [dt.date(2024, 1, 20), dt.date(2024, 2, 14), dt.date(2024, 3, 15), dt.date(2024, 4, 2)]


def typed_days():
    stamps = pd.to_datetime(DAYS)
    yield from (DAYS, stamps, stamps.to_numpy("M8[ns]"), list(stamps.to_numpy("M8[ns]")))
    yield from (
        np.array(DAYS, "M8[D]"),
        pa.array(DAYS),
        pa.array(DAYS, pa.date64()),
        pl.Series(DAYS),
    )
    yield [str(day) for day in DAYS]


@pytest.mark.parametrize("kind", ["numeric", "categorical"])
def test_dates_get_one_answer_as_text_and_typed(kind):
    texts = [[day.strftime(form) for day in DAYS] for form in ("%Y-%m-%d", "%d/%m/%Y")]
    for trained in (*(saved(v=each) for each in texts), {"v": pd.to_datetime(DAYS)}):
        model = id3(trained, list("aabb"), **{kind: "v"})
        for cells in typed_days():
            assert model.predict({"v": cells}, unknown="error").tolist() == list("aabb")
            values = cells.to_pylist() if isinstance(cells, pa.Array) else list(cells)
            assert everywhere(model, values) == list("aabb")


def test_a_moment_is_the_same_in_any_zone():
    noon = pd.date_range("2024-03-01 11:00", periods=2, freq="2h", tz="UTC")
    model = id3({"v": noon}, list("ab"), numeric="v")
    tokyo = noon.tz_convert("Asia/Tokyo")
    assert model.predict({"v": tokyo}).tolist() == list("ab")
    assert everywhere(model, list(tokyo)) == everywhere(model, list(map(str, tokyo))) == list("ab")


def test_a_number_is_no_date():
    model = id3({"v": DAYS}, list("aabb"), numeric="v")
    for data in ({"v": [20240301]}, np.array([[20240301]]), np.array([[45000.0]])):
        with pytest.raises(TreecompError, match="holds dates"):
            model.predict(data)


def test_a_cut_falls_on_a_round_date_between_its_neighbours():
    model = id3({"signup": DAYS}, list("aabb"), numeric="signup")
    assert "signup ≤ 2024-03-01" in str(model.rules())
    rng = np.random.default_rng(0)
    for counts, most in (("days", 40_000), ("seconds", 2**31), ("clock", DAY // 2)):
        low = rng.integers(0, most, 2000) - most // 2 * (counts != "clock")
        high = low + np.ceil(most ** rng.random(2000))
        cuts = DateForm(counts).cuts(low.astype(float), high)
        assert np.all((low <= cuts) & (cuts < high) & (cuts % 1 == 0))


@pytest.fixture(scope="module")
def untidy():
    columns = {
        "price": ["1.234,5 €", "−7,25 €", "3 €", "9 €"],
        "day": ["3 Jan 2024", "5 Feb 2024", "6 Feb 2024", "6 Feb 2024"],
        "region": ["NA", "Straße", "STRASSE", "ＥU x"],
    }
    return id3(saved(**columns, y="abcd"), numeric="day")


def test_the_reading_is_saved_and_fingerprinted(untidy, tmp_path):
    untidy.save(tmp_path / "m.json")
    for copy in (treecomp.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(untidy))):
        assert copy.forest.features == untidy.forest.features
        assert fingerprint(copy.forest) == fingerprint(untidy.forest)
    plain, exact = (id3({"v": ["p", "q"]}, list("ab"), exact=each) for each in (False, True))
    assert fingerprint(plain.forest) != fingerprint(exact.forest)


@pytest.mark.parametrize(
    ("index", "path", "value"),
    [
        *[(0, "notation.decimal", ";"), (0, "notation.group", ","), (0, "notation.suffix", "e")],
        *[(0, "notation.prefix", 3), (0, "notation.swaps", [["", "x"]]), (0, "notation.more", 1)],
        *[(0, "notation.swaps", [["x", "xx"]]), (0, "notation", []), (0, "exact", True)],
        *[(1, "dates.order", "ydm"), (1, "dates.separator", "]"), (1, "dates.counts", [])],
        *[(2, "missing_as", 3), (2, "spellings", {"x": 9}), (2, "spellings", {"NA": 1})],
        *[(2, "spellings", ["x"]), (2, "exact", "yes")],
    ],
)
def test_a_damaged_reading_is_refused(untidy, tmp_path, index, path, value):
    untidy.save(file := tmp_path / "m.json")
    document = json.loads(file.read_text(encoding="utf-8"))
    *outer, name = path.split(".")
    fields = document["features"][index]
    (fields[outer[0]] if outer else fields)[name] = value
    file.write_text(json.dumps(document))
    with pytest.raises(TreecompError, match="damaged"):
        treecomp.load(file)


def test_groups_and_order_come_from_columns_that_are_then_left_out():
    table = {
        "x": [1.5, 2.5, 3.5, 4.5],
        "y": ["a", "b", None, "b"],
        "who": [str(10**17 + last) for last in (2, 1, 3, 2)],
        "when": ["14/02/2024", "01/01/2024", "", "14/02/2024"],
    }
    dataset = read_dataset(table, group="who", order_by="when")
    assert (dataset.target, list(dataset.columns)) == ("y", [0])
    assert (dataset.groups.tolist(), np.diff(dataset.order).tolist()) == ([1, 0, 1], [-44, 44])
    assert dataset.take(np.array([1])).groups.tolist() == [0]
    labelled = read_labelled(id3(table, "y").forest, table, group="who", order_by=[3, 1, None, 2])
    assert (labelled.groups.tolist(), labelled.order.tolist()) == ([1, 0, 1], [3, 1, 2])
    with pytest.raises(TreecompError, match=r"row 2.*needs a group"):
        read_dataset(table, "y", group=[1, NAN, 2, 3], ignore="when")
    with pytest.raises(TreecompError, match="is the target"):
        read_dataset(table, "y", order_by="y")


def test_a_code_with_a_fraction_is_cut_towards_zero_only_where_the_model_says_so():
    feature, cells = Feature("", "categorical", (0, 1)), [1.5, " 1.9", -0.5, 2.0, math.inf, "x"]
    assert set(map(feature.code, cells)) == {feature.unseen_code}
    assert list(map(replace(feature, truncates=True).code, cells)) == [1, 1, 0, 3, 3, 3]


PIECES = [
    *("1", "2", "0", "07", "12", "345", "678", "1.5", "1,5", ".", ",", " ", "\xa0", "-", "+", "$"),
    *("%", "e3", "kg", "(", ")", "NA", "?", "true", "inf", "Red", "RED", "k", "é", "７", "'"),
]


def test_a_feature_reads_its_training_cells_as_training_did(monkeypatch):
    """On either path and in any order, for columns that are a jumble of signs."""

    def outcome(cells, is_file, options, quickly):
        monkeypatch.setattr(KernelLoad, "cells_to_spare", -1 if quickly else 10**12)
        monkeypatch.setattr(measures, "_MANY_CELLS", 1 if quickly else 10**12)
        data = saved(v=cells, y="a" * len(cells)) if is_file else pa.table({"v": cells, "y": cells})
        try:
            dataset = read_dataset(data, ["a"] * len(cells), ignore="y", **options)
        except TreecompError:
            return None
        feature, values = dataset.features[0], dataset.columns[0].tolist()
        read = feature.code if feature.is_categorical else feature.number
        assert repr(list(map(read, cells))) == repr(values), (cells, feature)
        return feature

    rng, kinds = random.Random(0), set()
    for _ in range(5000 if THOROUGH else 400):
        pieces = rng.sample(PIECES, 2) + rng.sample(PIECES[:9], 2)
        words = [
            "".join(rng.choices(pieces, k=rng.randint(0, 3))) for _ in range(rng.randint(1, 5))
        ]
        cells, is_file = words * 33, rng.random() < 0.5
        more = rng.choice([{}, {}, {"exact": True}, {"categorical": "v"}, {"decimal": ","}])
        options = more | {"header": True, "separator": "\t"}
        feature = outcome(cells, is_file, options, quickly=True)
        assert outcome(cells[::-1], is_file, options, quickly=False) == feature, (words, more)
        kinds.add(feature and (feature.kind, feature.notation != Notation(), feature.is_numbered))
    assert len(kinds) >= 5


@pytest.mark.parametrize("first", [f"{0:05}", 10**17])
def test_an_id_that_is_no_number_is_left_out_with_the_reason(first):
    cells = [f"{int(first) + row:05}" for row in range(50)]
    notes = " ".join(read_dataset(saved(v=cells, x=[2, 3] * 25, y="ab" * 25)).notes)
    assert "so it is categorical; --numeric" in notes and 'Left out "v": nearly every' in notes


def test_a_decimal_is_the_category_that_its_float_is():
    cells = [Decimal("0.1"), Decimal("0.2")]
    model = id3({"v": pa.array(cells)}, list("ab"), categorical="v")
    assert everywhere(model, cells) == list("ab")
