"""Model files from each released format must keep opening, whole, and giving the same answers."""

import json

import numpy as np
import pytest

import treecomp
from tests.support import ROOT
from treecomp.core import model_file

SAVED = ROOT / "tests" / "saved"
EXPECTED = json.loads((SAVED / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.filterwarnings("ignore::treecomp.UnseenWarning")
@pytest.mark.parametrize("path", sorted(SAVED.glob("v*.json")), ids=lambda path: path.stem)
def test_a_saved_model_still_opens(path):
    model, records = treecomp.load(path), EXPECTED["records"]
    expected = EXPECTED["models"][path.stem]
    assert [model.predict_one(each) for each in records] == pytest.approx(expected["answers"])
    assert model.predict(records).tolist() == pytest.approx(expected["answers"])
    if model.classes:
        np.testing.assert_allclose(
            model.predict_proba(records), expected["probabilities"], atol=1e-11
        )
    if path.name.startswith(f"v{model_file.VERSION}-"):
        assert model_file.dumps(model.forest) == path.read_text(encoding="utf-8")
