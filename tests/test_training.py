"""The default algorithm, the settings, and the train command."""

import csv
import math
import re
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import treecomp
from tests import slow_trainer
from tests.support import EXAMPLES, ROOT, public, public_table, run
from tests.test_growing import random_table, train
from treecomp import TreecompError
from treecomp.api.train import read_for_training
from treecomp.core.rules import rules_of
from treecomp.evaluation.metrics import score
from treecomp.evaluation.refitting import answered
from treecomp.training.fitting import fit
from treecomp.training.settings import Settings

PENGUINS = EXAMPLES / "penguins.csv"


def four_folds(name, algorithm):
    """The mean accuracy, label rules, Brier score and AUC on the peers' folds."""
    path, spec = public_table(name)
    dataset, _ = read_for_training(path, **spec)
    scores = []
    for fold in range(4):
        is_test = np.arange(dataset.n_rows) % 4 == fold
        forest = fit(dataset.take(~is_test), Settings(algorithm)).forest
        found = answered(forest, dataset.take(is_test), 1)
        figures = score(found.truth, found.answers, False, found.shares)
        is_two = len(dataset.classes) == 2
        rules = rules_of(forest, "label").tree.n_leaves
        brier, auc = (2 * figures.brier, figures.auc) if is_two else (figures.brier, np.nan)
        scores.append((figures.accuracy, rules, brier, auc))
    return np.mean(scores, axis=0)


def peer_rows():
    with open(public("expected", "peer-accuracy.csv"), encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_default_is_more_accurate_and_smaller_than_the_peers():
    scores = np.array([four_folds(row["table"], "auto") for row in peer_rows()])
    accuracy, rules, brier, auc = scores.T
    assert accuracy.mean() >= 0.866
    assert math.exp(np.log(rules).mean()) <= 39.4
    assert brier.mean() < 0.2
    assert np.nanmean(auc) >= 0.887
    assert brier[~np.isnan(auc)].mean() <= 0.189


def test_c45_is_as_accurate_as_j48():
    gaps = [four_folds(row["table"], "c4.5")[0] - float(row["j48_accuracy"]) for row in peer_rows()]
    assert abs(np.mean(gaps)) < 0.005


@pytest.mark.parametrize("n_classes", [2, 3, 7])
def test_categories_that_behave_alike_share_a_branch(n_classes):
    codes = np.random.default_rng(0).integers(35, size=2_000)
    model = treecomp.train({"c": [f"c{code}" for code in codes]}, codes % n_classes)
    assert model.n_leaves == n_classes
    assert all(model.predict_one({"c": f"c{code}"}) == code % n_classes for code in range(35))


@pytest.mark.parametrize("task", ["classify", "regress"])
def test_a_noise_column_with_many_values_does_not_fool_the_default(task):
    rng = np.random.default_rng(0)
    signal_ = rng.integers(2, size=2_000)
    table = {"noise": [f"n{code}" for code in rng.integers(700, size=2_000)], "signal": signal_}
    labels = signal_ ^ (rng.random(2_000) < 0.25)
    assert "noise" in treecomp.train(table, labels, task=task, algorithm="id3").to_dict()
    model = treecomp.train(table, labels, task=task)
    assert (list(model.to_dict()), model.n_leaves) == (["signal"], 2)


def test_a_number_is_learnt_from_many_categories_of_which_most_are_rare():
    rng = np.random.default_rng(0)
    x, towns = rng.normal(size=2_000), rng.zipf(1.2, 2_000) % 400
    y = rng.normal(size=400)[towns] + x + rng.normal(0, 1.2, 2_000)
    model = treecomp.train({"x": x, "town": towns}, y, task="regress", categorical="town")
    assert model.importances().get("town", 0) > 0.1


def test_an_outlier_gets_no_leaf_of_its_own():
    for seed in range(12):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(3_000, 4))
        y = 3 * np.sin(x[:, 0]) + x[:, 1] + rng.standard_t(2.1, 3_000)
        assert treecomp.train(x, y, task="regress").forest.tree.rows.min() >= 8


def test_the_default_learns_xor_and_finds_nothing_in_noise():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=(400, 2))
    assert np.array_equal(treecomp.train(x, x[:, 0] ^ x[:, 1]).predict(x), x[:, 0] ^ x[:, 1])
    assert treecomp.train(rng.random((3_000, 5)), rng.random(3_000) < 0.2).n_leaves == 1
    assert treecomp.train(rng.random((3_000, 5)), rng.random(3_000), task="regress").n_leaves == 1


def test_the_default_keeps_a_rare_class():
    x = np.random.default_rng(0).random((20_000, 4))
    is_rare = (x[:, 0] > 0.95) & (x[:, 1] > 0.95)
    assert np.mean(treecomp.train(x, is_rare).predict(x)[is_rare]) > 0.95


def test_the_stated_validation_accuracy_is_near_that_on_new_rows():
    columns, labels = random_table(3, 20_000, spread=50)
    model = train({name: cells[:5_000] for name, cells in columns.items()}, labels[:5_000], "auto")
    stated = float(re.search(r"validation accuracy ([\d.]+)%", model.summary)[1]) / 100
    assert stated == pytest.approx(np.mean((model.predict(columns) == labels)[5_000:]), abs=0.02)


def test_the_stated_validation_rmse_is_near_the_noise():
    rng = np.random.default_rng(0)
    x = rng.random((4_000, 3))
    model = treecomp.train(x, 1e4 * (x[:, 0] > 0.5) + rng.normal(0, 300, 4_000), task="regress")
    assert float(re.search(r"RMSE (\d+)", model.summary)[1]) == pytest.approx(300, rel=0.3)
    assert model.n_leaves == 2


def test_under_fifty_rows_the_default_is_id3_and_says_so():
    columns, labels = random_table(0, 49)
    model = train(columns, labels, "auto")
    assert model.to_dict() == train(columns, labels).to_dict()
    assert "plain ID3" in model.summary


@given(st.integers(), st.integers(1, 14))
def test_max_leaves_gives_the_best_pruning_within_the_budget(seed, max_leaves):
    columns, labels = random_table(seed, 60)
    options = slow_trainer.least_errors_by_leaves(train(columns, labels).forest.tree)
    model = train(columns, labels, max_leaves=max_leaves)
    if max(options) > max_leaves:
        least = min(errors for leaves, errors in options.items() if leaves <= max_leaves)
        assert np.sum(model.predict(columns) != labels) == least
        assert model.n_leaves <= max_leaves
    else:
        assert model.n_leaves == max(options)


@pytest.mark.parametrize("algorithm", ["auto", "c4.5"])
def test_limits_hold_and_counts_are_true_after_pruning(algorithm):
    for seed in range(8):
        columns, labels = random_table(seed, 600, n_classes=5, spread=12)
        assert train(columns, labels, algorithm, max_leaves=4).n_leaves <= 4
        assert train(columns, labels, algorithm, max_depth=2).forest.tree.depth <= 2
        model = train(columns, labels, algorithm)
        tree, reached = model.forest.tree, model.predictor.leaves(columns)
        for leaf in np.flatnonzero(tree.feature < 0):
            counts = np.bincount(np.array(labels)[reached == leaf])
            assert tree.values_of(leaf) == {label: n for label, n in enumerate(counts) if n}
            shares = model.forest.leaf_probabilities(leaf)
            assert shares[tree.label[leaf]] == max(shares)


def test_lower_confidence_prunes_more():
    sizes = [
        treecomp.train(PENGUINS, "sex", algorithm="c4.5", confidence=c).n_leaves
        for c in (0.001, 0.5)
    ]
    assert sizes[0] < sizes[1]


def test_class_weights_change_the_vote():
    table, labels = {"c": list("rrrgggggg")}, [0, 0, 1, 0, 0, 0, 0, 0, 0]
    assert treecomp.train(table, labels).predict_one({"c": "r"}) == 0
    for class_weights, share in (("balanced", 0.8), ({"1": 3}, 0.6)):
        model = treecomp.train(table, labels, class_weights=class_weights)
        assert model.predict_one({"c": "r"}) == 1
        assert model.predict_proba({"c": ["r"]})[0, 1] == pytest.approx(share)


@pytest.mark.parametrize("algorithm", ["id3", "c4.5", "auto"])
@pytest.mark.parametrize("shape", ["1,000 columns", "100,000 categories", "1,000 classes"])
def test_large_shapes_are_learned(shape, algorithm):
    rng = np.random.default_rng(0)
    if shape == "1,000 columns":
        table = rng.random((400, 1_000))
        labels = table[:, -1] > 0.5
    elif shape == "100,000 categories":
        codes = np.arange(400_000) % 100_000
        table, labels = pd.DataFrame({"c": pd.Categorical(codes)}), codes % 3
    else:
        labels = np.arange(10_000) % 1_000
        table = (labels + rng.random(10_000) / 2).reshape(-1, 1)
    assert (
        np.mean(treecomp.train(table, labels, algorithm=algorithm).predict(table) == labels) > 0.95
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"algorithm": "c45"}, 'did you mean "c4.5"'),
        ({"max_dept": 2}, 'did you mean "max_depth"'),
        ({"max_depth": -1}, "max_depth must be a whole number"),
        ({"min_leaf": 0.5}, "min_leaf must be a whole number"),
        ({"threads": 0}, "threads must be"),
        ({"confidence": 0.1}, '"c4.5" only'),
        ({"algorithm": "c4.5", "confidence": 0.9}, "confidence must be"),
        ({"class_weights": {"Adelia": 2}}, 'did you mean "Adelie"'),
        ({"class_weights": {"Adelie": -2}}, "above 0"),
        ({"class_weights": "equal"}, '"balanced"'),
        ({"target": "year", "task": "regress", "algorithm": "c4.5"}, "only classifies"),
        ({"target": "year", "task": "regress", "class_weights": "balanced"}, "needs classes"),
    ],
)
def test_a_bad_setting_is_refused_by_name(options, message):
    with pytest.raises(TreecompError, match=message):
        treecomp.train(PENGUINS, **options)


def test_progress_rises_to_one():
    shares = []
    treecomp.train(PENGUINS, progress=shares.append)
    assert len(shares) > 2
    assert shares == sorted(shares)
    assert shares[-1] == 1


@pytest.mark.parametrize(
    "arguments",
    [  # alternating labels make a chain as deep as the table is long
        'np.arange(600_000.0)[:, None] / 3, np.arange(600_000) % 2, algorithm="id3"',
        'x, (x.sum(1) * 50).astype(int), algorithm="boosted", task="classify", max_leaves=100_000',
    ],
    ids=["id3", "boosted"],
)
def test_ctrl_c_stops_a_fit_that_would_take_many_minutes(arguments):
    script = f"""if True:
        import numpy as np, treecomp
        x = np.random.default_rng(0).random((20_000, 10))
        treecomp.train({arguments}, threads=2, progress=lambda share: print(flush=True))
    """
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, **pipes) as process:
        process.stdout.readline()
        time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        try:
            assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()


def test_the_command_says_what_it_read_and_made(tmp_path):
    outputs = [tmp_path / name for name in ("m.json", "m.py", "m.c")]
    result = run("train", PENGUINS, "--max-leaves", 3, *(f"-o{path}" for path in outputs))
    assert (result.exit_code, result.stdout) == (0, "")
    for phrase in ("344 rows", "island", "categorical, 3 values", "numeric", "3 leaves", "m.h"):
        assert phrase in result.stderr
    assert outputs[1].read_text() == treecomp.load(outputs[0]).emit("python")


def test_the_command_prints_the_tree_when_given_no_output():
    result = run("train", PENGUINS, "--class-weights", "Adelie=2", "--ignore", "island")
    model = treecomp.train(PENGUINS, class_weights={"Adelie": 2}, ignore=["island"])
    assert result.stdout == f"{model}\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--target", "Specie"], 'did you mean "species"'),
        (["-o", "tree.doc"], "cannot tell what to write"),
        (["-o", "absent/tree.py"], "no folder"),
        (["--class-weights", "2"], "CLASS=WEIGHT"),
    ],
)
def test_the_command_refuses_with_status_two(arguments, message):
    result = run("train", PENGUINS, *arguments)
    assert result.exit_code == 2
    assert message in result.stderr
