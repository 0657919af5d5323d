"""Files as people save them read the same as clean ones, or are refused with the cause."""

import csv
import gzip
import io
import json
import random
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import treecomp
from tests.support import EXAMPLES, need_module, public
from treecomp import TreecompError
from treecomp.support.notation import PLAIN
from treecomp.tables.formats import delimited, lines
from treecomp.tables.infer.examples import read_dataset
from treecomp.tables.sources import raw_columns, read_table

HEADER = ["city", "amount", "count", "class"]
ROWS = [
    ["Paris", "1234.5", "1200", "good"],
    ["Zürich", "7.25", "3", "bad"],
    ["Paris", "-3.5", "15000", "good"],
    ["New York", "0.125", "7", "bad"],
    ["Paris", "", "12", "bad"],
]


def text(separator=",", end="\n", rows=(HEADER, *ROWS)):
    return "".join(separator.join(row) + end for row in rows)


CLEAN = text()


def content(dataset):
    columns = {
        index: np.nan_to_num(each, nan=-77).tolist() for index, each in dataset.columns.items()
    }
    features = [replace(each, notation=PLAIN, spellings=()) for each in dataset.features]
    return features, columns, dataset.target, dataset.classes, dataset.labels.tolist()


def read(saved, *arguments, **options):
    saved = saved.encode() if isinstance(saved, str) else saved
    return read_dataset(io.BytesIO(saved), *arguments, **options)


def records(data):
    table = read_table(data)
    columns, _ = raw_columns(table, range(len(table.names)))
    return [dict(zip(table.names, row, strict=True)) for row in zip(*columns, strict=True)]


SAVED = {
    "semicolons": text(";"),
    "tabs": text("\t"),
    "bars": text("|"),
    "windows": text(end="\r\n"),
    "old mac": text(end="\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "no last line end": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "empty rows": "\n" + CLEAN.replace("good\n", "good\n\n  \n,,,\n , , , \n"),
    "title": "Sales, by city\n\n" + CLEAN,
    "padded title": "Sales,,,\nExported:,2024-01-31,,\n,,,\n" + CLEAN,
    "wide title": "Sales, by city, 2024, final\n\n" + CLEAN,
    "comments": "# a, b, c, d\n# e\n" + CLEAN,
    "group names": "Place,Figures,,\n" + CLEAN,
    "separator line": "sep=;\n" + text(";"),
    "fence": f"```csv\n{CLEAN}```\n",
    "spaces": text(" , "),
    "quotes after spaces": text(", ", rows=[[f'"{c}"' for c in row] for row in (HEADER, *ROWS)]),
    "separator at the end": text(end=",\n"),
    "separator after data only": text(rows=[HEADER]) + text(end=",\n", rows=ROWS),
    "decimal commas": text(";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("7.25", '"7,25"')
    .replace("1234.5", '"1234,5"').replace("-3.5", '"-3,5"').replace("0.125", '"0,125"'),
    "thousands points": text(";").replace(".", ",")
    .replace("1234", "1.234").replace("15000", "15.000"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("15000", '"15,000"'),
    "signs and widths": CLEAN.replace("-3.5", "−3.5").replace("7.25", "７.２５e0"),
    "question mark": CLEAN.replace(",,", ",?,"),
    "n/a": CLEAN.replace(",,", ",n/a,"),
    "letter case": CLEAN.replace("Paris", "PARIS", 1),
    "accents apart": CLEAN.replace("ü", "u\u0308").replace("New York", "New\xa0York"),
    "totals": CLEAN + "Total,1238.375,16222,\n",
}  # fmt: skip


@pytest.mark.parametrize("way", SAVED)
def test_a_file_reads_as_the_clean_one(way):
    assert content(read(SAVED[way])) == content(read(CLEAN))


def test_the_clean_file_holds_what_was_typed():
    features, columns, _, classes, labels = content(read(CLEAN))
    assert features[0].categories == ("New York", "Paris", "Zürich")
    assert columns == {
        0: [1, 2, 1, 0, 1],
        1: [1234.5, 7.25, -3.5, 0.125, -77],
        2: [1200, 3, 15000, 7, 12],
    }
    assert (classes, labels) == (("bad", "good"), [1, 0, 1, 0, 0])


@pytest.mark.filterwarnings("ignore::treecomp.ReadingWarning")
@pytest.mark.parametrize("way", [*SAVED, "capitals"])
def test_a_file_scores_as_the_clean_one(way):
    model = treecomp.train(io.StringIO(CLEAN), algorithm="id3", ignore="count")
    saved = SAVED.get(way) or text(rows=[[name.upper() for name in HEADER], *ROWS])
    file = io.StringIO(saved, newline="") if isinstance(saved, str) else io.BytesIO(saved)
    assert model.predict(file, unknown="error").tolist() == [row[-1] for row in ROWS]


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ("", "empty"),
        (text(rows=[HEADER]), "no rows"),
        (CLEAN + "Rome,1,2,bad,more\n", "line 7: 5 cells, but the header has 4"),
        (CLEAN.replace("Zürich", '"Zü\nrich"') + "\nRome,1\n", "line 9: 2 cells"),
        (CLEAN.replace("count,", ""), "line 2: 4 cells, but the header has 3"),
        (CLEAN.replace(",good", ',"good', 1), "line 2: a quote opens"),
        (CLEAN.encode("cp1252"), "--encoding"),
        (CLEAN.encode("utf-16"), "--encoding"),
        (CLEAN.replace("ü", "u").encode("utf-16-le"), "--encoding"),
        (gzip.compress(CLEAN.encode())[:-12], "cannot read"),
        (CLEAN.replace("count", "amount"), '"amount" is repeated'),
        ("\n" + CLEAN.replace("7.25", "ca. 7"), 'line 4: column "amount".*"ca. 7".*--categorical'),
        ('x,y\n"1,234",a\n"5,678",b\n', "line 2.*--decimal"),
        ("x,y\n$1.5,a\n$2,b\n$7,a\n€9,b\n", 'line 5.*"€9"'),
        (b"PAR1\x15 and no more", "as Parquet"),
        (b"PK\x03\x04 and no more", "as a spreadsheet"),
        ('{"x": 1, "y": "a"}\n{"x": 2, "y": }\n', "line 2"),
        ('{"x": ' + "[" * 100_000 + "\n", "line 1"),
    ],
    ids=range(18),
)
def test_a_bad_file_is_refused_with_its_cause(saved, message):
    with pytest.raises(TreecompError, match=message):
        read(saved)


@pytest.mark.parametrize("encoding", ["cp1252", "gbk", "utf-16"])
def test_an_encoding_can_be_named(encoding):
    assert content(read(CLEAN.encode(encoding), encoding=encoding)) == content(read(CLEAN))
    assert content(read_dataset(io.StringIO(CLEAN), encoding=encoding)) == content(read(CLEAN))


def test_an_open_file_that_cannot_be_read_is_refused():
    (closed := io.BytesIO()).close()
    undecodable = io.TextIOWrapper(io.BytesIO(CLEAN.encode("cp1252")), "utf-8")
    for file in (closed, undecodable, io.StringIO(CLEAN + "\udce9")):
        with pytest.raises(TreecompError, match="cannot read the file"):
            read_dataset(file)


@pytest.mark.parametrize(
    ("first", "last", "n_rows"), [("a", 900, 900), ("a", 7, 901), ("Total", 900, 901)]
)
def test_totals_are_left_out_of_a_file_of_many_blocks(monkeypatch, first, last, n_rows):
    for module in (lines, delimited):
        monkeypatch.setattr(module, "BLOCK_BYTES", 1000)
    dataset = read(f"shop,sold\n{first},1\n" + "b,1\n" * 899 + f"Total,{last}\n", task="regress")
    assert dataset.n_rows == n_rows
    assert ("Left out the totals on line 902." in dataset.notes) == (n_rows == 900)


@pytest.mark.parametrize("size", [0, 1, 9, 1 << 17, (1 << 17) + 1, 200_000])
def test_lines_are_counted_as_python_splits_them(size):
    for letters in (b"a\r\n", b"\n", b"\r"):
        saved = np.random.default_rng(size).choice(np.frombuffer(letters, np.uint8), size).tobytes()
        assert lines.count_lines(saved) == len((saved + b"a").splitlines()) - 1


@pytest.mark.parametrize(("decimal", "first"), [(",", 1.234), (".", 1234)])
def test_the_decimal_mark_can_be_named(decimal, first):
    assert read("x;y\n1,234;a\n5,678;b\n", decimal=decimal).columns[0][0] == first


def test_codes_and_words_for_nothing_stay_text():
    dataset = read("agent,word,code,y\n007,None,k,a\n7,NA,K,b\n12,?,k,a\n")
    categories = [feature.categories for feature in dataset.features]
    assert categories == [("007", "12", "7"), ("NA", "None"), ("K", "k")]
    assert dataset.columns[1][2] == dataset.features[1].missing_code


def test_the_commonest_spelling_wins_and_is_reported():
    dataset = read("c,y\nRed,a\nred,a\nred,a\nblue,b\n")
    assert dataset.features[0].categories == ("blue", "red")
    assert '"Red" as "red"' in dataset.notes[0]


def test_scoring_keeps_the_models_kinds_and_spellings():
    model = treecomp.train({"c": ["Red", "R", "007", "Blue"], "y": list("abcd")}, algorithm="id3")
    assert model.predict(io.StringIO("c\n007\n007\n")).tolist() == ["c", "c"]
    assert model.predict(io.StringIO("C\nR \n red\nBLUE\n")).tolist() == ["b", "a", "d"]


@pytest.mark.parametrize("names", [None, ["age", "prescript", "astigmatic", "tearRate"]])
def test_a_first_row_of_data_is_no_header(names):
    rows = (EXAMPLES / "lenses.csv").read_text().partition("\n")[2]
    model = treecomp.train(io.StringIO(rows), names=names, algorithm="id3")
    labels = [line.split(",")[-1] for line in rows.splitlines()]
    assert model.predict(io.StringIO(rows)).tolist() == labels
    assert model.forest.tree.rows[0] == len(labels) == 24


@pytest.mark.parametrize("header", ["0,1,2,3", "2019,2020,2021,class", ",b,c,d"])
def test_an_unusual_header_is_still_one(header):
    assert read(header + "\n" + "5,6,7,1\n8,9,4,2\n" * 2).n_rows == 4


def test_other_formats_read_as_the_csv_does(tmp_path):
    need_module("openpyxl")
    frame = pd.read_csv(io.StringIO(CLEAN))
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    mixed = (tmp_path / "t.jsonl").read_text().replace("7.25", '"7.25"')
    (tmp_path / "mixed.jsonl").write_text(mixed)
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="About", index=False)
        frame.to_excel(book, index=False, startrow=2, startcol=1)
    for path in tmp_path.iterdir():
        assert content(read_dataset(path)) == content(read(CLEAN)), path
        assert content(read_dataset(read_table(path))) == content(read(CLEAN)), path


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_rows_are_whole_wherever_blocks_end(monkeypatch, end):
    for module in (lines, delimited):
        monkeypatch.setattr(module, "BLOCK_BYTES", 61)
    rng = random.Random(0)
    rows = [
        [f"r{i}", *("".join(rng.choices('é,"\na', k=rng.randrange(9))) for _ in "ab")]
        for i in range(300)
    ]
    typed = io.StringIO()
    csv.writer(typed, lineterminator=end, quoting=csv.QUOTE_ALL).writerows(
        [["id", "a", "b"], *rows]
    )
    saved = typed.getvalue() + f'last,5" disk,x{end}'
    table = records(io.BytesIO(saved.encode()))
    assert [list(row.values()) for row in table] == [*rows, ["last", '5" disk', "x"]]
    with pytest.raises(TreecompError, match=f"line {len(saved.splitlines()) + 1}: 2 cells"):
        read_table(io.BytesIO(f"{saved}one,short{end}".encode()))


def test_input_past_a_limit_is_refused():
    with pytest.raises(TreecompError, match="100,001 columns; the limit"):
        read_dataset(np.zeros((2, 100_001)))
    with pytest.raises(TreecompError, match="limit is 10,000 classes"):
        read_dataset(np.zeros((10_001, 1)), np.arange(10_001))
    with pytest.raises(TreecompError, match="limit of 1,000,000 characters"):
        read(f"c,y\n{'w' * 1_000_001},a\nv,b\n")
    with pytest.raises(TreecompError, match="line 7: the row is longer than the limit"):
        read(CLEAN + '"' + "w" * (40 << 20))


def test_csv_spectrum():
    paths = sorted(public("as-published", "csv-spectrum").glob("*.csv"))
    assert paths
    for path in paths:
        assert records(path) == json.loads(path.with_suffix(".json").read_bytes()), path


@pytest.mark.parametrize(
    ("name", "separator", "has_header", "target"),
    [
        ("adult.data", ",", False, None),
        ("agaricus-lepiota.data", ",", False, "x0"),
        ("bank-additional.csv", ";", True, None),
        ("datingTestSet.txt", "\t", False, None),
        ("datingTestSet2.txt", "\t", False, None),
        ("lenses.txt", "\t", False, None),
        ("titanic.csv", ",", True, "Survived"),
        ("watermelon3_0_Ch.csv", ",", True, None),
        ("winequality-red.csv", ";", True, None),
    ],
)
def test_a_published_table_gives_the_tree_of_its_cleaned_copy(name, separator, has_header, target):
    path = public("as-published", name)
    cleaned = pd.read_csv(
        path, sep=separator, header=0 if has_header else None, skipinitialspace=True,
        na_values="?",
    ).add_prefix("" if has_header else "x")  # fmt: skip
    ours, theirs = (treecomp.train(data, target, algorithm="id3") for data in (path, cleaned))
    assert ours.n_leaves > 1
    assert ours.show() == theirs.show()


def test_a_sheets_text_cells_show_its_decimal_mark(tmp_path):
    need_module("openpyxl")
    cells = {"price": ["1.234,5", 7.25], "count": ["2.068", "12"], "y": ["a", "b"]}
    pd.DataFrame(cells).to_excel(tmp_path / "t.xlsx", index=False)
    assert content(read_dataset(tmp_path / "t.xlsx"))[1] == {0: [1234.5, 7.25], 1: [2068, 12]}
