"""Generated SQL over columns of the types that real tables have, in the real engines."""

import math
import sqlite3

import numpy as np
import pyarrow as pa
import pytest

import treecomp
from tests.backends import DIALECTS, assert_agrees, engines, lone_model, need
from tests.support import random_model
from tests.test_codegen import COLUMNS, telling_models
from treecomp.codegen.dialects import DIALECTS as SPELLINGS
from treecomp.core.build import Node
from treecomp.features import Feature
from treecomp.verification.job import BrokenFileError

TYPED_COLUMNS = [
    pa.array([0, 1, 2, 10, None]),
    pa.array([0.0, 1.0, 2.5, 0.1, math.nan, -math.nan, math.inf, None]),
    pa.array(["", "?", "NA", " n/a ", "nan", "1", "1.0", "01", " 1 ", "1e0", "2.5", ".1", None]),
]
ONLY_AS_CATEGORIES = [
    pa.array([True, False, None]),
    pa.array(["red", "Red", "red ", "None", "true", "FALSE", str(2**53 + 1)]),
    pa.array([2**53, 2**53 + 1]),
]


def query(model, dialect, table, **options):
    need(dialect)
    return engines().query(dialect, table, model.emit("sql", dialect=dialect, **options))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_columns_of_any_type_are_read_as_the_reference_walk_reads_them(dialect):
    for feature in (COLUMNS[2], *COLUMNS[6:8]) if dialect == "spark" else COLUMNS:
        *_, model = telling_models(feature)
        for column in TYPED_COLUMNS + ONLY_AS_CATEGORIES * feature.is_categorical:
            table = pa.table({"v": column, "w": [0] * len(column)})
            found = [row[0] for row in query(model, dialect, table)[1]]
            assert found == [model.predict_one(row) for row in table.to_pylist()], (feature, column)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_text_among_numbers_and_an_absent_column_are_errors(dialect):
    model = next(telling_models(Feature("height")))
    with pytest.raises(BrokenFileError, match="tall"):
        query(model, dialect, pa.table({"height": ["1", "tall"]}))
    with pytest.raises(BrokenFileError, match="height"):
        query(model, dialect, pa.table({"heihgt": [1.0]}))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_kept_columns_pass_through_and_a_refused_row_is_null(dialect):
    model = treecomp.train({"c": list("rrg")}, list("aab"))
    table = pa.table({"c": ["g", "blue", None], "order id": [7, 8, 9]})
    names, rows = query(model, dialect, table, keep=["order id", "c"], proba=True, unknown="error")
    assert names == ["order id", "c", "prediction", "proba_a", "proba_b"]
    assert [list(row) for row in rows] == [
        [7, "g", "b", 0, 1],
        [8, "blue", None, None, None],
        [9, None, "a", 1, 0],
    ]


def test_a_table_in_a_schema_and_a_query_inside_another():
    nodes = [Node(0, 0.5, 1, [1, 2]), Node(label=0), Node(label=1)]
    sql = lone_model(nodes, [Feature("x")], "ab").emit("sql", table='main."a.b; --"')
    database = sqlite3.connect(":memory:")
    database.executescript(f'CREATE TABLE "a.b; --" AS SELECT 1 AS x; CREATE VIEW v AS {sql}')
    assert database.execute("SELECT prediction FROM v").fetchall() == [("b",)]
    database.close()


def test_verify_needs_no_flags_for_the_table_or_kept_columns(tmp_path):
    assert_agrees(random_model(5), "sqlite", tmp_path, table="shop.my sales", keep=["id", "age"])


@pytest.mark.parametrize("dialect", DIALECTS[:3])
def test_an_engine_reads_each_number_back_to_the_same_bits(dialect):
    need(dialect)
    rng = np.random.default_rng(0)
    anywhere = rng.integers(2**63 - 2**52, size=2000).view(np.float64)
    numbers = [*anywhere.tolist(), *(-rng.random(8000)).round(9).tolist(), 5e-324, math.inf]
    rows = ", ".join(f"({SPELLINGS[dialect].double(number)})" for number in numbers)
    found = engines().query(dialect, pa.table({"x": [1]}), f"SELECT * FROM (VALUES {rows}) AS v")[1]
    assert [float(row[0]) for row in found] == numbers
