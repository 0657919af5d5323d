"""The same answers from threads, forked processes, Dask and Spark."""

import multiprocessing
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import treecomp
from tests.support import EXAMPLES, ROOT, need_module, need_tool, reference, run

pytestmark = pytest.mark.filterwarnings("ignore:::pyspark")
PENGUINS = EXAMPLES / "penguins.csv"


@pytest.fixture(scope="module")
def case():
    model, frame = treecomp.train(PENGUINS, "species", algorithm="id3"), pd.read_csv(PENGUINS)
    return model, frame, [model.predict_one(row) for row in frame.to_dict("records")]


def test_eight_threads_at_once(case):
    model, frame, expected = case
    fresh, many = pickle.loads(pickle.dumps(model)), pd.concat([frame] * 150)
    with ThreadPoolExecutor(8) as pool:
        answers = list(
            pool.map(lambda size: fresh.predict(many[:size]).tolist(), range(0, 51_600, 2150))
        )
    assert answers == [(expected * 150)[:size] for size in range(0, 51_600, 2150)]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_process_forked_after_first_use(case, tmp_path):
    model, frame, expected = case
    many = pd.concat([frame] * 200)
    many.to_csv(tmp_path / "many.csv", index=False)
    many.to_parquet(tmp_path / "many.parquet")

    def check():
        for data in (many, *tmp_path.iterdir()):
            assert model.predict(data, threads=2).tolist() == expected * 200

    check()
    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_dask(case):
    model, frame, expected = case
    parts = need_module("dask.dataframe").from_pandas(frame, npartitions=3)
    scored = parts.map_partitions(lambda part: part.assign(prediction=model.predict(part)))
    assert scored.compute()["prediction"].tolist() == expected


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    need_tool("java")
    builder = need_module("pyspark.sql").SparkSession.builder.master("local[2]")
    builder = builder.config("spark.ui.enabled", "false").config("spark.driver.host", "127.0.0.1")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("PYTHONPATH", str(ROOT))
        warehouse = str(tmp_path_factory.mktemp("warehouse"))
        with builder.config("spark.sql.warehouse.dir", warehouse).getOrCreate() as session:
            yield session


def test_spark_adds_what_the_command_does(case, spark, tmp_path):
    model, frame, expected = case
    rows = spark.createDataFrame(frame.reset_index()).repartition(2)
    scored = (
        treecomp.spark.predict(model, rows, proba=True, reasons=2).toPandas().sort_values("index")
    )
    assert scored["prediction"].tolist() == expected
    assert scored.filter(like="proba_").to_numpy().tolist() == model.predict_proba(frame).tolist()
    model.save(tmp_path / "m.json")
    run("predict", tmp_path / "m.json", PENGUINS, "--reasons", 2, "-o", tmp_path / "o.parquet")
    reasons, written = (
        ["reason_1", "reason_2", "reason_2_amount"],
        pd.read_parquet(tmp_path / "o.parquet"),
    )
    assert scored[reasons].reset_index(drop=True).equals(written[reasons])
    with pytest.raises(treecomp.TreecompError, match='no column "flipper_length_mm"'):
        treecomp.spark.predict(model, rows.drop("flipper_length_mm"))


def test_spark_reads_untidy_cells_and_counts_the_unseen(spark):
    cells = {
        "home.kind": ["rent", "own", "own", "rent"],
        "net `pay`": ["$1,200.50", "$3", "$4,000", "$5"],
    }
    model = treecomp.train(cells, list("abcd"), algorithm="id3")
    raw = [(" RENT", "$1,200.50"), ("Own ", "3"), ("boat", "NULL"), ("tent", "$5"), (None, None)]
    scored = treecomp.spark.predict(model, spark.createDataFrame(raw, list(cells)))
    with pytest.warns(treecomp.UnseenWarning, match="home.kind"):
        answers = [[row.prediction for row in scored.collect()] for _ in range(2)]
    assert answers == [[reference(model, dict(zip(cells, row, strict=True)))[0] for row in raw]] * 2
    assert scored.columns == [*cells, "prediction"]
    assert treecomp.spark.unseen(scored) == {"home.kind": 2}


def test_sparks_padding_is_no_part_of_a_cell(spark):
    model = treecomp.train({"c": ["a", "bb"], "y": [1, 2]}, algorithm="id3", exact=True)
    spark.sql("CREATE TABLE padded (c CHAR(6)) USING parquet")
    spark.sql("INSERT INTO padded VALUES ('a'), ('bb')")
    cast = "SELECT CAST(c AS CHAR(6)) AS c FROM VALUES ('a'), ('bb') AS t(c)"
    for keeps_type, query in ((False, "SELECT * FROM padded"), (True, cast)):
        spark.conf.set("spark.sql.preserveCharVarcharTypeInfo", keeps_type)
        scored = treecomp.spark.predict(model, spark.sql(query), unknown="error")
        assert sorted(map(tuple, scored.collect())) == [("a     ", 1), ("bb    ", 2)]
