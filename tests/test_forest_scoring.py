"""The forest kernels against the reference walk."""

import math
import multiprocessing
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import CUTS, FEATURES, calibrated_model, random_model, random_records
from treecomp import TreecompError
from treecomp.core.build import Node, build
from treecomp.core.validate import check_forest
from treecomp.features import Feature
from treecomp.scoring.forest import scorer as scoring
from treecomp.scoring.forest import sweep as forest_sweep
from treecomp.tree import Combine, Forest

seeds = st.integers(0, 10**6)
each_way = pytest.mark.parametrize("kernel", ["sweep", "sweep, then walk", "walk"])


def scorer_of(forest, kernel):
    with pytest.MonkeyPatch.context() as patch:
        if n_places := {"sweep, then walk": 4, "walk": 1}.get(kernel):
            patch.setattr(forest_sweep, "_PLACES", n_places)
            patch.setattr(scoring, "plan_sums", lambda *_: None)
        return scoring.ForestScorer(forest)


def cells_of(forest, records):
    """As the table layer gives them: codes, and numbers with no missing range applied."""

    def cell(feature, value):
        return feature.code(value) if feature.is_categorical else Feature("").number(value)

    return np.array(
        [[cell(f, record[f.name]) for f in forest.features] for record in records], float
    )


def assert_agrees(forest, records, kernel=None):
    scorer, cells, n = scorer_of(forest, kernel), cells_of(forest, records), len(records)
    assert scorer.scores(cells, n, 1).tolist() == [forest.scores(forest.read(r)) for r in records]
    answers, shares = zip(*(forest.answer(forest.read(record)) for record in records), strict=True)
    if forest.classes is None:
        np.testing.assert_allclose(scorer.answers(cells, n, 1), answers, rtol=1e-15)
    else:
        assert tuple(forest.classes[index] for index in scorer.answers(cells, n, 1)) == answers
        np.testing.assert_allclose(scorer.probabilities(cells, n, 1), shares, rtol=0, atol=1e-15)
    return scorer


def forest_of(features, trees, n_outputs=1):
    classes = tuple(range(n_outputs)) if n_outputs > 1 else None
    built = tuple(build(nodes)[0] for nodes in trees)
    forest = Forest(tuple(features), "y", classes, built, Combine((0.0,) * n_outputs))
    check_forest(forest)
    return forest


def chain(cuts, values):
    """Each split sends its low numbers to a leaf, and the rest on to the next split."""
    nodes = []
    for index, cut in enumerate(cuts):
        nodes.append(Node(0, cut, index % 2, [2 * index + 1, 2 * index + 2]))
        nodes.append(Node(values=values(index)))
    return [*nodes, Node(values=values(len(cuts)))]


@each_way
@given(seeds, st.booleans(), st.integers(1, 6), st.integers(0, 5))
def test_random_forests_score_as_the_reference_walk(kernel, seed, regress, n_trees, depth):
    forest = random_model(seed, regress=regress, n_trees=n_trees, depth=depth).forest
    assert_agrees(forest, random_records(seed, 30), kernel)


@given(seeds, st.booleans())
def test_links_are_applied_as_the_reference_does(seed, regress):
    forest = calibrated_model(seed, regress=regress, n_trees=3).forest
    assert_agrees(forest, random_records(seed, 30))


@each_way
@pytest.mark.parametrize("fill", [None, 2.45])
@pytest.mark.parametrize("seed", range(5))
def test_a_missing_range_and_a_fill_are_applied(kernel, fill, seed):
    features = (replace(FEATURES[0], missing_range=(0.0, 0.1), fill=fill), *FEATURES[1:3])
    forest = random_model(seed, n_trees=5, features=features).forest
    assert_agrees(forest, random_records(seed, 60, features), kernel)


@each_way
@pytest.mark.parametrize("spread", ["even", "skewed", "tiny", "vast"])
def test_more_cuts_on_a_column_than_a_byte_counts(kernel, spread):
    uniform = np.random.default_rng(0).uniform(-1, 1, 800)
    cuts = {
        "even": uniform,
        "skewed": np.exp(uniform * 300),
        "tiny": uniform * 1e-320,
        "vast": np.append(uniform[2:] * 1.7e308, [-math.inf, math.inf]),
    }[spread]
    trees = [chain(sorted(part), lambda i: {0: i / 7}) for part in cuts.reshape(-1, 20).tolist()]
    forest = forest_of(FEATURES[:1], trees)
    assert_agrees(forest, random_records(0, 40, FEATURES[:1], cuts.tolist()), kernel)


@each_way
@pytest.mark.parametrize(("seed", "n_categories"), [(0, 300), (1, 300), (2, 5000)])
def test_many_categories(kernel, seed, n_categories):
    features = (
        Feature("wide", "categorical", tuple(range(n_categories))),
        FEATURES[1],
        FEATURES[0],
    )
    rng, trees = random.Random(seed), []
    for _ in range(20):
        codes = rng.sample(range(n_categories + 1), rng.choice([3, n_categories // 2]))
        groups = [codes[first::3] for first in range(3)]
        leaves = [Node(members=group, values={0: rng.random()}) for group in groups]
        trees.append([Node(0, 0.0, rng.randrange(3), [1, 2, 3]), *leaves])
    assert_agrees(forest_of(features, trees), random_records(seed, 60, features), kernel)


@pytest.mark.parametrize("n_leaves", [256, 257, 2001])
def test_the_last_leaf_of_a_long_chain_is_reached(n_leaves):
    forest = forest_of(FEATURES[:1], [chain(range(n_leaves - 1), lambda i: {0: float(i)})])
    records = [{"age": x} for x in (0, 127, 128, 129, 255, 256, n_leaves, None)]
    scorer = assert_agrees(forest, records)
    assert (scorer._sums is None) == (n_leaves > 256)


@each_way
def test_leaves_of_whole_votes_shares_and_nothing(kernel):
    kinds = [{2: 1.0}, {}, {0: 1.0, 299: 1.0}, {1: 0.25, 2: 0.75}, {299: 1.0}, {1: 0.5}]
    trees = [chain(range(5), lambda i, k=k: kinds[(i + k) % 6]) for k in (0, 1, 1, 3)]
    assert_agrees(forest_of(FEATURES[:1], trees, 300), [{"age": x} for x in range(6)], kernel)


@each_way
def test_leaves_that_all_hold_nothing(kernel):
    assert_agrees(forest_of(FEATURES[:1], [chain([1], lambda _: {})]), [{"age": 1}], kernel)


@each_way
@pytest.mark.parametrize("n_rows", [0, 1, 129, 513, 70_001])
def test_every_form_of_cells_and_any_thread_count(kernel, n_rows):
    cuts = (-2.5, 0.0, 0.5, 3.0)
    spare = tuple(Feature(f"spare {index}", "ignored") for index in range(30))
    forest = random_model(3, n_trees=9, cuts=cuts).forest
    few = cells_of(forest, random_records(3, 97, cuts=cuts)).astype(np.float32)
    scorer = scorer_of(forest, kernel)
    rows = np.arange(n_rows) % 97
    cells, expected = few[rows], scorer.scores(few, 97, 1)[rows]
    cells.flags.writeable = False
    columns = {
        index: cells[:, index].astype(np.uint8 if FEATURES[index].is_categorical else np.float64)
        for index in forest.used
    }
    backwards = few[rows[::-1]][::-1]
    for form in (cells, np.asfortranarray(cells, np.float64), backwards, columns):
        assert np.array_equal(scorer.scores(form, n_rows, 3), expected)
    wide = scorer_of(replace(forest, features=FEATURES + spare), kernel)
    assert np.array_equal(wide.scores(np.pad(cells, ((0, 0), (0, 30))), n_rows, 1), expected)


@each_way
def test_a_code_out_of_range_reads_no_other_memory(kernel):
    forest = random_model(1, n_trees=9, features=FEATURES[1:2]).forest
    cells = np.array([[FEATURES[1].unseen_code], [1e9], [math.inf], [math.nan]])
    scores = scorer_of(forest, kernel).scores(cells, 4, 1)
    assert np.all(scores == scores[0])


def test_cells_of_the_wrong_shape_are_refused():
    with pytest.raises(TreecompError, match="shape"):
        scoring.ForestScorer(random_model(1, n_trees=2).forest).scores(np.zeros((3, 2)), 3, 1)


@each_way
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_many_threads_at_once_and_a_forked_child(kernel):
    forest = random_model(5, n_trees=30).forest
    cells = np.tile(cells_of(forest, random_records(5, 100, cuts=CUTS)), (300, 1))
    scorer = scorer_of(forest, kernel)
    expected = scorer.scores(cells, len(cells), 1)

    def agrees(_=None):
        return np.array_equal(scorer.scores(cells, len(cells), 2), expected)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(agrees, range(8)))
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=lambda: results.put(agrees()))
    child.start()
    assert results.get(timeout=30)
    child.join()
