"""The same answers from threads, forked processes, Dask and Spark."""

import multiprocessing
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import treecomp
from tests.support import EXAMPLES, ROOT, need_module, need_tool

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


def test_spark(case, monkeypatch):
    model, frame, expected = case
    need_tool("java")
    sql = need_module("pyspark.sql")
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    builder = sql.SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false")
    with builder.config("spark.driver.host", "127.0.0.1").getOrCreate() as spark:
        rows = spark.createDataFrame(frame.reset_index()).repartition(2)
        scored = treecomp.spark.predict(model, rows, proba=True).toPandas().sort_values("index")
        with pytest.raises(treecomp.TreecompError, match='no column "flipper_length_mm"'):
            treecomp.spark.predict(model, rows.drop("flipper_length_mm"))
    assert scored["prediction"].tolist() == expected
    assert scored.filter(like="proba_").to_numpy().tolist() == model.predict_proba(frame).tolist()
