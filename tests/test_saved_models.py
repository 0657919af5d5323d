"""Model files and pickles from each release must keep opening, whole, with the same answers."""

import json
import pickle

import numpy as np
import pytest

import treecomp
from tests.support import ROOT
from treecomp.core import model_file
from treecomp.core.fingerprint import fingerprint

SAVED = ROOT / "tests" / "saved"
FINGERPRINTS = json.loads((SAVED / "fingerprints.json").read_text(encoding="utf-8"))


@pytest.mark.filterwarnings("ignore::treecomp.UnseenWarning")
@pytest.mark.parametrize("path", sorted(SAVED.glob("v*")), ids=lambda path: path.name)
def test_a_saved_model_still_opens(path):
    model = treecomp.load(path) if path.suffix == ".json" else pickle.loads(path.read_bytes())
    noted = json.loads((SAVED / f"expected-{path.name[:2]}.json").read_text(encoding="utf-8"))
    records, expected = noted["records"], noted["models"][path.stem]
    assert fingerprint(model.forest) == FINGERPRINTS[path.stem]
    assert [model.predict_one(each) for each in records] == pytest.approx(expected["answers"])
    assert model.predict(records).tolist() == pytest.approx(expected["answers"])
    if model.classes:
        np.testing.assert_allclose(
            model.predict_proba(records), expected["probabilities"], atol=1e-11
        )
    assert fingerprint(model_file.loads(model_file.dumps(model.forest))) == FINGERPRINTS[path.stem]
    if path.name.startswith(f"v{model_file.VERSION}-"):
        assert model_file.dumps(model.forest) == path.with_suffix(".json").read_text(
            encoding="utf-8"
        )
