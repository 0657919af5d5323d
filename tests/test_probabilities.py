"""Trees that rank: shrinkage, budgets, thresholds, folds, the summary and the metrics."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import treecomp
from tests.support import EXAMPLES, need_module, public, run
from tests.test_growing import random_table
from treecomp import TreecompError
from treecomp.core.rules import rules_of
from treecomp.core.validate import check_forest
from treecomp.evaluation.refitting import draw_folds
from treecomp.tables.infer.examples import read_dataset
from treecomp.training import sizing
from treecomp.training.grow import grow
from treecomp.training.kernels.records import Growth
from treecomp.training.prepare import prepare

PENGUINS = EXAMPLES / "penguins.csv"


def loans(n_rows, rate=0.025, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n_rows, 6)).astype(np.float32)
    odds = np.exp(0.8 * x[:, 0] - 0.5 * x[:, 1] + 1.0 * (x[:, 2] > 1))
    return x, (rng.random(n_rows) < rate * odds / odds.mean()).astype(int)


def customers(seed=0):
    """Each has six rows and one label, which nothing but the id tells."""
    rng = np.random.default_rng(seed)
    ids = np.repeat(np.arange(1_000), 6)
    labels = rng.integers(2, size=1_000)[ids]
    return pd.DataFrame({"customer": ids, "x": rng.random(len(ids)), "left": labels})


@pytest.mark.parametrize(("n_rows", "rate"), [(40_000, 0.005), (20_000, 0.025), (6_000, 0.05)])
def test_a_rare_class_is_ranked_as_well_as_by_the_best_of_scikit_learns_trees(n_rows, rate):
    trees, metrics = need_module("sklearn.tree"), need_module("sklearn.metrics")
    (x, y), (new_x, new_y) = loans(n_rows, rate), loans(100_000, rate, seed=1)
    model = treecomp.train(x, y)
    peers = (
        trees.DecisionTreeClassifier(max_leaf_nodes=size, min_samples_leaf=n_rows // 50).fit(x, y)
        for size in (8, 16, 32)
    )
    best = max(metrics.roc_auc_score(new_y, peer.predict_proba(new_x)[:, 1]) for peer in peers)
    auc = model.evaluate(new_x, new_y).auc
    assert auc >= best - 0.01
    assert model.forest.validation["auc"] == pytest.approx(auc, abs=0.05)
    assert model.predict_proba(x)[:, 1].mean() == pytest.approx(y.mean(), rel=0.005)
    assert rules_of(model.forest, "label").tree.n_leaves <= 3


@pytest.mark.parametrize("seed", range(4))
def test_a_rare_class_gets_no_leaf_for_each_of_its_rows(seed):
    tree = treecomp.train(*loans(3_000, 0.035, seed)).forest.tree
    assert tree.n_leaves <= 40
    assert np.count_nonzero(tree.rows < 5) <= 2


def test_noise_stays_at_one_leaf_or_nearly():
    rng = np.random.default_rng(0)
    shapes = [(n_rows, rate) for n_rows in (200, 1_000, 5_000, 20_000) for rate in (0.02, 0.1, 0.5)]
    sizes = [treecomp.train(rng.random((n, 5)), rng.random(n) < p).n_leaves for n, p in shapes]
    assert sizes.count(1) >= len(sizes) - 2
    assert max(sizes) <= 12


def test_a_small_group_at_risk_ranks_higher_and_the_summary_says_how_to_act_on_it():
    table, labels = {"g": ["a"] * 90 + ["b"] * 10}, ["no"] * 96 + ["yes"] * 4
    model = treecomp.train(table, labels)
    low, high = model.predict_proba({"g": ["a", "b"]})[:, 1]
    assert 0 < low < 0.04 < high <= 0.4
    assert sorted(model.forest.tree.values) == [4, 6, 90]
    for phrase in ("accuracy 96.0%", "AUC 0.9", "96.0% of the rows", '"yes" is never the label'):
        assert phrase in model.summary
    advised = float(re.search(r"--threshold, such as ([\d.]+);.*--proba", model.summary)[1])

    flagging = treecomp.train(table, labels, threshold=advised)
    assert flagging.emit() == model.with_threshold(advised).emit()
    assert flagging.predict({"g": ["a", "b"]}).tolist() == ["no", "yes"]
    assert flagging.forest.validation["accuracy"] == 0.94
    assert "precision 40.0% and recall 100%" in flagging.summary
    assert "never" not in flagging.summary


def test_the_published_bank_table_gives_a_tree_that_ranks():
    path = public("as-published", "bank-additional.csv")
    assert treecomp.cross_validate(path).auc > 0.9


@pytest.mark.parametrize("seed", range(6))
def test_probabilities_are_short_add_up_and_agree_with_the_labels(seed):
    columns, labels = random_table(seed, 900, n_classes=2 + seed, spread=12)
    weights = np.random.default_rng(seed).exponential(size=900) if seed % 2 else None
    model = treecomp.train(columns, labels, weights=weights, max_leaves=[None, 12][seed > 3])
    check_forest(model.forest)
    shares = model.predict_proba(columns)
    assert np.array_equal(np.array(model.classes)[shares.argmax(axis=1)], model.predict(columns))
    assert np.array_equal(shares, shares.round(5))
    assert shares.min() > 0


def test_very_many_leaves_and_classes_keep_their_counts_shares():
    labels = np.arange(6_000) % 1_000
    model = treecomp.train((labels + np.random.default_rng(0).random(6_000) / 2)[:, None], labels)
    assert (model.n_leaves, model.forest.tree.probabilities) == (1_000, None)


@pytest.mark.parametrize("seed", range(3))
def test_the_kernels_held_out_losses_are_those_of_a_plain_recursion(seed):
    dataset = read_dataset(*random_table(seed, 300, n_classes=2 + seed, spread=12))
    prepared, is_kept = prepare(dataset, 1), np.arange(300) % 3 > 0
    draft = grow(prepared.keeping(is_kept), Growth(two_groups=True), 1, lambda rows: None)
    spread = sizing.spread_of(dataset)
    sizer = sizing.ClassSizer(prepared, draft, np.flatnonzero(~is_kept), 1.0, spread)
    held, evidence = sizer.held, sizer._constants[0]

    def counts(node):
        rows = draft.rows[draft.start[node] : draft.stop[node]] & prepared.rows.mask
        return np.bincount(dataset.labels[rows], minlength=len(dataset.classes))

    def best(node, shares, reach, strength, price):
        """The training cost, held-out loss and leaves of the best subtree."""
        own, truth = counts(node), held.truth[held.places[held.start[node] : held.stop[node]]]
        truth, top = truth.astype(int), shares.max()
        squares = ((truth == shares.argmax()) - top) ** 2
        loss = (squares / spread - np.log(shares[truth] + 1e-4)).sum() / 2
        sliver = 4 * max(1 - own.sum() / 12, 0)
        leaf = np.array([price + sliver - own @ np.log2(shares + 1e-4), loss, 1])
        if draft.column[node] < 0:
            return leaf
        reach, split = min(reach, evidence[node] / (evidence[node] + strength)), 0
        for child in (draft.first_child[node], draft.first_child[node] + 1):
            step = counts(child) / counts(child).sum() - own / own.sum()
            split = split + best(child, shares + reach * step, reach, strength, price)
        return split if split[0] < leaf[0] else leaf

    root, scores = counts(0) / is_kept.sum(), sizer.scores()
    for strength, price in ((0, 0), (3, 0), (5, 2), (7, 7)):
        expected = best(0, root, 1.0, sizing._STRENGTHS[strength], sizing._RANK_PRICES[price])
        assert scores[:, 0, price, strength] == pytest.approx(expected[1:], rel=1e-5)


def test_regression_leaves_are_shrunk_only_where_that_helps():
    rng = np.random.default_rng(0)
    x = rng.random((30_000, 5))
    y = np.sin(6 * x[:, 0]) + 2 * x[:, 1] * x[:, 2] + x[:, 3] + rng.normal(0, 0.5, len(x))
    model = treecomp.train(x[:5_000], y[:5_000], task="regress")
    leaves = model.predictor.leaves(x)
    means = pd.Series(y[:5_000]).groupby(leaves[:5_000]).mean()[leaves[5_000:]].to_numpy()
    assert model.evaluate(x[5_000:], y[5_000:]).rmse < np.sqrt(np.mean((means - y[5_000:]) ** 2))
    assert model.predict(x[:5_000]).mean() == pytest.approx(y[:5_000].mean())
    steps = np.floor(x[:5_000, 0] * 4) * 0.1
    assert set(treecomp.train(x[:5_000], steps, task="regress").predict(x)) == set(steps)


@pytest.mark.parametrize("algorithm", ["auto", "id3", "c4.5"])
def test_leaves_that_the_labels_do_not_need_go_to_the_splits_that_rank(algorithm):
    (x, y), new = loans(40_000), loans(40_000, seed=1)
    model = treecomp.train(x, y, algorithm=algorithm, min_leaf=500, max_leaves=30)
    assert 8 <= model.n_leaves <= 30
    assert model.evaluate(*new).auc > 0.72
    assert (model.forest.tree.probabilities is None) == (algorithm != "auto")


@pytest.mark.parametrize("seed", range(12))
def test_a_loose_budget_changes_no_label_of_c45s(seed):
    columns, labels = random_table(seed, 1_500, n_classes=2 + seed % 3, spread=12)
    plain, loose = (
        treecomp.train(columns, labels, algorithm="c4.5", confidence=0.05, max_leaves=size)
        for size in (None, 10_000)
    )
    check_forest(loose.forest)
    assert np.array_equal(loose.predict(columns), plain.predict(columns))


def test_a_threshold_needs_two_classes_and_is_a_flag(tmp_path):
    with pytest.raises(TreecompError, match="two classes, and the target has 3"):
        treecomp.train(PENGUINS, "species", threshold=0.1)
    run("train", PENGUINS, "--target", "sex", "--threshold", "20%", "-o", tmp_path / "m.json")
    assert treecomp.load(tmp_path / "m.json").forest.threshold == 0.2


@pytest.mark.parametrize("as_text", [False, True])
def test_ids_are_named_and_grouping_by_them_shows_the_truth(as_text):
    frame = customers()
    if as_text:
        frame["customer"] = frame.customer.map("C{}".format)
    model = treecomp.train(frame)
    assert model.forest.validation["accuracy"] > 0.95
    assert re.search(r'"customer" has 1,000 values.*--group customer', model.summary)
    grouped = treecomp.train(frame, group="customer")
    assert (grouped.n_leaves, "whole groups" in grouped.summary) == (1, True)
    assert grouped.forest.validation["accuracy"] < 0.6
    assert treecomp.cross_validate(frame, algorithm="id3", group=frame.customer).accuracy < 0.6


def test_validation_on_later_rows_shows_a_rule_that_turns_round():
    rng = np.random.default_rng(0)
    day = rng.permutation(3_000) // 30
    frame = pd.DataFrame({"day": pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D")})
    frame["x"], frame["season"] = rng.random(3_000), day + 0.5
    frame["y"] = (frame.x > 0.5) ^ (day // 17 % 2 == 1)
    assert treecomp.cross_validate(frame, algorithm="id3").accuracy > 0.9
    later = treecomp.cross_validate(frame, algorithm="id3", order_by="day")
    assert later.accuracy < 0.5
    assert f"{later.rows:,} later rows" in str(later)
    assert treecomp.train(frame, order_by="day").forest.validation["accuracy"] < 0.6


@pytest.mark.parametrize("seed", range(10))
def test_folds_never_split_a_group_nor_learn_from_the_future(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(40, size=200)
    times = groups // rng.integers(1, 15) + rng.integers(3, size=200)
    plain = read_dataset(rng.random((200, 2)), rng.integers(3, size=200))
    for given in ({"groups": groups}, {"order": times}, {"groups": groups, "order": times}):
        folds = draw_folds(replace(plain, **given), None, seed)
        held = np.concatenate([fold.held for fold in folds])
        assert len(set(held)) == len(held) == (len(held) if "order" in given else 200)
        for fold in folds:
            assert fold.kept.any()
            assert "groups" not in given or not set(groups[fold.held]) & set(groups[fold.kept])
            assert "order" not in given or times[fold.kept].max() < times[fold.held].min()


def test_too_few_groups_or_times_are_refused_by_name():
    frame = customers().assign(one=1, two=lambda frame: frame.customer % 2)
    for options, message in (
        ({"group": "one"}, "in one group"),
        ({"order_by": "one"}, "same value of order_by"),
        ({"group": "two", "folds": 3}, "enough for only 2 folds"),
    ):
        with pytest.raises(TreecompError, match=message):
            treecomp.cross_validate(frame, "left", **options)
    assert treecomp.cross_validate(frame, "left", order_by="two").rows == 3_000
    lopsided = treecomp.train(frame[["x"]], frame.x > 0.5, group=frame.index == 0)
    assert (lopsided.n_leaves, "ignores group" in lopsided.summary) == (2, True)


@pytest.mark.parametrize("algorithm", ["auto", "id3", "c4.5"])
def test_a_copy_of_the_target_is_named_and_a_fair_column_is_not(algorithm):
    x, y = loans(3_000, rate=0.2)
    frame = pd.DataFrame(x).add_prefix("x")
    assert "Column" not in treecomp.train(frame, y, algorithm=algorithm).summary
    nearly = y ^ (np.arange(len(y)) % 200 == 0)
    for leak in (y, nearly, np.where(y, "repaid", "sold"), y * 100 + x[:, 5]):
        summary = treecomp.train(frame.assign(status=leak), y, algorithm=algorithm).summary
        assert re.search('"status" predicts the target almost alone.*--ignore status', summary)


def test_amounts_are_refused_unless_the_task_is_stated():
    rng = np.random.default_rng(0)
    x = rng.random((3_000, 2))
    prices, counts = rng.integers(500, 5_000, 3_000) * 100, rng.geometric(0.01, 3_000)
    for amounts in (prices, counts, rng.integers(20, 60, 3_000) * 50):
        with pytest.raises(TreecompError, match=r"--task regress.*--task classify"):
            treecomp.train(x, amounts)
        assert treecomp.train(x, amounts, task="classify", max_depth=1).classes
    for codes in (np.arange(3_000) % 1_000, rng.choice(rng.integers(10_000, 99_999, 40), 3_000)):
        assert treecomp.train(x, codes, max_depth=1).classes
    need_module("sklearn")
    assert len(treecomp.sklearn.TreeClassifier(max_depth=1).fit(x, counts).classes_) > 300


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("algorithm", ["auto", "id3"])
def test_probability_metrics_are_scikit_learns(n_classes, algorithm):
    metrics, calibration = need_module("sklearn.metrics"), need_module("sklearn.calibration")
    rng = np.random.default_rng(n_classes)
    x = rng.normal(size=(4_000, 3))
    y = np.digitize(x[:, 0] + x[:, 1] + rng.normal(size=4_000), [1.5, 0, -1][: n_classes - 1])
    model = treecomp.train(x[:2_000], y[:2_000], algorithm=algorithm, max_depth=7)
    x, y = x[2_000:], y[2_000:]
    found, shares = model.evaluate(x, y), model.predict_proba(x)
    scores = shares[:, 1] if n_classes == 2 else shares
    assert found.auc == pytest.approx(metrics.roc_auc_score(y, scores, multi_class="ovr"))
    assert found.average_precision == pytest.approx(metrics.average_precision_score(y, scores))
    assert found.log_loss == pytest.approx(metrics.log_loss(y, shares))
    assert found.brier == pytest.approx(metrics.brier_score_loss(y, scores))
    event = (y, scores) if n_classes == 2 else (y == shares.argmax(axis=1), shares.max(axis=1))
    actual, predicted = calibration.calibration_curve(*event, n_bins=10, strategy="quantile")
    assert [each.actual for each in found.calibration] == pytest.approx(actual)
    assert [each.predicted for each in found.calibration] == pytest.approx(predicted)
    assert sum(each.rows for each in found.calibration) == len(y)
    assert bool(found.thresholds) == (n_classes == 2)


@pytest.mark.parametrize("rare", [0, 1])
def test_each_listed_threshold_does_what_its_line_says(rare):
    (x, y), (new_x, new_y) = loans(20_000), loans(20_000, seed=1)
    model, new_y = treecomp.train(x, y == rare), new_y == rare
    found = model.evaluate(new_x, new_y)
    assert len(found.thresholds) >= 6
    for each in found.thresholds:
        moved = model.with_threshold(each.threshold)
        first, second = moved.evaluate(new_x, new_y).classes
        assert each.flagged == moved.predict(new_x).mean()
        assert (each.precision, each.recall) == (second.precision, second.recall)
        assert (each.first_precision, each.first_recall) == (first.precision, first.recall)
    assert f"Flagging {bool(rare)} where" in str(found)


def test_entropy_of_a_table_is_that_of_its_last_column():
    rows = [[1, 1, "yes"], [1, 1, "yes"], [1, 0, "no"], [0, 1, "no"], [0, 1, "no"]]
    for table in (rows, np.array(rows), pd.DataFrame(rows), EXAMPLES / "fish.csv"):
        assert treecomp.entropy(table) == pytest.approx(0.9709505944546686)


@pytest.mark.parametrize("task", ["classify", "regress"])
def test_a_table_that_lends_its_words_to_the_folds_gives_the_same_tree(task, monkeypatch):
    x, y = loans(3_000, rate=0.3)
    x[::7, 0], x[:, 1] = np.nan, (x[:, 1] * 100).round()
    expected = treecomp.train(x, y, task=task).emit(proba=task == "classify")
    monkeypatch.setattr("treecomp.training.prepare._MOST_BYTES_TO_COPY", 0)
    assert treecomp.train(x, y, task=task, threads=1).emit(proba=task == "classify") == expected
