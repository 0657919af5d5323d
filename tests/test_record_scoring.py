"""`predict_one` and `predict_proba_one` against the reference walk."""

import warnings
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import treecomp
from tests.support import FEATURES, calibrated_model, random_model, random_records

pytestmark = pytest.mark.filterwarnings("ignore::treecomp.UnseenWarning")
FISH = {"gills": {"yes": "fish", "no": {"legs": {"<= 1": "whale", "> 1": "dog"}}}}


@given(st.integers(0, 10**6), st.booleans(), st.sampled_from([None, 1, 6]), st.integers(0, 5))
def test_a_record_in_any_form_gets_the_reference_answer(seed, regress, n_trees, depth):
    first = replace(FEATURES[0], missing_range=(0.0, 0.1), fill=2.45) if seed % 2 else FEATURES[0]
    features = (first, *FEATURES[1:])
    make = calibrated_model if seed % 3 else random_model
    model = make(seed, regress=regress, n_trees=n_trees, depth=depth, features=features)
    for record in random_records(seed, 15):
        answer, shares = model.forest.answer(model.forest.read(record))
        as_text = {name: "" if each is None else str(each) for name, each in record.items()}
        for form in (record, as_text, list(record.values()), pd.Series(record, dtype=object)):
            assert model.predict_one(form) == answer
            if not regress:
                assert model.predict_proba_one(form) == dict(
                    zip(model.classes, shares, strict=True)
                )


@given(st.integers(0, 10**6), st.sampled_from([np.float64, np.float32, np.int16]))
def test_a_row_of_an_array_and_a_few_rows_get_the_reference_answer(seed, dtype):
    features = (FEATURES[0], FEATURES[2], FEATURES[3])
    model = random_model(seed, regress=True, n_trees=5, features=features)
    rows = np.random.default_rng(seed).choice([-3, 0, 0.1, 1, 2.45], (3, 3)).astype(dtype)
    forest = model.forest
    expected = [forest.answer(forest.read(forest.named(row)))[0] for row in rows]
    assert [model.predict_one(row) for row in rows] == expected
    assert model.predict(rows).tolist() == expected


def test_an_unseen_category_is_warned_of_or_refused():
    model, record = treecomp.from_dict(FISH), {"gills": "some", "legs": Decimal(4)}
    with pytest.warns(treecomp.UnseenWarning, match='"gills": "some"') as caught:
        assert model.predict_one(record) == "dog"
    assert caught[0].filename == __file__
    with pytest.raises(treecomp.TreecompError, match="unseen category"):
        model.predict_proba_one(record, unknown="error")
    with warnings.catch_warnings(action="error"):
        assert model.predict_one({"gills": None, "legs": 0}) == "whale"


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"gills": "no", "leg": 1}, 'no column "legs"; did you mean "leg"'),
        ({"gills": "no", "legs": "four"}, "holds numbers"),
        ({"gills": "no", "legs": 10**400}, "holds numbers"),
        (["no"], "has 1 values"),
        ("no", "a record is a mapping"),
    ],
)
def test_a_bad_record_is_refused(record, message):
    with pytest.raises(treecomp.TreecompError, match=message):
        treecomp.from_dict(FISH).predict_one(record)
