"""Generated SQL over columns of the types that real tables have, in the real engines."""

import math
import sqlite3
from contextlib import closing
from dataclasses import replace
from decimal import Decimal, localcontext

import numpy as np
import pyarrow as pa
import pytest

import treecomp
from tests.backends import DIALECTS, assert_agrees, balanced, engines, lone_model, need
from tests.support import random_model, reference
from tests.test_codegen_reading import COLUMNS, telling_models
from treecomp.codegen.dialects import DIALECTS as SPELLINGS
from treecomp.core.build import Node
from treecomp.features import Feature
from treecomp.support.dates import DateForm
from treecomp.support.notation import PLAIN, Notation
from treecomp.tree import Combine
from treecomp.verification.job import BrokenFileError

TYPED_COLUMNS = [
    pa.array([0, 1, 2, 10, None]),
    pa.array([0.0, -0.0, 1.0, 2.5, 0.1, math.nan, -math.nan, math.inf, None]),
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
    need(dialect)
    plain = [each for each in COLUMNS if not each.dates and each.notation == PLAIN]
    few = [each for each in plain if each.fill or "01" in each.categories or each.truncates]
    for feature in few if dialect == "spark" else plain:
        *_, model = telling_models(feature)
        sql = model.emit("sql", dialect=dialect)
        for column in TYPED_COLUMNS + ONLY_AS_CATEGORIES * feature.is_categorical:
            table = pa.table({"v": column, "w": [0] * len(column)})
            found = [row[0] for row in engines().query(dialect, table, sql)[1]]
            assert found == [reference(model, row)[0] for row in table.to_pylist()], feature


@pytest.mark.parametrize("dialect", DIALECTS)
def test_text_among_numbers_and_an_absent_column_are_errors(dialect):
    model = next(telling_models(Feature("height")))
    with pytest.raises(BrokenFileError, match=r"\btall"):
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


def numerals_around(number):
    """Its short and long forms, and texts at and beside the points halfway to its neighbours."""
    yield from (repr(number), f"{number:.18E}", f" {number:+.15g} ")
    with localcontext(prec=2000):
        for side in (-math.inf, math.inf):
            halfway = (Decimal(number) + Decimal(math.nextafter(number, side))) / 2
            yield from (f"{halfway * (1 + n * Decimal('1e-70')):f}" for n in (-1, 0, 1))


# SQLite 3.40's CAST misreads the first three, and that of 3.50 the next two.
MISREAD = (21.396509, 458.483981, 340.6925228550339, 7.2540212304146515e-202, 3.890685965422417e246)


@pytest.mark.parametrize("notation", [PLAIN, Notation(",", suffix="%")])
@pytest.mark.parametrize(
    "cuts", [MISREAD[:3], MISREAD[3:], (-0.3, 0.0, 1.0, 2.0**53, 1e23), (5e-324, 2e-308, 1e-307)]
)
def test_sqlite_reads_a_number_in_text_to_its_last_bit(cuts, notation):
    nodes = []
    for label, cut in enumerate(sorted({*cuts, *(math.nextafter(c, -math.inf) for c in cuts)})):
        nodes += [Node(0, cut, 1, [len(nodes) + 1, len(nodes) + 2]), Node(label=label)]
    model = lone_model([*nodes, Node(label=10)], [Feature("v", notation=notation)], range(11))
    texts = [text for cut in cuts for text in numerals_around(cut)]
    texts = [text.replace(".", notation.decimal) + notation.suffix for text in texts]
    found = query(model, "sqlite", pa.table({"v": texts}))[1]
    assert [row[0] for row in found] == [reference(model, {"v": text})[0] for text in texts]


def test_sqlite_finds_a_numbered_category_in_text_to_its_last_bit():
    model = by_category(*MISREAD[:3])
    assert over(model, "sqlite", *(f"'{number}'" for number in MISREAD[:3])) == [0, 1, 2]


@pytest.mark.parametrize("kind", ["TEXT", "NUMERIC", "TEXT COLLATE RTRIM", ""])
def test_sqlite_reads_columns_of_any_affinity_and_finds_a_row_by_its_index(kind):
    model, cells = balanced(30, n_columns=1), ["0.25", " 0.75", "", "NA", "true", None, 1]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE data (id INTEGER PRIMARY KEY, x0 {kind})")
        database.executemany("INSERT INTO data VALUES (?, ?)", enumerate(cells))
        database.execute(f"CREATE VIEW scored AS {model.emit('sql', keep='id')}")
        database.execute("ALTER TABLE data ADD COLUMN other")
        database.execute("ALTER TABLE data RENAME other TO another")  # checks every view again
        found = database.execute("SELECT prediction FROM scored ORDER BY id").fetchall()
        plan = database.execute("EXPLAIN QUERY PLAN SELECT * FROM scored WHERE id = 3").fetchall()
    assert [row[0] for row in found] == [reference(model, {"x0": cell})[0] for cell in cells]
    assert "PRIMARY KEY" in str(plan)


def by_category(*categories):
    return next(telling_models(Feature("v", "categorical", categories)))


def by_date(counts, cut):
    feature = Feature("v", dates=DateForm(counts))
    nodes = [Node(0, feature.number(cut), 1, [1, 2]), Node(label=0), Node(label=1)]
    return lone_model(nodes, [feature], ["early", "late"])


def over(model, dialect, *cells):
    """The predictions over a column that the engine makes from these expressions."""
    need(dialect)
    sql = model.emit("sql", dialect=dialect, table="typed", keep="n")
    rows = " UNION ALL ".join(f"SELECT {n} AS n, {cell} AS v" for n, cell in enumerate(cells))
    found = engines().query(dialect, pa.table({"x": [1]}), f"WITH typed AS ({rows})\n{sql}")[1]
    return [row[1] for row in sorted(map(tuple, found))]


@pytest.mark.parametrize(
    ("dialect", "categories", "cells", "expected"),
    [
        ("postgres", ("f", "t"), ("TRUE", "FALSE"), [1, 0]),
        ("postgres", (False, True), ("TRUE", "FALSE"), [1, 0]),
        ("postgres", ("ab", "cde"), ("CAST('cde' AS CHAR(6))", "CAST('ab' AS CHAR(6))"), [1, 0]),
        ("spark", ("ab", "cde"), ("RPAD('cde', 6)", "RPAD('ab', 6)"), [1, 0]),  # as CHAR(6) is
        ("spark", ("K", "k"), ("'k' COLLATE UTF8_LCASE", "'K' COLLATE UTF8_LCASE"), [1, 0]),
        ("duckdb", ("K", "k"), ("'k' COLLATE NOCASE", "'K' COLLATE NOCASE"), [1, 0]),
        ("sqlite", ("K", "k"), ("'k' COLLATE NOCASE", "'K' COLLATE NOCASE"), [1, 0]),
        ("duckdb", ("2024-03-01", "x"), ("DATE '2024-03-01'", "TIMESTAMP '2024-03-01'"), [0, 0]),
    ],
)
def test_an_engines_own_types_and_collations_change_nothing(dialect, categories, cells, expected):
    assert over(by_category(*categories), dialect, *cells) == expected


@pytest.mark.parametrize("dialect", DIALECTS[:3])
def test_a_typed_number_is_its_shortest_spelling_though_no_rule_tests_for_that(dialect):
    nodes = [Node(0, otherwise=1, children=[1, 2]), Node(members=[1], label=1), Node(label=0)]
    model = lone_model(nodes, [Feature("v", "categorical", ("1", "1.0"))], "ab")
    assert over(model, dialect, "1.0") == [reference(model, {"v": 1.0})[0]] == ["a"]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_booleans_are_ones_and_zeros_among_numbers(dialect):
    nodes = [Node(0, 0.1, 0, [1, 2]), Node(label=0), Node(label=1)]
    model = lone_model(nodes, [Feature("v")], "ab")
    assert over(model, dialect, "TRUE", "FALSE", "NULL") == list("baa")
    if dialect != "sqlite":  # the float32 that is nearest to 0.1 lies above it
        assert over(model, dialect, "CAST(0.1 AS REAL)") == ["b"]


@pytest.mark.parametrize("dialect", [each for each in DIALECTS if each != "sqlite"])
def test_typed_dates_and_instants_count_in_utc(dialect):
    days, seconds = by_date("days", "2024-03-01"), by_date("seconds", "2024-03-01 00:00:00")
    assert "<= '2024-03-01'" in days.emit("sql", dialect=dialect)
    naive, aware = (
        ("TIMESTAMP_NTZ", "TIMESTAMP") if dialect == "spark" else ("TIMESTAMP", "TIMESTAMPTZ")
    )
    for model, kind, cells in (
        (days, "DATE", ("2024-03-01", "2024-03-02")),
        (seconds, "DATE", ("2024-03-01", "2024-03-02")),
        (seconds, naive, ("2024-03-01 00:00:00.9", "2024-03-01 00:00:01")),
        (days, aware, ("2024-03-02 00:30:00+01:00", "2024-03-01 23:30:00-01:00")),
    ):
        assert over(model, dialect, *(f"{kind} '{cell}'" for cell in cells)) == ["early", "late"]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_dot_in_a_columns_name(dialect, tmp_path):
    assert_agrees(treecomp.train({"Sepal.Length": [1.0, 2.0]}, list("ab")), dialect, tmp_path)


def test_postgresql_is_refused_names_that_it_would_cut_to_the_same():
    model = treecomp.train({"x": [1.0, 2.0]}, ["é" * 30 + "a", "é" * 30 + "b"])
    assert model.emit("sql", dialect="duckdb", proba=True)
    with pytest.raises(treecomp.TreecompError, match="two columns that PostgreSQL calls"):
        model.emit("sql", dialect="postgres", proba=True)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_many_classes_share_one_walk(dialect, tmp_path):
    lone = balanced(80, n_classes=70)
    assert_agrees(lone, dialect, tmp_path, sample=100, proba=True)
    if dialect != "spark":
        tree = replace(lone.forest.tree, label=np.full_like(lone.forest.tree.label, -1))
        forest = replace(lone.forest, trees=(tree, tree), combine=Combine((0.0,) * 70, 2.0))
        assert_agrees(treecomp.Model(forest), dialect, tmp_path, sample=100, proba=True)


def test_the_query_grows_in_step_with_the_classes():
    small, large = (balanced(n, n_classes=n) for n in (1000, 10_000))
    sizes = [len(each.emit("sql", dialect="duckdb", proba=True)) for each in (small, large)]
    assert sizes[1] < 13 * sizes[0]
    with pytest.raises(treecomp.TreecompError, match="PostgreSQL allows 1,664"):
        large.emit("sql", dialect="postgres", proba=True)
