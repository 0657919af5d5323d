"""What training makes of each kind of column, label and weight."""

import datetime
import io
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import treecomp
from tests.test_reading import content
from treecomp import TreecompError
from treecomp.tables.binding import read_labelled
from treecomp.tables.cells.distinct import KernelLoad
from treecomp.tables.infer.examples import read_dataset, read_labels

COLUMNS = {
    "word": ["red", None, "a word too long to lie in a view", "red", ""] * 20,
    "number": [1.5, 2.0, None, -4.0, 2.0] * 20,
    "whole": [3, None, 5, 3, 9] * 20,
    "flag": [True, False, None, True, True] * 20,
    "y": ["a", "b", "a", "b", "b"] * 20,
}


def frames():
    frame, table = pd.DataFrame(COLUMNS), pa.table(COLUMNS)
    yield from (frame, table, pl.DataFrame(COLUMNS), pl.LazyFrame(COLUMNS), frame.astype(object))
    yield frame.convert_dtypes()
    yield frame.convert_dtypes(dtype_backend="pyarrow")
    for dtype in ("string[python]", "string[pyarrow]", "category"):
        yield frame.astype({"word": dtype, "y": dtype})
    yield frame.astype({"word": pd.CategoricalDtype(["unused", *{*COLUMNS["word"]} - {None}])})
    yield pl.DataFrame(COLUMNS).cast({"word": pl.Categorical, "y": pl.Enum(["b", "a"])})
    coded = [
        part.set_column(0, "word", part["word"].dictionary_encode())
        for part in (table[:33], table[33:])
    ]
    yield pa.concat_tables(coded)
    yield pa.concat_tables([table, table])[5:105]
    yield table.to_pylist()
    yield table.to_batches()[0]


@pytest.fixture(params=[-1, 10**12], ids=["kernels", "python"], autouse=True)
def either_path(request, monkeypatch):
    monkeypatch.setattr(KernelLoad, "cells_to_spare", request.param)


def test_every_container_reads_alike():
    expected = read_dataset(COLUMNS)
    categories = [feature.categories for feature in expected.features]
    assert categories == [("a word too long to lie in a view", "red"), (), (), (False, True)]
    assert expected.columns[0][:5].tolist() == [1, 2, 0, 1, 2]
    model = treecomp.train(COLUMNS, algorithm="id3")
    for frame in frames():
        assert content(read_dataset(frame)) == content(expected)
        assert model.predict(frame, unknown="error").tolist() == COLUMNS["y"]


def test_the_textbooks_rows_and_names():
    dataset = read_dataset([[1, 1, "yes"], [1, 0, "no"], [0, 1, "no"]], names=["a", "b"])
    assert [(each.name, each.categories) for each in dataset.features] == [
        ("a", (0, 1)),
        ("b", (0, 1)),
    ]
    assert (dataset.target, dataset.classes) == ("class", ("no", "yes"))


@pytest.mark.parametrize("order", "CF")
def test_an_array_of_floats_is_not_copied(order):
    x = np.random.default_rng(0).random((200, 3), np.float32).copy(order)
    dataset = read_dataset(x, x[:, 0] > 0.5)
    assert [np.shares_memory(column, x) for column in dataset.columns.values()] == [True] * 3


MISLEADING = {
    "it counts the rows": [5, 3, 4, 1, 2, 6, 7, 8, 9, 10, 11, 12],
    "nearly every row has its own value": [f"name {i}" for i in range(12)],
    "it holds dates": ["31/01/2024", "01/02/2024"] * 6,
    "it is constant": [2.5] * 12,
    "it is empty": [None] * 12,
}


@pytest.mark.parametrize("reason", MISLEADING)
def test_a_misleading_column_is_left_out_unless_named_or_alone(reason):
    table = {"odd": MISLEADING[reason], "x": [1.5, 2.5] * 6, "y": ["a", "b"] * 6}
    dataset = read_dataset(table)
    assert list(dataset.columns) == [1]
    assert f'Left out "odd": {reason}.' in dataset.notes
    several = re.sub("^it", "each", reason)
    assert (
        f'Left out "too" and "odd": {several}.' in read_dataset({"too": table["odd"]} | table).notes
    )
    assert 0 in read_dataset(table, categorical="odd").columns
    assert 0 in read_dataset(table, ignore="x").columns


def test_typed_dates_are_left_out_and_few_rows_are_not_screened():
    days = [datetime.datetime(2024, 1, day) for day in (1, 2, 3)]
    table = {"day": days, "id": [1, 2, 3], "name": list("pqr"), "y": list("aba")}
    for data in (table, pd.DataFrame(table), pa.table(table)):
        assert list(read_dataset(data).columns) == [1, 2]


def test_rows_with_no_label_or_weight_leave_no_trace():
    table = {"c": list("rgxz"), "w": [1, 2, None, 0], "y": ["a", "b", None, "c"]}
    dataset = read_dataset(table, weights="w")
    assert (dataset.features[0].categories, dataset.classes) == (("g", "r"), ("a", "b"))
    assert (dataset.weights.tolist(), dataset.target_position) == ([1, 2], 1)
    assert dataset.notes == ("Left out 1 row with no label (row 3).", "Left out 1 row of weight 0.")


@pytest.mark.parametrize(
    "labels", [[10, 30, 20], ["10", "30"], [True, False], [0.5, 1.0], [2**70, 1]]
)
def test_labels_stay_as_they_were_given(labels):
    classes, codes = read_labels(labels * 20)
    assert [repr(classes[code]) for code in codes] == list(map(repr, labels * 20))


def test_new_labels_follow_the_models_classes():
    forest = treecomp.train({"x": [1, 2], "y": ["good", "poor"]}).forest
    dataset = read_labelled(forest, io.StringIO("x,y\n1,POOR\n2,?\n3,fair\n"))
    assert (dataset.classes, dataset.labels.tolist()) == (("good", "poor", "fair"), [1, 2])
    assert dataset.columns[0].tolist() == [1, 3]


XY = {"x": [1, 2, 3], "y": ["a", "b", "a"]}


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([], {}, "empty"),
        ({"x": [], "y": []}, {}, "empty"),
        (XY, {"target": "Y"}, 'no column "Y"; did you mean "y"'),
        (XY, {"target": [1, 2]}, "2 values, but the table has 3 rows"),
        (XY, {"target": [None, np.nan, ""]}, "no row has a label"),
        (XY, {"task": "regress"}, 'row 1: column "y".*"a"'),
        (XY, {"weights": [1, -1, 1]}, "row 2.*weight"),
        (XY, {"weights": [0, 0, 0]}, "every weight is zero"),
        (XY, {"categorical": "x", "numeric": "x"}, "more than one"),
        (XY, {"ignore": "y"}, "is the target"),
        (XY, {"seperator": ";"}, 'did you mean "separator"'),
        ({"x": [1, 2], "y": [1]}, {}, '"y" has 1 cell'),
        ({"x": [[1], [2]], "y": [1, 2]}, {}, '"x" holds lists'),
        ({"x": [1, 2.5, "n.d.", 4], "y": [1, 2, 1, 2]}, {}, 'row 3: column "x".*"n.d."'),
        ({"x": range(50), "y": np.arange(50) / 7}, {}, 'task="regress"'),
        (pd.DataFrame([[1, 2, 3]], columns=list("aay")), {}, '"a" is repeated'),
        ([[1, 2], [3]], {}, "row 2 has 1 cell"),
        (np.arange(3), {}, "2 dimensions"),
        (7, {}, "not int"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(data, options, message):
    with pytest.raises(TreecompError, match=message):
        read_dataset(data, **options)


def test_many_columns_categories_and_classes():
    words = [f"c{i}" for i in range(100_000)]
    dataset = read_dataset({"c": pa.array(words * 2)}, np.arange(200_000) % 1000)
    assert [dataset.features[0].categories[code] for code in dataset.columns[0]] == words * 2
    assert len(dataset.classes) == 1000
    wide = np.random.default_rng(0).random((50, 1000))
    assert len(read_dataset(wide, wide[:, 0] > 0.5).columns) == 1000


@pytest.mark.parametrize(
    "cells", [pd.cut([1, 5], 2), pd.to_timedelta([1, 2], "D"), pd.to_datetime([0, 10**9])]
)
def test_pandas_own_types_are_categories_as_the_reference_walk_reads_them(cells):
    frame = pd.DataFrame({"x": cells, "y": ["a", "b"]})
    model = treecomp.train(frame)
    assert (
        model.predict(frame).tolist() == [model.predict_one([cell]) for cell in cells] == ["a", "b"]
    )
