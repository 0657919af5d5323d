import json
import math
import random
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

import treecomp
from tests import oracles
from tests.support import EXAMPLES, calibrated_model, random_model, random_records, run
from treecomp.core.build import Node, build
from treecomp.features import Feature
from treecomp.tree import Combine, Forest, links_named


def small_model(seed, regress=False):
    features = (oracles.SIZES[seed % len(oracles.SIZES)], oracles.COLOUR, oracles.FLAG)
    return random_model(seed, regress=regress, depth=5, features=features, cuts=oracles.CUTS)


@given(st.integers(), st.booleans())
def test_the_changes_are_as_few_as_an_exhaustive_search_finds(seed, regress):
    model = small_model(seed, regress)
    answers = [(record, oracles.answer_of(model, record)) for record in oracles.every_record()]
    for record, answer in random.Random(seed).sample(answers, 8):
        needed = [
            sum(record[name] != other[name] for name in record)
            for other, other_answer in answers
            if other_answer != answer
        ]
        explanation = model.explain(record, by="label")
        sizes = {len(each.changes) for each in explanation.alternatives}
        assert sizes == ({min(needed)} if needed else set())
        for each in explanation.alternatives:
            changed = record | {change.column: change.new for change in each.changes}
            assert oracles.answer_of(model, changed) == each.answer != answer


@given(st.integers(), st.booleans())
def test_the_answer_rule_and_changes_hold_on_records_at_the_cuts(seed, regress):
    model = random_model(seed, regress=regress)
    for record in random_records(seed, 6):
        explanation = model.explain(record, by="label")
        assert explanation.answer == oracles.answer_of(model, record)
        assert explanation.rule == oracles.rule_of(model, record, "label")
        steps = json.loads(json.dumps(explanation.to_dict(), allow_nan=False))["steps"]
        assert oracles.meets([step["condition"] for step in steps], record, model.forest.features)
        for each in explanation.alternatives:
            changed = record | {change.column: change.new for change in each.changes}
            assert oracles.answer_of(model, changed) == each.answer != explanation.answer
            assert oracles.rule_of(model, changed, "label") == each.rule


@given(st.integers())
def test_by_probability_the_changes_are_the_fewest_and_move_it_furthest(seed):
    model = calibrated_model(seed, features=(oracles.SIZES[0], oracles.COLOUR), cuts=oracles.CUTS)
    values = {name: oracles.VALUES[name] for name in ("size", "colour")}
    every = [(each, oracles.chances_of(model, each)) for each in oracles.every_record(values)]
    for record, chances in random.Random(seed).sample(every, 4):
        why = model.explain(record, by="probability")
        assert (why.probabilities, why.rule) == (
            chances,
            oracles.rule_of(model, record, "probability"),
        )
        others = [
            (sum(record[name] != other[name] for name in record), theirs)
            for other, theirs in every
            if (oracles.answer_of(model, other), theirs) != (why.answer, chances)
        ]
        fewest = min((size for size, _ in others), default=None)
        assert {len(each.changes) for each in why.alternatives} == {fewest} - {None}
        for each in why.alternatives:
            changed = record | {change.column: change.new for change in each.changes}
            assert oracles.chances_of(model, changed) == each.probabilities
            assert (each.answer, each.probabilities) != (why.answer, chances)
        if len(chances) == 2 and others:
            near = [c["b"] for size, c in others if size == fewest]
            offered = [each.probabilities["b"] for each in why.alternatives]
            for extreme in (min, max):
                assert extreme(*near, chances["b"]) == extreme(*offered, chances["b"])


@pytest.mark.parametrize("seed", range(24))
def test_a_forest_is_explained_by_its_contributions_and_each_single_change(seed):
    features = (oracles.SIZES[seed % 4], oracles.COLOUR, oracles.FLAG)
    model = calibrated_model(
        seed, regress=seed % 3 == 0, n_trees=4, features=features, cuts=oracles.CUTS
    )
    forest = model.forest
    for record in random.Random(seed).sample(oracles.every_record(), 5):
        why = model.explain(record)
        json.dumps(why.to_dict(), allow_nan=False)
        assert why.answer == oracles.answer_of(model, record)
        assert why.probabilities == oracles.chances_of(model, record)
        scores = forest.scores(forest.read(record))
        output = model.classes.index(why.score_for) if len(scores) > 1 else 0
        assert why.base + sum(why.contributions.values()) == pytest.approx(scores[output])
        with warnings.catch_warnings(action="ignore"):
            values = model.contributions([record]).values.reshape(3, -1)[:, output]
        assert [why.contributions.get(name, 0) for name in model.features] == pytest.approx(values)

        tried = [(name, record | {name: v}) for name in record for v in oracles.VALUES[name]]
        able = {name for name, other in tried if oracles.answer_of(model, other) != why.answer}
        offered = {each.changes[0].column for each in why.alternatives}
        assert offered == able if model.classes else bool(offered) == bool(able)
        for each in (*why.alternatives, *why.closest):
            (change,) = each.changes
            allowed = [
                r
                for n, r in tried
                if oracles.meets([change.condition.to_dict()], r, features) and n == change.column
            ]
            for changed in (record | {change.column: change.new}, *allowed):
                assert oracles.answer_of(model, changed) == pytest.approx(each.answer)
            assert (each.answer == why.answer) == (each in why.closest)


def test_the_words_for_a_forest(tmp_path):
    def stump(column, cut, low, high):
        leaves = [Node(rows=1, values={0: amount}) for amount in (low, high)]
        return build([Node(column, cut, 0, [1, 2], rows=2), *leaves])[0]

    features, trees = (
        (Feature("net worth"), Feature("age")),
        (stump(0, 10, -1, 3), stump(1, 30, -1, 0)),
    )
    combine = Combine((0.0,), links=links_named("sigmoid"))
    model = treecomp.Model(Forest(features, "approve", ("no", "yes"), trees, combine))
    model.save(tmp_path / "model.json")
    assert run("explain", tmp_path / "model.json", "net worth=4", "age=").stdout.splitlines() == [
        "approve = no; P(yes) 11.9%",
        "",
        "The score for yes:",
        "  0.5   the base: the mean score in training",
        "  -2    net worth is 4",
        "  -0.5  age is missing",
        "  -2    the score",
        "The score, put through the sigmoid, is P(yes).",
        "The answer is yes above a score of 0.",
        "",
        "A change to one column alters the answer:",
        "  net worth from 4 to 11 [net worth > 10] → yes; P(yes) 88.1%",
    ]
    strict = model.with_threshold(0.99).explain({"net worth": 4, "age": 20})
    assert (strict.changes, [each.changes[0].new for each in strict.closest]) == ({}, [11, 31])
    assert "No change to one column alters the answer. These come closest:" in str(strict)


def test_a_record_is_read_as_scoring_reads_it(tmp_path):
    rows = [
        f'"${1000 + 100 * n:,}.50",{n + 1:02}/02/2024,{" RENT" if n % 2 else "own"}'
        for n in range(28)
    ]
    labels = ["abc"[(n > 8) + (n > 20) * (n % 2)] for n in range(28)]
    table = tmp_path / "loans.csv"
    table.write_text(
        "\n".join(["amount,signup,home,y", *map(",".join, zip(rows, labels, strict=True))])
    )
    for ignored in ("amount", "signup"):
        kinds = {"numeric": ["signup"]} if ignored == "amount" else {}
        model = treecomp.train(table, algorithm="id3", ignore=[ignored], **kinds)
        model.save(tmp_path / "model.json")
        typed = run(
            "explain",
            tmp_path / "model.json",
            "amount=$3,300.50",
            "signup=24/02/2024",
            "home=rent ",
        )
        assert (
            typed.stdout
            == run("explain", tmp_path / "model.json", "--data", table, "--row", 24).stdout
        )
        assert typed.stdout.startswith("y = c,")
        assert ("signup is 2024-02-24" if kinds else "amount is 3300.5") in typed.stdout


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
    assert oracles.answer_of(model, explanation.changes) != explanation.answer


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
