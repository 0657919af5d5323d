"""Training on Spark, with executors in processes of their own."""

import os
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import treecomp
from tests.support import ROOT, need_module, need_tool
from treecomp import TreecompError
from treecomp.api.train import read_for_training
from treecomp.core.validate import check_forest
from treecomp.training.algorithms import auto

N_ROWS, MAX_ROWS = 60_000, 4_000


def customers(n_rows, seed):
    """Nine rows in ten are alike but for a rare class, so that one leaf gets most of them."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "row": np.arange(n_rows),
            "active": rng.random(n_rows) < 0.1,
            "plan.name": rng.choice(["basic", "plus", "pro", None], n_rows),
            "spend": np.where(rng.random(n_rows) < 0.1, np.nan, rng.random(n_rows)),
            "age": rng.random(n_rows),
            "weight": rng.integers(3, size=n_rows) / 2,
        }
    )
    leaves = (frame["plan.name"] == "pro") ^ (frame.spend.fillna(1) * 8 % 2 > 1)
    is_fraud = ~frame.active & (frame.age > 0.999)
    noise = rng.random(n_rows) < 0.05
    frame["label"] = np.select(
        [is_fraud, frame.active & (leaves ^ noise)], ["fraud", "left"], "stayed"
    )
    frame.loc[7, "plan.name"], frame.loc[9, "label"] = "legacy", "once"
    frame.loc[[7, 9], "weight"] = 1.0
    return frame


@pytest.fixture(scope="module")
def spark():
    need_tool("java")
    sql = need_module("pyspark.sql")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("PYTHONPATH", str(ROOT))
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_HOME", os.path.dirname(need_module("pyspark").__file__))
        settings = {
            "spark.ui.enabled": "false",
            "spark.driver.host": "127.0.0.1",
            "spark.executor.memory": "512m",
            "spark.sql.shuffle.partitions": "2",
            "spark.task.maxFailures": "1",
        }
        builder = sql.SparkSession.builder.master("local-cluster[2,1,512]")
        with builder.config(map=settings).getOrCreate() as session:
            yield session


@pytest.fixture(scope="module")
def table(spark, tmp_path_factory):
    frame, path = customers(N_ROWS, 0), tmp_path_factory.mktemp("spark") / "rows.parquet"
    frame.to_parquet(path, row_group_size=N_ROWS // 2)
    return frame, spark.read.parquet(str(path))


def assert_counts_are_of_all_the_rows(model, frame, weights=None):
    check_forest(model.forest)
    tree = model.forest.tree
    weights = pd.Series(1.0, frame.index) if weights is None else weights
    sums = weights.groupby([model.predictor.leaves(frame), frame.label]).sum()
    stored = zip(tree.value_owner.tolist(), np.array(model.classes)[tree.outputs], strict=True)
    assert dict(zip(stored, tree.values, strict=True)) == pytest.approx(sums[sums > 0].to_dict())


def test_a_frame_of_many_times_the_bound_trains_as_well_as_on_one_machine(table, monkeypatch):
    from treecomp.distributed import tasks

    grow_subtree = tasks.grow_subtree

    def bounded(errand, opened, blocks):
        size = sum(map(len, blocks["block"].to_pylist())) // tasks._record(errand.forest).itemsize
        assert size <= MAX_ROWS
        return grow_subtree(errand, opened, blocks)

    monkeypatch.setattr("treecomp.distributed.rounds.grow_subtree", bounded)
    (frame, rows), new, shares = table, customers(N_ROWS, 1), []
    model = treecomp.spark.train(
        rows, "label", ignore="weight", max_rows=MAX_ROWS, progress=shares.append
    )
    local = treecomp.train(frame, "label", ignore="weight")
    assert model.forest.features == local.forest.features
    assert "legacy" in model.forest.features[2].categories
    assert model.classes == ["fraud", "left", "once", "stayed"]
    assert_counts_are_of_all_the_rows(model, frame)
    ours, theirs = model.evaluate(new), local.evaluate(new)
    assert ours.accuracy >= theirs.accuracy - 0.003
    assert ours.classes[0].recall > 0.9
    assert model.forest.validation["accuracy"] == pytest.approx(ours.accuracy, abs=0.03)
    for phrase in ("Read 60,000 rows", '"row": it counts the rows', "subtrees in"):
        assert phrase in model.summary
    assert int(model.summary.split("sample of ")[-1].split()[0].replace(",", "")) <= MAX_ROWS
    assert (shares == sorted(shares), shares[-1]) == (True, 1)


def test_weights_limits_and_the_textbooks_algorithms(table):
    frame, rows = table
    options = {"weights": "weight", "class_weights": {"fraud": 5}, "max_depth": 6, "max_leaves": 25}
    model = treecomp.spark.train(rows, algorithm="c4.5", max_rows=MAX_ROWS, **options)
    assert_counts_are_of_all_the_rows(
        model, frame, frame.weight * (1 + 4 * (frame.label == "fraud"))
    )
    assert model.forest.tree.depth <= 6
    assert 5 < model.n_leaves <= 25
    assert (model.forest.origin, model.forest.weighted) == ("c4.5", True)


def test_regression_leaves_hold_the_means_of_all_the_rows(table):
    (frame, rows), sql = table, need_module("pyspark.sql.functions")
    options = {"task": "regress", "algorithm": "id3", "max_depth": 3, "max_rows": MAX_ROWS}
    as_text = sql.when(sql.isnotnull("spend"), rows.spend.cast("string")).otherwise(" N/A")
    model = treecomp.spark.train(rows.withColumn("spend", as_text), "spend", **options)
    frame = frame.dropna(subset="spend")
    means = frame.spend.groupby(model.predictor.leaves(frame)).transform("mean")
    assert model.predict(frame) == pytest.approx(means.to_numpy())
    assert model.forest.tree.rows[0] == len(frame)
    assert f"Read {len(frame):,} rows" in model.summary


def test_a_frame_within_the_bound_gives_the_tree_that_train_does(table):
    frame, rows = table
    model, local = (
        treecomp.spark.train(rows, "active", threshold=0.2),
        treecomp.train(frame, "active", threshold=0.2),
    )
    assert model.emit() == local.emit()


def test_refusals_come_back_as_messages(table):
    frame, rows = table
    one_negative = rows.selectExpr("age", "if(row = 11, -1, 1) as w", "active")
    one_word = rows.selectExpr("age", "if(row = 11, 'two', '1') as w", "active")
    for arguments, options, message in (
        ((frame,), {}, "takes a Spark DataFrame"),
        ((rows, "lable"), {}, 'did you mean "label"'),
        ((rows,), {"weights": [1, 2]}, "name of a column"),
        ((rows,), {"max_rows": 3}, "from 500 up"),
        ((one_negative,), {"weights": "w", "max_depth": 0, "max_rows": 500}, "from 0 up"),
        ((one_word,), {"weights": "w", "max_depth": 0, "max_rows": 500}, "plain number"),
    ):
        with pytest.raises(TreecompError, match=message):
            treecomp.spark.train(*arguments, **options)


@pytest.mark.parametrize("task", ["classify", "regress"])
def test_a_tree_finished_from_sums_is_the_one_finished_from_rows(task):
    need_module("pyspark")
    from treecomp.distributed import recount, tasks

    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((5_000, 3)), columns=list("abc"))
    y = frame.a + frame.b * frame.c + rng.normal(0, 0.3, 5_000)
    frame["y"] = y > 1 if task == "classify" else 1e6 + y
    dataset, settings = read_for_training(frame, "y", task=task, threads=1)
    plan = auto.choose(auto.prepare_for_auto(dataset, settings)[0], settings, 1, None)[0]
    forest = tasks.grown(dataset, settings, plan)
    errand = tasks.Errand(forest, list(frame), None, None, settings, plan, 500)
    (sums,) = tasks.sum_leaves(errand, 2.0, iter(pa.table(frame).to_batches(700)))
    sums = {name: np.array(sums[name]) for name in sums.column_names}
    models = [
        treecomp.Model(each)
        for each in (forest, recount.recounted(forest, sums, 2.0, settings, plan))
    ]
    first, second = (
        each.predict_proba(frame) if each.classes else each.predict(frame) for each in models
    )
    assert models[1].n_leaves > 8
    assert np.abs(first - second).mean() < 0.005
