"""Boosting: its kernels against plain NumPy, and what it promises of a model."""

import itertools

import numpy as np
import pytest

import treecomp
from tests import backends
from tests.support import EXAMPLES, need_module, public_table, run
from treecomp.core import model_file
from treecomp.core.validate import check_forest
from treecomp.tables.infer.examples import read_dataset
from treecomp.training.binning import prepare_binned
from treecomp.training.boosting import Booster, goal_of
from treecomp.training.kernels import newton
from treecomp.training.kernels.records import Growth
from treecomp.training.scorecard import forest_from

TASKS = {"regress": 0, "two classes": 2, "four classes": 4}
each_task = pytest.mark.parametrize("n_classes", TASKS.values(), ids=TASKS)


def table(n_rows, n_classes, seed=0):
    """Numbers with gaps and a category, labels that follow them loosely, and weights."""
    rng = np.random.default_rng(seed)
    a, b, kind = rng.normal(size=n_rows), rng.integers(9, size=n_rows), rng.integers(5, size=n_rows)
    y = np.sin(2 * a) + (b > 4) * (kind % 2) + (kind == 2) + rng.normal(0, 0.3, n_rows)
    is_gap = rng.random(n_rows) < 0.1
    y += is_gap
    if n_classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))
    x = {"a": np.where(is_gap, np.nan, a), "b": b + 0.5, "kind": np.array(list("vwxyz"))[kind]}
    return x, y, rng.uniform(0.3, 3, n_rows)


def task(n_classes):
    return "classify" if n_classes else "regress"


def boosted(x, y, **options):
    model = treecomp.train(x, y, algorithm="boosted", **options)
    check_forest(model.forest)
    return model


def booster_on(x, y, weights, n_classes, sizes, kept=None, penalty=20):
    dataset = read_dataset(x, y, weights=weights, task=task(n_classes))
    prepared, growth = prepare_binned(dataset, 1, 32), Growth(two_groups=True)
    return Booster(prepared, goal_of(dataset), growth, sizes, penalty, kept, lambda n_trees: None)


def slopes_of(booster, scores):
    """The loss's slopes and curvatures, as [score, row]."""
    truth, weight, n_classes = booster.goal.truth, booster.model.weight, booster.goal.n_classes
    if n_classes == 0:
        return weight * (truth - scores), weight * np.ones_like(scores)
    if n_classes == 2:
        shares, hits = 1 / (1 + np.exp(-scores)), truth
    else:
        shares = np.exp(scores) / np.exp(scores).sum(axis=0)
        hits = truth == np.arange(n_classes)[:, None]
    return weight * (hits - shares), weight * shares * (1 - shares)


def ways_to_split(booster):
    """Every cut with the missing numbers on either side, and every grouping of categories."""
    bins = booster.prepared.table
    for codes, column in zip(bins.bins.T, bins.columns, strict=True):
        n = column["missing"]
        if column["is_categorical"]:
            for groups in itertools.product((False, True), repeat=n + 1):
                yield np.array(groups)[codes]
        else:
            for cut in range(n):
                yield codes > cut
                yield (codes > cut) & (codes < n)


@each_task
def test_trees_and_their_gains_are_those_of_a_plain_search(n_classes):
    x, y, weights = table(600, n_classes)
    if n_classes > 2:  # for many classes the best grouping is only approached
        del x["kind"]
    booster = booster_on(x, y, weights, n_classes, [7] * 3, kept=np.arange(600) % 5 > 0)
    booster.sample = booster.sample_of(1e9)  # every row that is kept
    ways, kept = list(ways_to_split(booster)), booster.model.weight > 0
    for tree in range(3):
        slopes, curvatures = slopes_of(booster, booster.model.scores.astype(float))
        ridge = 20 * curvatures[:, kept].mean()

        def worth(rows, slopes=slopes, curvatures=curvatures, ridge=ridge):
            return ((slopes @ rows) ** 2 / (curvatures @ rows + ridge)).sum()

        def best_split(rows):
            gains = [worth(rows & way) + worth(rows & ~way) - worth(rows) for way in ways]
            return max(gains), ways[np.argmax(gains)]

        leaves = [kept]
        while len(leaves) < 7:
            rows = leaves.pop(np.argmax([best_split(each)[0] for each in leaves]))
            leaves += [rows & best_split(rows)[1], rows & ~best_split(rows)[1]]

        booster.extend(tree + 1)
        assert booster.model.ridge[0] == pytest.approx(ridge, rel=1e-4)
        leaf_of = booster.model.leaf_of[tree]
        found = {node: kept & (leaf_of == node) for node in np.unique(leaf_of)}
        assert {each.tobytes() for each in found.values()} == {each.tobytes() for each in leaves}
        # The leaves still hold the gains of their best splits, but the last two were not searched.
        unit = np.abs(slopes).sum() ** 2 / curvatures.sum() / newton.GRID
        gains = [max(booster.frontier.gains[node] * unit, 0) for node in found][:-2]
        expected = [max(best_split(rows)[0], 0) for rows in found.values()][:-2]
        assert max(expected) > 0
        assert gains == pytest.approx(expected, rel=2e-3, abs=1e-4 * max(expected))


@each_task
def test_refitted_leaves_take_plain_newton_steps_and_end_at_the_optimum(n_classes):
    booster = booster_on(*table(700, n_classes), n_classes, [5] * 6, kept=np.arange(700) % 5 > 0)
    booster.extend(6)
    model = booster.model
    nodes = model.leaf_of + model.first_node[:-1, None]
    is_in = (nodes[:, None, :] == np.arange(len(model.amounts))[:, None]).astype(float)
    design, ridge, amounts = is_in.sum(axis=0), model.ridge[0], model.amounts.copy()

    for own in is_in:
        slopes, curvatures = slopes_of(booster, booster.base[:, None] + amounts.T @ design)
        damping = newton.SOFTMAX_DAMPING if n_classes > 2 else 1
        steps = (own @ slopes.T - ridge * amounts) / (damping * own @ curvatures.T + ridge)
        amounts += steps * own.any(axis=1)[:, None]
    booster.refit()
    assert model.amounts == pytest.approx(amounts, abs=1e-4)

    for _ in range(300):
        booster.refit()
    slopes = slopes_of(booster, booster.base[:, None] + model.amounts.T @ design)[0]
    assert design @ slopes.T == pytest.approx(ridge * model.amounts, abs=5e-3)


@each_task
def test_the_forest_routes_and_adds_as_training_did_and_rounding_costs_nothing(n_classes):
    x, y, weights = table(6000, n_classes)
    rng = np.random.default_rng(1)
    town = rng.zipf(1.1, 6000) % 2000
    x["town"], x["a"][:3] = np.char.add("t", town.astype(str)), (np.inf, -np.inf, 1e300)
    y = np.where(town % 3 == 0, y.max(), y)
    booster = booster_on(x, y, weights, n_classes, [12] * 20, kept=np.arange(6000) % 5 > 0)
    booster.extend(20)
    booster.take_in_all_rows(15)
    forest, goal, dataset = forest_from(booster), booster.goal, booster.prepared.dataset
    check_forest(forest)
    assert len(forest.trees) == 15
    assert 3 in forest.used
    for tree, leaf_of in list(zip(forest.trees, booster.model.leaf_of, strict=False))[::7]:
        rows = [{i: column[row] for i, column in dataset.columns.items()} for row in range(6000)]
        leaves = [tree.path(forest.features, cells)[-1] for cells in rows[:1500]]
        assert len(set(zip(leaves, leaf_of, strict=False))) == len(set(leaves))
        held = np.bincount(leaf_of, weights)
        assert np.sort(tree.rows[tree.feature < 0]) == pytest.approx(np.sort(held[held > 0]))
        assert tree.rows[0] == pytest.approx(weights.sum())

    model, scores = treecomp.Model(forest), booster.model.scores.astype(float)
    if n_classes:
        exact, found = goal.probabilities(scores).T, model.predict_proba(x)
        y = np.eye(n_classes)[y]
    else:
        exact, found = goal.centre + goal.scale * scores[0], model.predict(x)
    assert found == pytest.approx(exact, abs=0.06)
    assert ((found - y) ** 2).sum() < 1.004 * ((exact - y) ** 2).sum()
    assert max(len(repr(value)) for tree in forest.trees for value in tree.values.tolist()) <= 6


@each_task
@pytest.mark.parametrize("n_rows", [1800, 5000])
def test_it_beats_one_tree_and_is_the_same_for_any_threads(n_classes, n_rows):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(2 * n_rows, 6)), rng.uniform(0.3, 3, n_rows)
    y = x[:, :4].sum(axis=1) + np.sin(2 * x[:, 4]) + rng.normal(0, 0.5, len(x))
    y = np.digitize(y, np.linspace(-3, 3, n_classes + 1)[1:-1]) if n_classes else y
    (x, test_x), (y, test_y) = np.split(x, 2), np.split(y, 2)
    options = {"task": task(n_classes), "weights": weights, "max_leaves": 128}
    one, three = (boosted(x, y, threads=threads, **options) for threads in (1, 3))
    assert model_file.dumps(one.forest) == model_file.dumps(three.forest)

    def loss(model):
        if n_classes:
            return ((model.predict_proba(test_x) - np.eye(n_classes)[test_y]) ** 2).mean()
        return ((model.predict(test_x) - test_y) ** 2).mean()

    assert loss(one) < 0.85 * loss(treecomp.train(x, y, **options))


@pytest.mark.parametrize("budget", [1, 2, 3, 9, 11, 45])
def test_the_budget_is_for_all_the_trees(budget):
    model = boosted(*table(4000, 0)[:2], task="regress", max_leaves=budget)
    assert 0.7 * budget <= model.n_leaves <= budget


def test_depth_and_leaf_size_limit_every_tree():
    x, y, _ = table(4000, 2)
    assert {tree.depth for tree in boosted(x, y, max_depth=1).forest.trees} == {1}
    assert min(tree.rows.min() for tree in boosted(x, y, min_leaf=150).forest.trees) >= 150
    assert boosted(x, y, max_depth=0).n_leaves == 1


def test_it_stops_where_leaves_no_longer_pay():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5000, 4)).round(1)
    assert boosted(x, rng.integers(2, size=5000)).n_leaves <= 32
    assert boosted(x, x[:, 0] > 0).n_leaves <= 64
    smooth = boosted(x, np.sin(x[:, 0]) * x[:, 1] + x[:, 2], task="regress")
    assert 1000 < smooth.n_leaves <= 2000


def test_it_finds_what_no_single_column_shows():
    x = np.array(list(itertools.product((0, 1), repeat=8)))
    y = x[:, 5] ^ x[:, 6]
    assert np.array_equal(boosted(x, y).predict(x), y)


def test_it_goes_on_where_the_first_trees_find_only_noise():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(16_000, 8)).round(3)
    y = (x[:, 0] > 0) ^ (x[:, 1] > 0) ^ (rng.random(16_000) < 0.1)
    assert boosted(x[:10_000], y[:10_000]).evaluate(x[10_000:], y[10_000:]).accuracy > 0.85


def test_weights_move_the_answers():
    x = np.arange(400.0).reshape(-1, 1) % 2
    y = np.arange(400) // 2 % 2
    weights = np.where(y == x[:, 0], 9e200, 1e200)
    shares = boosted(x, y, weights=weights).predict_proba([[0.0], [1.0]])[:, 1]
    assert shares == pytest.approx([0.1, 0.9], abs=0.04)


def test_a_column_of_many_categories_counts_only_if_it_says_something():
    rng = np.random.default_rng(0)
    shop, chance = rng.integers(600, size=(2, 30_000))
    y = rng.normal(size=600)[shop] + rng.normal(size=30_000)
    x = {"shop": shop, "chance": chance}
    model = boosted(x, y, task="regress", categorical="all")
    assert model.forest.validation["rmse"] < 1.05
    assert model.forest.used == (0,)


@pytest.mark.parametrize("scale", [1e-200, 1e-7, 1e9, 1e300])
def test_the_targets_unit_does_not_matter(scale):
    x, y, _ = table(500, 0)
    found = boosted(x, (y + 1000) * scale, task="regress", max_leaves=64).predict(x) / scale - 1000
    assert np.sqrt(np.mean((found - y) ** 2)) < 0.45


@pytest.mark.parametrize("n_rows", [1, 2, 5, 10, 23])
@each_task
def test_few_rows_and_nothing_to_learn(n_rows, n_classes):
    x, y, _ = table(n_rows, n_classes)
    options = {"task": task(n_classes), "categorical": "kind"}
    assert len(boosted(x, y, **options).predict(x)) == n_rows
    assert boosted(x, y * 0 + 7, **options).predict(x).tolist() == [7] * n_rows
    assert boosted({"same": [1.5] * n_rows}, y, task=task(n_classes)).n_leaves == 1


def test_a_tree_that_adds_nothing_is_left_out():
    model = boosted({"x": [1, 2, 3, 4] * 5}, list("aaaaabbbbb") * 2)
    assert all(len(tree.values) or tree.n_nodes == 1 for tree in model.forest.trees)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_short_amounts_never_add_up_to_a_tie(n_classes):
    model = boosted(*table(300, n_classes)[:2], max_leaves=200)
    logs = np.sort(np.log(model.predict_proba(table(20_000, n_classes, seed=1)[0])))
    assert 9e-4 < np.diff(logs).min() < 0.02


def test_too_many_classes_are_refused():
    with pytest.raises(treecomp.TreecompError, match="at most 1,000 classes"):
        boosted(np.arange(3003.0).reshape(-1, 1), np.arange(3003) % 1001, task="classify")


def test_groups_and_order_keep_validation_honest():
    rng = np.random.default_rng(0)
    person = np.arange(1200) // 6
    x = {"a": rng.random(200)[person], "b": rng.random(200)[person], "person": person}
    y = rng.integers(2, size=200)[person]
    assert boosted(x, y, ignore="person").forest.validation["accuracy"] > 0.85
    assert boosted(x, y, group="person").forest.validation["accuracy"] < 0.65
    assert boosted(x, y, order_by="person").forest.validation["accuracy"] < 0.65


def test_the_threshold_the_seed_and_the_summary():
    x, y, _ = table(1000, 2)
    model = boosted(x, y, threshold=0.2, max_leaves=64)
    assert np.array_equal(model.predict(x), model.predict_proba(x)[:, 1] > 0.2)
    sizes = [line for line in model.summary.splitlines() if line.startswith("  at most")]
    assert [line.split()[2] for line in sizes] == ["8", "16", "32", "64"]
    assert f"accuracy {model.forest.validation['accuracy']:.1%}" in sizes[-1]
    assert boosted(x, y, threshold=0.2, max_leaves=64, seed=1).summary != model.summary


def test_cuts_on_dates_are_round_dates():
    days = np.datetime64("2023-01-11") + np.arange(0, 720, 40).repeat(30)
    x, y = {"day": days.astype(str)}, days > np.datetime64("2023-05-20")
    for algorithm in ("boosted", "id3"):
        forest = treecomp.train(x, y, algorithm=algorithm, numeric="day").forest
        assert forest.trees[0].cut[0] == forest.features[0].number("2023-06-01")


def test_progress_rises_to_one():
    shares = []
    boosted(*table(5000, 2)[:2], threads=2, progress=shares.append)
    assert len(shares) > 5
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_the_command_trains_saves_compiles_and_verifies(tmp_path):
    data, model, code = EXAMPLES / "penguins.csv", tmp_path / "m.json", tmp_path / "m.py"
    trained = run("train", data, "--algorithm=boosted", "--max-leaves=30", "-o", model, "-o", code)
    assert trained.exit_code == 0
    assert "What size buys" in trained.stderr
    assert treecomp.load(model).n_leaves <= 30
    assert run("verify", model, code, "--data", data).exit_code == 0


@pytest.mark.parametrize("back_end", backends.PROGRAMS[:1] + backends.DIALECTS[:1])
@each_task
def test_generated_code_agrees(back_end, n_classes, tmp_path):
    model = boosted(*table(500, n_classes)[:2], task=task(n_classes), max_leaves=40)
    backends.assert_agrees(model, back_end, tmp_path)


@pytest.mark.parametrize("name", ["letter", "california-housing"])
def test_it_is_near_lightgbm_where_one_tree_is_far_behind(name):
    pandas = need_module("pandas")
    path, options = public_table(name)
    frame = pandas.read_csv(path)
    test = frame[::4]
    model = treecomp.train(frame.drop(test.index), algorithm="boosted", **options)
    answers, truth = model.predict(test), test[options["target"]].to_numpy()
    if name == "letter":
        assert np.mean(answers == truth) > 0.955
    else:
        assert np.sqrt(np.mean((answers - truth) ** 2)) < 48_000
