"""Training on Spark under local[2], beside MLlib's tree and beside training on one machine."""

import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from pyspark.ml.classification import DecisionTreeClassifier
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import SparkSession

import treecomp
from benchmarks.harness import duration, numbers, row, wanted

HEADER = "| Case | treecomp | Accuracy | Peer | Its accuracy | Ratio |\n" + "| --- " * 6 + "|"
N_ROWS, N_TEST_ROWS = 2_000_000, 200_000


def timed(call, n_calls):
    """The result, and the best time. The first call also waits for the JVM to compile its code."""
    times = []
    for _ in range(n_calls):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return result, min(times)


def measure(spark, folder):
    x, y = numbers(N_ROWS + N_TEST_ROWS)
    frame = pd.DataFrame(x, dtype=np.float64).add_prefix("x").assign(label=y)
    frame, test = frame[:N_ROWS], frame[N_ROWS:]
    frame.to_parquet(folder / "train.parquet", row_group_size=100_000)
    test.to_parquet(folder / "test.parquet")
    rows = spark.read.parquet(str(folder / "train.parquet"))
    assembled = VectorAssembler(inputCols=rows.columns[:-1], outputCol="features").transform

    def mllib(rows):
        return DecisionTreeClassifier(maxDepth=10).fit(assembled(rows))

    # Both first run on a few rows, so that neither pays for starting Spark's code and workers.
    few = rows.limit(5_000).repartition(2).cache()
    mllib(few), treecomp.spark.train(few, max_rows=2_000)

    def report(name, options, n_calls, peer, accuracy, seconds):
        model, took = timed(lambda: treecomp.spark.train(rows, "label", **options), n_calls)
        row(name, duration(took), f"{model.evaluate(test).accuracy:.2%}",
            f"{peer} {duration(seconds)}", f"{accuracy:.2%}", f"{seconds / took:.1f}×")  # fmt: skip

    if wanted(name := "2,000,000 × 20, depth 10"):
        peer, seconds = timed(lambda: mllib(rows), 2)
        answers = peer.transform(assembled(spark.read.parquet(str(folder / "test.parquet"))))
        accuracy = answers.where("prediction = label").count() / N_TEST_ROWS
        report(name, {"max_depth": 10}, 2, "MLlib", accuracy, seconds)
    if wanted(name := "2,000,000 × 20, defaults"):
        local, seconds = timed(lambda: treecomp.train(frame, threads=2), 1)
        report(name, {}, 1, "train, in memory", local.evaluate(test).accuracy, seconds)


def run():
    os.environ["PYSPARK_PYTHON"] = sys.executable
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "4g",  # so that MLlib keeps its rows in memory
    }
    builder = SparkSession.builder.master("local[2]").config(map=settings)
    with TemporaryDirectory() as folder, builder.getOrCreate() as spark:
        measure(spark, Path(folder))
