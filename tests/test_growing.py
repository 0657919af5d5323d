"""The grower, against a brute-force one and scikit-learn's."""

import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import treecomp
from tests import slow_trainer
from tests.support import need_module
from treecomp.core import model_file
from treecomp.core.cuts import short_cuts


def random_table(seed, n_rows, n_classes=3, spread=6):
    """Numbers and categories with ties and gaps, which the labels loosely follow."""
    rng = random.Random(seed)
    gaps = rng.choice([0, 0, 0.2])

    def column(draw):
        return [None if row and rng.random() < gaps else draw() for row in range(n_rows)]

    columns = {
        "few": column(lambda: rng.randint(2, 5) / 2),
        "kind": column(lambda: rng.choice("abcd")),
        "many": column(lambda: round(rng.gauss(0, spread)) + 0.5),
        "code": column(lambda: f"c{rng.randrange(spread)}"),
    }
    labels = [
        (int((many or 0) > 0) + (kind == "a") + (rng.random() < 0.3) * rng.randrange(n_classes))
        % n_classes
        for many, kind in zip(columns["many"], columns["kind"], strict=True)
    ]
    return columns, labels


def train(columns, labels, algorithm="id3", **options):
    kinds = {"numeric": ["few", "many"], "categorical": ["kind", "code"]}
    return treecomp.train(columns, labels, algorithm=algorithm, **kinds, **options)


def text(model):
    return model_file.dumps(model.forest)


@given(st.integers(), st.integers(1, 40), st.sampled_from([None, 0, 2]), st.sampled_from([None, 3]))
def test_id3_is_the_brute_force_tree(seed, n_rows, max_depth, min_leaf):
    columns, labels = random_table(seed, n_rows)
    limits = {"max_depth": max_depth, "min_leaf": min_leaf}
    model = train(columns, labels, **limits)
    assert slow_trainer.leaves_of(model, columns) == slow_trainer.grow(columns, labels, **limits)


@pytest.mark.parametrize("regress", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_sorted_columns_and_weights_give_the_brute_force_tree(seed, weighted, regress):
    # Over 255 values, a column is kept sorted rather than counted.
    columns, labels = random_table(seed, 420, n_classes=2 + seed * 3, spread=600)
    rng = random.Random(seed)
    if seed % 2 == 0:  # so many categories always win, and would hide the cuts
        columns["code"] = ["c"] * len(labels)
    weights = [rng.uniform(0.1, 3) for _ in labels] if weighted else None
    labels = [label + rng.random() for label in labels] if regress else labels
    task = "regress" if regress else "classify"
    model = train(columns, labels, weights=weights, task=task, max_depth=4)
    expected = slow_trainer.grow(columns, labels, weights, regress, max_depth=4)
    assert slow_trainer.leaves_of(model, columns) == expected


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_skipping_blocks_never_loses_the_best_cut(seed, weighted):
    stumps = need_module("sklearn.tree")
    rng = np.random.default_rng(seed)
    x = np.round(rng.normal(size=(5_000, 12)), rng.integers(2, 5)).astype(np.float32)
    y = np.where(rng.random(len(x)) < 0.02, x[:, 0] > 1, rng.integers(2 + seed, size=len(x)))
    weights = rng.lognormal(size=len(x)) if weighted else None
    for column, gain in enumerate(treecomp.gains(x, y, weights=weights).values()):
        stump = stumps.DecisionTreeClassifier(criterion="entropy", max_depth=1)
        peer = stump.fit(x[:, [column]], y, sample_weight=weights).tree_
        sizes = peer.weighted_n_node_samples / peer.weighted_n_node_samples[0]
        assert gain == pytest.approx(peer.impurity[0] - peer.impurity[1:] @ sizes[1:], abs=1e-9)


@pytest.mark.parametrize("algorithm", ["id3", "c4.5"])
@given(seed=st.integers())
def test_whole_weights_are_repeated_rows(algorithm, seed):
    columns, labels = random_table(seed, 30)
    weights = [1 + (seed + row) % 3 for row in range(30)]
    rows = np.repeat(range(30), weights)
    repeated = {name: [cells[row] for row in rows] for name, cells in columns.items()}
    weighted = train(columns, labels, algorithm, weights=weights)
    assert weighted.to_dict() == train(repeated, np.array(labels)[rows], algorithm).to_dict()


@pytest.mark.parametrize(
    ("algorithm", "task"), [("id3", "classify"), ("c4.5", "classify"), ("id3", "regress")]
)
def test_the_order_of_rows_changes_no_byte(algorithm, task):
    columns, labels = random_table(1, 3_000, spread=200)
    rng = np.random.default_rng(0)
    labels = np.array(labels) + (rng.random(3_000) if task == "regress" else 0)
    weights, order = rng.random(3_000) + 0.1, rng.permutation(3_000)
    shuffled = {name: [cells[row] for row in order] for name, cells in columns.items()}
    first = train(columns, labels, algorithm, task=task, weights=weights, min_leaf=2)
    second = train(
        shuffled, labels[order], algorithm, task=task, weights=weights[order], min_leaf=2
    )
    assert first.n_leaves > 5
    assert text(first) == text(second)


@pytest.mark.parametrize("algorithm", ["id3", "c4.5", "auto"])
def test_the_thread_count_changes_no_byte(algorithm):
    columns, labels = random_table(2, 60_000, spread=400)
    one, *others = (text(train(columns, labels, algorithm, threads=n)) for n in (1, 2, 7))
    assert others == [one, one]


@pytest.mark.parametrize("algorithm", ["id3", "c4.5", "auto"])
@pytest.mark.parametrize("seed", range(8))
def test_counted_and_sorted_columns_give_the_same_tree(algorithm, seed, monkeypatch):
    columns, labels = random_table(seed, 400, n_classes=4)
    weights = np.random.default_rng(seed).random(400) + 0.1 if seed % 2 else None
    counted = train(columns, labels, algorithm, weights=weights)
    monkeypatch.setattr("treecomp.training.rank._MAX_BINS", 2)
    assert text(train(columns, labels, algorithm, weights=weights)) == text(counted)


def test_values_that_differ_only_in_their_last_bits_are_told_apart():
    for n_rows in (300, 5_000):  # put right by insertion, and by a second sort
        steps = np.random.default_rng(0).permutation(n_rows)
        x = (1 + (steps + (n_rows < 1_000) * (steps // 8) * 2**20) * 2.0**-52).reshape(-1, 1)
        model = treecomp.train(x, steps // 3 % 2, algorithm="id3")
        assert np.array_equal(model.predict(x), steps // 3 % 2)


def test_a_tied_vote_goes_to_the_parent_and_then_to_the_first_label():
    model = treecomp.train({"c": list("rrggg")}, list("abbbb"), algorithm="id3")
    assert model.predict_one({"c": "r"}) == "b"
    assert treecomp.train({"c": list("rr")}, list("ba"), algorithm="id3").to_dict() == "a"


def test_regression_leaves_are_exact_means_at_any_scale():
    for scale in (1e-300, 0.1, 1e300):
        targets = np.array([1, 1, 1, 7, 9, -3]) * scale
        x = np.array([[2.0], [2], [2], [5], [5], [9]])
        predicted = treecomp.train(x, targets, task="regress").predict(x)
        assert predicted[0] == targets[0]
        assert predicted / scale == pytest.approx([1, 1, 1, 8, 8, -3])


@given(st.floats(allow_nan=False), st.floats(allow_nan=False), st.booleans())
def test_a_cut_parts_its_neighbours(a, b, adjacent):
    low, high = sorted((a, math.nextafter(a, b) if adjacent else b))
    if low < high:
        assert low <= short_cuts(np.array([low]), np.array([high]))[0] < high


def test_cuts_are_short_decimals():
    low, high = np.array([[1.9, 1, 0.1, 1e-7, 5119, -1], [3.0, 2, 0.2, 9e-7, 7298, 1]])
    assert short_cuts(low, high).tolist() == [2.4, 1.5, 0.15, 5e-7, 6000, 0]
