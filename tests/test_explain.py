import json
import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import treecomp
from tests import oracles
from tests.support import EXAMPLES, random_model, random_records, run


def small_model(seed, regress=False):
    features = (oracles.SIZES[seed % len(oracles.SIZES)], oracles.COLOUR, oracles.FLAG)
    return random_model(seed, regress=regress, depth=5, features=features, cuts=oracles.CUTS)


@given(st.integers(), st.booleans())
def test_the_changes_are_as_few_as_an_exhaustive_search_finds(seed, regress):
    model = small_model(seed, regress)
    answers = [(record, model.predict_one(record)) for record in oracles.every_record()]
    for record, answer in random.Random(seed).sample(answers, 8):
        needed = [
            sum(record[name] != other[name] for name in record)
            for other, other_answer in answers
            if other_answer != answer
        ]
        explanation = model.explain(record)
        sizes = {len(each.changes) for each in explanation.alternatives}
        assert sizes == ({min(needed)} if needed else set())
        for each in explanation.alternatives:
            changed = record | {change.column: change.new for change in each.changes}
            assert model.predict_one(changed) == each.answer != answer


@given(st.integers(), st.booleans())
def test_the_answer_rule_and_changes_hold_on_records_at_the_cuts(seed, regress):
    model = random_model(seed, regress=regress)
    for record in random_records(seed, 6):
        explanation = model.explain(record)
        assert explanation.answer == model.predict_one(record)
        assert explanation.rule == oracles.rule_of(model, record)
        steps = json.loads(json.dumps(explanation.to_dict(), allow_nan=False))["steps"]
        assert oracles.meets([step["condition"] for step in steps], record, model.forest.features)
        for each in explanation.alternatives:
            changed = record | {change.column: change.new for change in each.changes}
            assert model.predict_one(changed) == each.answer != explanation.answer
            assert oracles.rule_of(model, changed) == each.rule


def test_the_words_give_the_path_the_evidence_and_the_change():
    model = treecomp.train({"age": [20, 30, 41, 50, 60], "y": list("aabbb")})
    cut = model.forest.tree.cut[0]
    explanation = model.explain({"age": 25})
    assert explanation.changes == {"age": math.floor(cut) + 1}
    assert f"1. age is 25, so age ≤ {cut:g}\n" in str(explanation)
    assert "rests on 2 rows in training: a (2); 100% agree" in str(explanation)
    assert f"age from 25 to {math.floor(cut) + 1} [age > {cut:g}" in str(explanation)


@pytest.mark.parametrize(
    ("record", "fallback", "words"),
    [
        ({"a": "x", "b": "p"}, None, "b is p, so b in {p, r}\n"),
        ({"a": "x", "b": None}, "missing", "b is missing, so it falls back"),
        ({"a": "x", "b": "new"}, "unseen", "b is new, which the model has never seen"),
        ({"a": "x", "b": "r"}, "unlisted", "b is r, which has no branch here"),
    ],
)
def test_each_kind_of_fallback_is_named(record, fallback, words):
    nested = {"a": {"x": {"b": {"p": "1", "q": "2"}}, "y": {"b": {"p": "3", "r": "4"}}}}
    explanation = treecomp.from_dict(nested).explain(record)
    assert [step.fallback for step in explanation.steps] == [None, fallback]
    assert words in str(explanation)


def test_a_tree_with_one_answer_says_that_nothing_changes_it():
    explanation = treecomp.from_dict({"a": {"x": "same", "y": "same"}}).explain({"a": "x"})
    assert (explanation.rule, explanation.alternatives) == (1, ())
    assert "No change to the record alters the answer" in str(explanation)


def test_a_path_2000_long_is_explained_in_a_page():
    model = oracles.chain(2000)
    explanation = model.explain({"x": 1999})
    assert (len(explanation.steps), explanation.rule) == (2000, 2000)
    assert len(str(explanation).splitlines()) < 60
    assert model.predict_one(explanation.changes) != explanation.answer


@pytest.fixture
def fish(tmp_path):
    treecomp.train(EXAMPLES / "fish.csv").save(tmp_path / "fish.json")
    return tmp_path / "fish.json"


def test_the_command_takes_pairs_or_json_or_a_row(fish):
    outputs = {
        run("explain", fish, *record, "--json").stdout
        for record in (
            ["no surfacing=1", "flippers=0"],
            ['{"no surfacing": 1, "flippers": false}'],
            ["--data", EXAMPLES / "fish.csv", "--row", 3],
        )
    }
    assert len(outputs) == 1
    found = json.loads(outputs.pop())
    assert found["answer"] == "no"
    assert [(c["column"], c["new"]) for c in found["alternatives"][0]["changes"]] == [
        ("flippers", 1)
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["flipers=1"], 'did you mean "flippers"'),
        (["flippers=1"], 'also needs "no surfacing"'),
        (["flippers=1", "flippers=0"], "given twice"),
        (["rows.csv"], "for a table, use --data"),
        (["{flippers: 1}"], "not valid JSON"),
        (['{"flippers": [1]}'], "must hold one value"),
        (["--data", EXAMPLES / "fish.csv", "--row", 6], "no row 6"),
        (["--data", EXAMPLES / "fish.csv"], "--row"),
    ],
)
def test_a_bad_record_is_refused_by_its_cause(fish, arguments, message):
    result = run("explain", fish, *arguments)
    assert result.exit_code == 2
    assert message in result.stderr
