"""The reference walk, the batch predictor and every language give the same answers."""

import math
import tempfile
import warnings
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import treecomp
from tests.backends import BACK_ENDS, PROGRAMS, THOROUGH, assert_agrees, balanced, need
from tests.support import (
    CUTS,
    FEATURES,
    calibrated_model,
    need_module,
    public_table,
    public_tables,
    random_model,
    random_records,
    reference,
)
from treecomp.features import Feature
from treecomp.tables.binding import read_columns
from treecomp.tree import Combine, Link, links_named

SOME_TABLES = ("abalone", "hypothyroid", "soybean", "watermelon3", "public-tables")
ODD_FEATURES = (
    *FEATURES,
    Feature("zero is missing", missing_range=(-1e-35, 1e-35)),
    Feature("filled", missing_range=(0.0, 0.0), fill=2.5),
    Feature("id", "categorical", (-3, 2**53, 2**53 + 1)),
    Feature("size", "categorical", (0.1, 2.5, 1e22)),
    Feature("member", "categorical", (False, True)),
)
SIGMOID = links_named("sigmoid")
STEPS = Link("piecewise", xs=((0.0, 1.0),) * 2, ys=((0.0, 0.5),) * 2)
CALIBRATION = (
    Link("softmax"),
    Link("piecewise", xs=((0.01, 0.99),) * 3, ys=((0.01, 0.99),) * 3),
    Link("logit"),
    Link("affine", (-0.5, 2.0, 0.25), (0.1, 0.2, 0.3)),
    Link("sigmoid"),
    Link("normalize"),
)
N_EXAMPLES = {"spark": 4, "python": 50, "sqlite": 50, "c": 25, "javascript": 25}
ODD_CUTS = (*CUTS, -math.inf, -5e-324, 0.1 + 0.2, 1e39)


def with_combine(classes, combine):
    forest = random_model(1, regress=True, n_trees=3).forest
    return treecomp.Model(replace(forest, classes=classes, combine=combine))


@cache
def trained(name, algorithm):
    path, spec = public_table(name)
    return treecomp.train(path, **spec, algorithm=algorithm), path


def assert_batch_predictor_agrees(model, data):
    """With the reference walk, which is slow: on a long table it takes rows at even steps."""
    forest = model.forest
    cells = np.column_stack(list(read_columns(forest, data).values()))
    step = 1 if THOROUGH else 1 + len(cells) // 2000
    records = (dict(zip(forest.used, row, strict=True)) for row in cells[::step].tolist())
    answers, shares = zip(*map(forest.answer, records), strict=True)
    assert model.predict(data)[::step].tolist() == list(answers)
    if model.classes:
        assert np.array_equal(model.predict_proba(data)[::step], shares)


@pytest.mark.parametrize("name", public_tables("classify"))
def test_id3_on_every_row_of_a_public_table(name, tmp_path):
    model, path = trained(name, "id3")
    assert_batch_predictor_agrees(model, path)
    for back_end in ("python", "c"):
        assert_agrees(model, back_end, tmp_path, path, sample=None if THOROUGH else 1000)


@pytest.mark.parametrize("name", [n for n in public_tables() if THOROUGH or n in SOME_TABLES])
@pytest.mark.parametrize("back_end", ["batch", *BACK_ENDS])
def test_the_default_tree_on_every_row_of_a_public_table(name, back_end, tmp_path):
    model, path = trained(name, "auto")
    if back_end == "batch":
        assert_batch_predictor_agrees(model, path)
    else:
        assert_agrees(model, back_end, tmp_path, path, proba=0 < len(model.classes) < 8, rule=True)


@st.composite
def jobs(draw):
    regress, n_trees = draw(st.booleans()), draw(st.sampled_from([None, None, 1, 4]))
    seed = draw(st.integers(0, 10_000))
    model = draw(st.sampled_from([random_model, calibrated_model]))(
        seed, regress=regress, n_trees=n_trees, features=ODD_FEATURES, cuts=ODD_CUTS
    )
    options = {
        "proba": not regress and draw(st.booleans()),
        "rule": not n_trees and draw(st.booleans()),
        "unknown": draw(st.sampled_from(["fallback", "error"])),
        "layout": draw(st.sampled_from(["ifs", "table"])),
        "float32": draw(st.booleans()),
    }
    return model, random_records(seed, 20, ODD_FEATURES, ODD_CUTS), options


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_random_trees_and_forests(back_end):
    need(back_end)

    @settings(max_examples=N_EXAMPLES.get(back_end, 10) * (10 if THOROUGH else 1))
    @given(jobs())
    def agrees(job):
        model, records, options = job
        with tempfile.TemporaryDirectory() as folder:
            assert_agrees(model, back_end, Path(folder), records, **options)

    agrees()


@given(jobs())
def test_the_batch_predictor_on_random_trees_and_forests(job):
    model, records, _ = job
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", treecomp.UnseenWarning)
        found = model.predict(records).tolist()
    expected = [reference(model, record)[0] for record in records]
    assert found == (expected if model.classes else pytest.approx(expected, rel=1e-12))


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_a_tree_too_bushy_to_nest_or_to_keep_in_one_function(back_end, tmp_path):
    assert_agrees(balanced(1100), back_end, tmp_path, sample=1500)


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_a_forest_of_many_trees(back_end, tmp_path):
    n_trees = 1100  # more than SQL can add up in one expression
    model = random_model(1, regress=True, n_trees=n_trees, depth=1, features=FEATURES[:2])
    assert_agrees(model, back_end, tmp_path, sample=40)


@cache
def random_forest():
    rng = np.random.default_rng(0)
    x = np.where(rng.random((120, 4)) < 0.1, np.nan, rng.normal(size=(120, 4)))
    forest = need_module("sklearn.ensemble").RandomForestClassifier(20, random_state=0)
    return treecomp.convert(forest.fit(x, rng.integers(3, size=120))), x


@pytest.mark.parametrize(
    ("back_end", "layout"), [*product(PROGRAMS, ("ifs", "table")), ("sqlite", "auto")]
)
def test_a_random_forest_of_full_depth(back_end, layout, tmp_path):
    model, x = random_forest()
    assert_agrees(model, back_end, tmp_path, x, sample=500, proba=True, layout=layout)


@pytest.mark.parametrize("back_end", [each for each in BACK_ENDS if THOROUGH or each != "spark"])
@pytest.mark.parametrize(
    ("classes", "combine"),
    [
        (None, Combine((0.25,), 3.0, SIGMOID)),
        (None, Combine((-700.0,), 1.0, links_named("exp"))),
        (("no", "yes"), Combine((-1.5,), 1.0, SIGMOID, -5e-324)),  # three halves tie with it
        ((False, True), Combine((900.0,), 1.0, SIGMOID, 901.0)),
        ((0.5, 2.0), Combine((0.0, 1.5), 3.0)),
        ((1, 2, 3), Combine((800.0, 801.5, -800.0), 1.0, links_named("softmax"))),
        ((1, 2, 3), Combine((0.0, -9.0, -9.0), 1.0, CALIBRATION)),
        ((1, 2), Combine((-9.0, -9.0), 1.0, (STEPS, Link("normalize")))),  # all are zero, and tie
    ],
)
def test_every_link_at_its_ties_and_extremes(classes, combine, back_end, tmp_path):
    assert_agrees(with_combine(classes, combine), back_end, tmp_path, proba=bool(classes))
