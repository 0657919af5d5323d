import json
import pickle
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import treecomp
from tests.support import calibrated_model, random_model, random_records, reference
from treecomp import TreecompError
from treecomp.core import model_file


@given(st.integers(), st.booleans(), st.sampled_from([None, 3]))
def test_a_model_reads_back_the_same(seed, regress, n_trees):
    model = [random_model, calibrated_model][seed % 2](seed, regress=regress, n_trees=n_trees)
    text = model_file.dumps(model.forest)
    json.loads(text, parse_constant=pytest.fail)  # strict JSON, though some cuts are infinite
    for copy in (treecomp.Model(model_file.loads(text)), pickle.loads(pickle.dumps(model))):
        assert model_file.dumps(copy.forest) == text
        for record in random_records(seed, 5):
            assert reference(copy, record) == reference(model, record)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: "{}", "not a treecomp model"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "newer.*upgrade"),
        (lambda text: text.replace('"n_children": [', '"n_children": [2000000000,'), "damaged"),
        (lambda text: text.replace('"cut"', '"cat"'), "'cut' is missing"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, change, message):
    path = tmp_path / "bad.json"
    path.write_text(change(model_file.dumps(random_model(1).forest)), encoding="utf-8")
    with pytest.raises(TreecompError, match=f"bad.json.*{message}"):
        treecomp.load(path)


def test_any_one_changed_value_is_refused_or_still_walks():
    rng = random.Random(0)
    replacements = [-1, 0, 1, 2, 7, 2**31 - 1, 2**70, 0.5, "inf", "x", "\ud800", None, [], {}, True]
    refused = 0
    for seed in range(600):
        document = json.loads(model_file.dumps(calibrated_model(seed, n_trees=seed % 2 * 2).forest))
        holder = document
        key = rng.choice(["trees", "trees", *document])
        while isinstance(holder[key], list | dict) and holder[key] and rng.random() < 0.9:
            holder = holder[key]
            key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        holder[key] = rng.choice(replacements)
        try:
            forest = model_file.loads(json.dumps(document))
        except TreecompError:
            refused += 1
        else:
            forest.answer(forest.read(dict.fromkeys(each.name for each in forest.features)))
    assert 300 < refused < 600
