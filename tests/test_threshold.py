import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import treecomp
from tests.support import calibrated_model, random_model, random_records
from treecomp.core import model_file
from treecomp.core.fingerprint import fingerprint

pytestmark = pytest.mark.filterwarnings("ignore::treecomp.UnseenWarning")


@given(st.integers(0, 10**6), st.sampled_from([None, 3]), st.booleans())
def test_the_second_class_wins_just_above_the_threshold(seed, n_trees, calibrated):
    model = (calibrated_model if calibrated else random_model)(seed, n_trees=n_trees)
    combine = model.forest.combine
    assume(len(model.classes) == 2 and not (calibrated and combine and len(combine.base) == 2))
    records = random_records(seed, 30)
    before = model.predict_proba(records)
    own = model.with_threshold(0.5).predict_proba(records)[0, 1]  # a record lies right on it
    for threshold in (0, 0.1, own, np.nextafter(own, 0), 1):
        moved = model.with_threshold(threshold)
        moved = treecomp.Model(model_file.loads(model_file.dumps(moved.forest)))
        shares = moved.predict_proba(records)
        np.testing.assert_allclose(shares, before, atol=1e-14)
        expected = np.where(shares[:, 1] > threshold, *model.classes[::-1]).tolist()
        assert moved.predict(records).tolist() == expected
        assert [moved.predict_one(record) for record in records] == expected
        assert pickle.loads(pickle.dumps(moved)).forest.threshold == threshold


def test_a_threshold_changes_the_fingerprint_and_drops_the_accuracy():
    forest = treecomp.from_dict({"a": {"x": "no", "y": "yes"}}).forest
    model = treecomp.Model(replace(forest, validation={"accuracy": 0.9, "auc": 0.8}))
    moved = model.with_threshold(0.2).forest
    assert fingerprint(moved) != fingerprint(model.forest) == fingerprint(forest)
    assert moved.validation == {"auc": 0.8}


@pytest.mark.parametrize("threshold", [-0.1, 5, "0.5", True, float("nan")])
def test_a_threshold_must_be_a_probability(threshold):
    with pytest.raises(treecomp.TreecompError, match="probability from 0 to 1"):
        treecomp.from_dict({"a": {"x": "no", "y": "yes"}}).with_threshold(threshold)


def test_a_threshold_needs_two_classes():
    with pytest.raises(treecomp.TreecompError, match="two classes, and this model has 3"):
        treecomp.from_dict({"a": {"x": 1, "y": 2, "z": 3}}).with_threshold(0.5)
