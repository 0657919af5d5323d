"""Workbooks, JSON Lines, Parquet, ARFF and sparse matrices: every cell and row, or a message."""

import datetime
import io
import json
import math
import random
import re
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import treecomp
from tests.support import need_module, run
from treecomp import ReadingWarning, TreecompError
from treecomp.tables.formats import delimited, json_lines, lines, parquet, sparse
from treecomp.tables.formats.json_rows import alike_members
from treecomp.tables.gather import python_cells, whole
from treecomp.tables.infer.examples import read_dataset
from treecomp.tables.sources import open_table, raw_columns

# Above 2020, or missing, is "hi".
N = treecomp.train({"v": [2019, 2021, None], "y": ["lo", "hi", "hi"]}, algorithm="id3")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    N.save("n.json")
    return tmp_path


@pytest.fixture
def small_blocks(monkeypatch):
    for module in (lines, delimited):
        monkeypatch.setattr(module, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(json_lines, "_FEW_BYTES", 0)


def columns_of(data, **options):
    with open_table(data, options) as table:
        return dict(zip(table.names, raw_columns(table, range(len(table.names)))[0], strict=True))


def workbook(**sheets):
    book = need_module("openpyxl").Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def saved(book):
    book.save("t.xlsx")
    return "t.xlsx"


def json_file(records, **style):
    return io.StringIO("".join(json.dumps(record, **style) + "\n" for record in records))


def test_a_lone_column_has_an_answer_for_each_row():
    need_module("openpyxl")
    frame = pl.DataFrame({"v": [1, None, 3000, None]})
    frame.write_csv("t.csv")
    frame.write_ndjson("t.jsonl")
    frame.to_pandas().to_excel("t.xlsx", index=False)
    for name in ("t.csv", "t.jsonl", "t.xlsx"):
        assert N.predict(name).tolist() == ["lo", "hi", "hi", "hi"], name
    with pytest.raises(TreecompError, match="line 4"):
        N.predict(io.StringIO("v\n1\n\nword\n\n"))


def test_python_reports_each_skipped_row():
    with pytest.warns(ReadingWarning, match=r"1 row in which every cell is empty \(line 3\)"):
        assert len(N.predict(io.StringIO("v,w\n1,a\n,\n3000,b\n"))) == 2
    with pytest.warns(ReadingWarning, match=r"empty \(row 3\)"):
        N.predict(saved(workbook(data=[["v", "w"], [1, "a"], [], [3000, "b"]])))
    with pytest.warns(ReadingWarning, match="1 row above the table.*totals on line 5"):
        N.predict(io.StringIO("Sales\nw,v\na,1\nb,2\nTotal,3\n"))
    assert "Skipped 1 row" in treecomp.train(io.StringIO("v,y\n1,a\n,\n3000,b\n")).summary


@pytest.mark.parametrize(
    ("first", "options", "n_rows"),
    [("vhigh,big", {}, 5), ("Price, boot", {}, 4), ("cost,size", {"header": True}, 4)],
)
def test_with_names_the_first_row_is_data_unless_it_spells_them(first, options, n_rows):
    file = io.StringIO(first + "\n" + "low,small\n" * 4)
    assert len(columns_of(file, names=["price", "boot"], **options)["price"]) == n_rows


@pytest.mark.parametrize(
    "text", ["v\tw\n" + '1\t"\n' * 4, "v,w\n" + '1,"\n' * 4, 'v\tw\n1\t"so\n2\tb\n3\tthere"\n']
)
def test_stray_quotes_do_not_swallow_rows(text):
    with pytest.raises(TreecompError, match="line 2: a quote opens and takes in whole rows"):
        N.predict(io.StringIO(text))
    assert len(N.predict(io.StringIO('v,w\n1,"Main St\nLeeds, UK"\n2,b\n'))) == 2


DATA = [
    ["v", "w", "y"],
    *([1000 * row, "ab"[row % 2], "lo" if row < 3 else "hi"] for row in range(6)),
]


@pytest.mark.parametrize("target", [None, "y"])
@pytest.mark.parametrize("n_notes", [0, 20])
def test_a_sheet_that_describes_the_columns_is_passed_over(target, n_notes):
    about = [["Column", "Meaning"], ["v", "a year"], ["w", "a kind"], ["y", "the label"]]
    model = treecomp.train(
        saved(workbook(about=about + [["note", "more"]] * n_notes, data=DATA)), target
    )
    assert (model.features, model.classes) == (["v", "w"], ["hi", "lo"])


def test_a_choice_of_sheets_in_doubt_lists_them():
    path = saved(workbook(about=[["Item", "Text"], ["Source", "a"], ["Year", "b"]], data=DATA))
    with pytest.raises(TreecompError, match=r'--sheet: "about" \(3 rows\), "data" \(7 rows\)'):
        treecomp.train(path)
    assert treecomp.train(path, sheet="data").features == ["v", "w"]


def test_a_hidden_sheet_is_read_only_by_name():
    book = workbook(old=DATA[:3], new=DATA)
    book["old"].sheet_state, book.active = "hidden", 1
    assert len(columns_of(saved(book))["v"]) == 6
    assert len(columns_of("t.xlsx", sheet="old")["v"]) == 2


def test_a_formula_with_no_value_is_refused_if_it_is_read():
    assert N.predict(saved(workbook(data=[["v", "w"], [1, "=1+1"]]))).tolist() == ["lo"]
    with pytest.raises(TreecompError, match="formula in A3 has no stored value"):
        N.predict(saved(workbook(data=[["v", "w"], [1, "a"], ["=A2*2", "b"]])))


@pytest.mark.parametrize("cell", ["XFD5000", "Z1048576"])
def test_a_stray_far_cell_is_refused_before_it_costs_memory(cell):
    book = workbook(data=DATA)
    book["data"][cell].number_format = "0.0"  # a style alone costs nothing
    assert len(N.predict(saved(book))) == 6
    book["data"][cell] = " "
    with pytest.raises(TreecompError, match=f"reaches to {cell}"):
        N.predict(saved(book))


def test_a_merged_cell_holds_for_all_its_rows():
    book = workbook(data=[["Title"], *DATA])
    book["data"].merge_cells("A1:C1")
    book["data"].merge_cells("B3:B5")
    assert columns_of(saved(book))["w"] == list("aaabab")


def test_typed_cells_never_pass_through_text():
    cells = [1.234] * 300 + ["1,5"]
    path = saved(
        workbook(data=[["v", "y"], *([cell, "ab"[at % 2]] for at, cell in enumerate(cells))])
    )
    records = [{"v": cell, "y": "ab"[at % 2]} for at, cell in enumerate(cells)]
    for data in (path, json_file(records)):
        assert read_dataset(data).columns[0].tolist() == [1.234] * 300 + [1.5]
    row = [3, 2.5, True, datetime.datetime(2024, 3, 1, 12), "007"]
    read = columns_of(saved(workbook(data=[list("abcde"), row, row])))
    assert [repr(column[0]) for column in read.values()] == list(map(repr, row))


VALUES = {
    "whole": lambda rng: rng.randrange(-99, 99),
    "float": lambda rng: rng.gauss(0, 1) * 10 ** rng.randrange(-7, 9),
    "id": lambda rng: 10**19 + rng.randrange(99),
    "flag": lambda rng: rng.random() < 0.5,
    "word": lambda rng: rng.choice(["", "a", "null", "2024-01-01", "x: y}", "long " * 9, "né"]),
    "prose": lambda rng: rng.choice(["a", 'a","flag":true,"b', "b, c", "back\\slash", "\n"]),
    "mixed": lambda rng: rng.choice([1.5, 2, "1,5", True]),
}


@pytest.mark.parametrize("seed", range(40))
def test_json_lines_hold_what_pythons_parser_finds(small_blocks, seed):
    rng = random.Random(seed)
    keys, gaps = rng.sample(list(VALUES), rng.randint(1, 4)), rng.choice([0, 0.02, 0.5])

    def record(is_whole):
        own = [key for key in keys if is_whole or seed % 4 or rng.random() > gaps]
        blank = rng.choice([None, math.nan])
        return {key: blank if rng.random() < gaps else VALUES[key](rng) for key in own}

    records = [record(row == 0) for row in range(300)]
    style = {"separators": rng.choice([(",", ":"), (", ", ": ")]), "ensure_ascii": seed % 3 == 0}
    text = json_file(records, **style).getvalue().replace("\n", rng.choice(["\n", "\r\n", "\n\n"]))

    def plain(cell):
        return None if cell in ("", None) or cell != cell else (cell, isinstance(cell, bool))

    for key, cells in columns_of(io.BytesIO(text.encode())).items():
        assert list(map(plain, cells)) == [plain(each.get(key)) for each in records]


@pytest.mark.parametrize(
    "bad",
    [
        '{"v": 1x, "w": "a"}',
        '{"v": 1, "w": "a}',
        '{"v": 1, "w": "a"',
        '{"v": nul, "w": "a"}',
        "[1, 2]",
        '{"v": 1, "w": ' + "[" * 5000,
    ],
    ids=range(6),
)
def test_a_bad_line_among_alike_ones_is_refused(small_blocks, bad):
    good = '{"v": 1, "w": "a"}\n' * 300
    with pytest.raises(TreecompError, match="line 301"):
        N.predict(io.StringIO(f"{good}{bad}\n{good}"), threads=2)


def test_lines_that_are_split_at_commas_hold_what_pythons_parser_finds():
    """One line is changed at random. Any cell that is still read must be the one that it has."""
    rng, n_read = random.Random(0), 0
    good = '{"n": -12.5, "a long key": "word", "flag": true, "i": 30}'
    inserts = [*'",:{}[]\\ -.e0', "", "null", "NaN", '\\"', '", "', "é", '"i": 1']
    for _ in range(1500):
        line = good
        for _ in range(rng.randint(1, 2)):
            starts = [found.end() for found in re.finditer("^|: ", line)]  # most often in a value
            at = rng.choice(starts) + rng.randrange(6)
            line = line[:at] + rng.choice(inserts) + line[at + rng.choice([0, 0, 1, 4, 6]) :]
        members = alike_members(bytearray(f"{good}\n{line}\n".encode())) or {}
        cells = {key: member.cells(False) for key, member in members.items()}
        try:
            record = json.loads(line, parse_constant=lambda _: None)
        except ValueError:
            if not members or any(column is None for column in cells.values()):
                continue
            # Only a number may be written more freely than JSON allows, as in 1. or -NaN.
            mended = re.sub(r": *(-NaN|[-.\d][-.\de]*)", lambda n: f": {float(n[1])}", line)
            record = json.loads(mended.replace("nan", "null"), parse_constant=lambda _: None)
        for key, column in cells.items():
            if column is not None:
                n_read += 1
                cell = python_cells(column)[1]
                assert (cell if cell == cell else None) == record[key], line
    assert n_read > 300


@pytest.mark.parametrize("note", ["a", "a, b"])
@pytest.mark.parametrize("n_rows", [1, 3000])
def test_json_is_read_alike_at_any_size(note, n_rows):
    records = [
        {"v": math.nan, "w": "\ud83d", "note": note, "y": 1.0},
        {"v": 1, "w": "", "note": note, "y": 0.0},
    ]
    text = json_file(records * n_rows).getvalue()
    written = run("predict", "n.json", "-", "--keep", "v,w,y", input=text).stdout.splitlines()
    assert written[1:3] == [",\\ud83d,1.0,hi", "1,,0.0,lo"]
    text = text.replace("\\ud83d", "")
    assert repr(read_dataset(io.StringIO(text)).classes) == "(0.0, 1.0)"
    assert repr(read_dataset(io.StringIO(text.replace(".0", ""))).classes) == "(0, 1)"


@pytest.mark.parametrize("name", ["o.csv.bz2", "o.zip", "o.parquet.gz", "o.jsonl.gz"])
def test_no_output_belies_its_name(folder, name):
    assert "predictions go to" in run("predict", "n.json", "-", "-o", name, input="v\n1\n").stderr
    assert not (folder / name).exists()


def test_columns_that_arrow_or_numpy_cannot_take():
    long = pl.DataFrame({"v": pl.Series([1, 2**100], dtype=pl.Int128)})
    assert N.predict(long).tolist() == ["lo", "hi"]
    with pytest.raises(TreecompError, match="is one value"):
        N.predict({"v": np.array(1)})


def test_a_nested_object_lends_no_key_to_its_line(small_blocks):
    text = '{"a":1,"v":1,"b":1}\n' * 50 + '{"a":{"x":1,"v":1,"b":1}}\n'
    assert N.predict(io.StringIO(text)).tolist() == ["lo"] * 50 + ["hi"]


@pytest.mark.parametrize("n_before", [1, 1000])
def test_a_key_may_change_its_letter_case(small_blocks, n_before):
    records = [{"v": 1}] * n_before + [{"V": 1}] * 1000
    assert set(N.predict(json_file(records))) == {"lo"}
    assert list(columns_of(json_file(records))) == ["v"]
    assert columns_of(json_file([{"v": 1, "V": 2}, {"V": 3}])) == {"v": [1, None], "V": [2, 3]}


def test_keys_that_are_not_read_take_no_memory():
    file = json_file({"v": 1, f"k{row}": 1} for row in range(10_000))
    N.predict(json_file([{"v": 1}] * 10_000))
    tracemalloc.start()
    try:
        assert len(N.predict(file)) == 10_000
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()
    with pytest.raises(TreecompError, match="10,001 keys, and each line has few"):
        treecomp.train(io.StringIO(file.getvalue()))


@pytest.mark.parametrize("last", ['"1,5"', "7.50"])
def test_json_is_kept_as_it_was_typed(small_blocks, last):
    line = '{{"v": 1, "id": 12345678901234567891, "p": {}}}\n'
    text = line.format("2.1250") * 99 + line.format(last)
    written = run("predict", "n.json", "-", "--keep", "id,p", input=text).stdout.splitlines()
    assert written[1:] == [f"12345678901234567891,{each},lo" for each in ["2.1250"] * 99 + [last]]


def test_a_key_that_shows_late_is_not_dropped_in_silence(small_blocks):
    text = '{"v": 1}\n' * 999 + '{"v": 1, "late": 2}\n'
    assert run("predict", "n.json", "-", "--keep", "v", input=text).exit_code == 0
    assert 'key "late"' in run("predict", "n.json", "-", "--keep", "all", input=text).stderr


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(["a", "b"]),
        pd.Index([9, 3]),
        pd.Index([9, 3], name="id"),
        pd.RangeIndex(7, 9, name="id"),
    ],
)
def test_the_index_that_pandas_saved_is_kept_but_never_trained_on(index):
    frame = pd.DataFrame({"v": [1, 3000], "y": ["lo", "hi"]}, index)
    frame.to_parquet("t.parquet")
    written = pd.read_csv(
        io.StringIO(run("predict", "n.json", "t.parquet", "--keep", "all").stdout)
    )
    assert written[index.name or "index"].tolist() == index.tolist()
    if not index.name:
        assert treecomp.train("t.parquet").features == ["v"]


def test_parquet_text_needs_no_mark():
    pq.write_table(pa.table({"c": [b"a", "é".encode()], "y": [b"p", b"q"]}), "t.parquet")
    assert treecomp.train("t.parquet", algorithm="id3").to_dict() == {"c": {"a": "p", "é": "q"}}
    pq.write_table(pa.table({"c": [b"a", b"\xff"], "y": [1, 2]}), "t.parquet")
    with pytest.raises(TreecompError, match='"c" holds bytes that are not UTF-8'):
        treecomp.train("t.parquet")


@pytest.mark.parametrize("n_rows", [0, 3000])
def test_parquet_passes_through_with_its_types(monkeypatch, n_rows):
    monkeypatch.setattr(parquet, "batch_rows", lambda _: 170)
    rng = np.random.default_rng(0)
    words = pa.array(
        rng.choice(["a", "b", "c"], n_rows), pa.string(), mask=rng.random(n_rows) < 0.1
    )
    rows = pa.table(
        {
            "v": rng.normal(2020, 1, n_rows),
            "word": words,
            "large": words.cast(pa.large_string()),
            "declared": words.dictionary_encode(),
            "when": pa.array(range(n_rows), pa.timestamp("ms", "Asia/Tokyo")),
            "nested": pa.array([[row] for row in range(n_rows)], pa.list_(pa.int16())),
        }
    )
    pq.write_table(rows, "t.parquet", row_group_size=700)
    result = run(
        "predict", "n.json", "t.parquet", "--keep", "all", "--threads", 3, "-o", "o.parquet"
    )
    written, read = pq.read_table("o.parquet"), pq.read_table("t.parquet")
    assert written.schema == read.schema.append(pa.field("prediction", pa.string())), result.stderr
    assert written.drop_columns("prediction").to_pylist() == read.to_pylist()
    assert written["prediction"].to_pylist() == N.predict(rows).tolist()


ARFF = r"""% The weather, and whether to play.
@RELATION 'the weather'

@attribute outlook {sunny, 'light rain', "it\'s, grey"}
@ATTRIBUTE 'wind speed' REAL % knots
@attribute	doors{2,3,4}
@attribute play {yes, no}
@data
sunny	1.5	2	no
% between the rows
'light rain',	?, 3, yes

"it\'s, grey",7,4,yes % at the end
{1 9, 3 no}
"""


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_arff(end):
    text = ARFF.replace("\n", end)
    assert columns_of(io.BytesIO(text.encode())) == {
        "outlook": ["sunny", "light rain", "it's, grey", "sunny"],
        "wind speed": ["1.5", None, "7", "9"],
        "doors": ["2", "3", "4", "2"],
        "play": ["no", "yes", "yes", "no"],
    }
    model = treecomp.train(io.StringIO(text), "play", algorithm="id3")
    assert [each.is_categorical for each in model.forest.features] == [True, False, True]
    assert model.predict(io.StringIO(text)).tolist() == ["no", "yes", "yes", "no"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ARFF + "sunny,1\n", "line 15: 2 cells"),
        (ARFF + "{7 1}\n", "line 15: there is no attribute 7"),
        (ARFF.replace("REAL", "relational"), "line 5: an attribute is"),
        (ARFF.replace("@data", ""), "no line @data"),
    ],
    ids=range(4),
)
def test_bad_arff(text, message):
    with pytest.raises(TreecompError, match=message):
        treecomp.train(io.StringIO(text))


@pytest.mark.parametrize("layout", ["csr_array", "csc_matrix", "coo_array"])
@pytest.mark.parametrize("depth", [1, None])
def test_a_sparse_matrix_is_scored_as_its_source_reads_it(monkeypatch, layout, depth):
    monkeypatch.setattr(sparse, "_BATCH_CELLS", 1)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 6)) * (rng.random((1500, 6)) < 0.4)
    matrix, blanked = getattr(need_module("scipy.sparse"), layout)(x), np.where(x, x, np.nan)
    model = treecomp.train(
        blanked, np.isnan(blanked[:, 0]) ^ (x[:, 1] > 0.5), algorithm="id3", max_depth=depth
    )
    assert (
        model.predict(matrix).tolist()
        == model.predict(x).tolist()
        != model.predict(blanked).tolist()
    )
    as_xgboost = treecomp.Model(replace(model.forest, absent_is_missing=True))
    assert as_xgboost.predict(matrix, threads=2).tolist() == model.predict(blanked).tolist()


def test_a_sparse_matrix_is_never_dense_whole():
    matrix = need_module("scipy.sparse").eye_array(1_000_000, 50_000, format="csr")  # or 400 GB
    x = np.zeros((2, 50_000))
    x[0, 7] = 1.5
    assert np.flatnonzero(treecomp.train(x, [1, 0], algorithm="id3").predict(matrix)).tolist() == [
        7
    ]
    with pytest.raises(TreecompError, match="holds its columns dense"):
        treecomp.train(matrix, np.arange(1_000_000) % 2)


def test_a_short_wide_file_reads_as_its_array():
    x = np.random.default_rng(0).normal(size=(12, 2500)).round(2)
    x[:, 1::7], x[:, 2::7], x[:, -1] = x[:, 1::7].round(), x[:, 2::7] > 0, np.arange(12) % 2
    text = (
        pd.DataFrame(x).add_prefix("x").to_csv(index=False, float_format="%g") + "," * 2499 + "\n"
    )
    ours, theirs = read_dataset(io.StringIO(text)), read_dataset(x)
    assert ours.features == theirs.features
    assert all(np.array_equal(ours.columns[at], column) for at, column in theirs.columns.items())
    assert "(line 14)" in ours.notes[0]
    with pytest.raises(TreecompError, match="line 15: 2 cells"):
        read_dataset(io.StringIO(text + "1,2\n"))


def test_a_column_that_turns_to_words_is_read_again(small_blocks, folder):
    cells = [f"{row}.50" for row in range(1000)]
    (folder / "t.csv").write_text("a,b\n" + "".join(f"{each},{each}\n" for each in cells) + "1,x\n")

    def shrink(_, text):
        words = text.to_pylist()
        return None if "x" in words else np.array(words, float)

    with open_table("t.csv", {}) as table:
        rows = whole(table, [0, 1], 2, shrink)
    assert rows.column(0).tolist() == [*map(float, cells), 1]
    assert rows.column(1).to_pylist() == [*cells, "x"]
    assert rows.place(1000) == "line 1,002"
