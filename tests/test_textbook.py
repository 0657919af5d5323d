"""The figures and trees that the textbooks and Weka give."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import treecomp
from tests.support import EXAMPLES, public, public_table, random_model, random_records, run
from treecomp import TreecompError

FISH = [[1, 1, "yes"], [1, 1, "yes"], [1, 0, "no"], [0, 1, "no"], [0, 1, "no"]]
NAMES = ["no surfacing", "flippers"]
FISH_TREE = {"no surfacing": {0: "no", 1: {"flippers": {0: "no", 1: "yes"}}}}


def test_fish():
    labels = [row[-1] for row in FISH]
    assert treecomp.entropy(labels) == pytest.approx(0.9709505944546686, abs=1e-12)
    assert treecomp.entropy(["maybe", *labels[1:]]) == pytest.approx(1.3709505944546687, abs=1e-12)
    gains = treecomp.gains(FISH, names=NAMES)
    assert max(gains, key=gains.get) == "no surfacing"
    assert treecomp.train(FISH, names=NAMES).to_dict() == FISH_TREE
    assert treecomp.train(EXAMPLES / "fish.csv").to_dict() == FISH_TREE


def test_lenses():
    lines = (EXAMPLES / "lenses.csv").read_text().splitlines()[1:]
    assert round(treecomp.entropy([line.split(",")[-1] for line in lines]), 4) == 1.3261
    assert run("gains", EXAMPLES / "lenses.csv").stdout.splitlines()[0] == "0.5488  tearRate"
    assert treecomp.train(EXAMPLES / "lenses.csv").n_leaves == 9


def test_weather():
    gains = json.loads(run("gains", EXAMPLES / "weather.csv", "--json").stdout)
    expected = {"outlook": 0.2467, "temperature": 0.0292, "humidity": 0.1518, "windy": 0.0481}
    assert gains == pytest.approx(expected, abs=5e-5)


def test_watermelon():
    gains = treecomp.gains(public("datasets", "watermelon2.csv"), "好瓜")
    expected = [0.1081, 0.1427, 0.1408, 0.3806, 0.2892, 0.0060]
    assert list(gains.values()) == pytest.approx(expected, abs=5e-5)


def test_one_class_has_no_entropy_and_no_gain():
    assert treecomp.entropy(["a"] * 3) == 0
    assert treecomp.gains({"x": [3, 4], "y": ["a", "a"]}, "y") == {"x": 0}


def weka_rules(path):
    """{tests on a path: label}, without the branches that no row takes. Cuts are left out."""
    rules, tests = {}, []
    for line in path.read_text(encoding="utf-8").splitlines():
        if found := re.fullmatch(
            r"([| ]*)(.+?) (= .+?|<=|>)(?: [\d.]+)?(?:: (.+?)(?: \(.*\))?)?", line
        ):
            tests[found[1].count("|") :] = [(found[2], found[3].lower())]
            if found[4] not in (None, "null"):
                rules[tuple(tests)] = found[4]
    return rules


def our_rules(model):
    rules, stack = {}, [((), model.to_dict())]
    while stack:
        tests, subtree = stack.pop()
        if not isinstance(subtree, dict):
            rules[tests] = subtree
            continue
        ((column, branches),) = subtree.items()
        for key, below in branches.items():
            test = key.split()[0] if re.match("<= |> ", str(key)) else f"= {key}".lower()
            stack.append(((*tests, (column, test)), below))
    return rules


@pytest.mark.parametrize(
    ("algorithm", "folder", "name"),
    [
        *(
            ("id3", "weka-id3", name)
            for name in [
                "car",
                "kr-vs-kp",
                "lenses",
                "nursery",
                "splice",
                "tic-tac-toe",
                "watermelon2",
                "weather-nominal",
            ]
        ),
        *(
            ("c4.5", "weka-j48", name)
            for name in ["iris", "lenses", "weather-nominal", "weather-numeric"]
        ),
    ],
)
def test_the_tree_is_wekas(algorithm, folder, name):
    path, spec = public_table(name)
    model = treecomp.train(path, algorithm=algorithm, **spec)
    assert our_rules(model) == weka_rules(public("expected", folder, f"{name}.txt"))


def test_from_dict_answers_as_the_textbook_does():
    model = treecomp.from_dict(FISH_TREE)
    assert model.to_dict() == FISH_TREE
    assert [model.predict_one(row[:2]) for row in FISH] == [row[2] for row in FISH]
    assert treecomp.from_dict({"c": {"r": "a", "g": "b", "y": "b"}}).predict_one({"c": "?"}) == "b"
    assert treecomp.from_dict({"c": {"r": {"d": {1: "a", 2: "b"}}}}).predict_one({"d": "2"}) == "b"
    assert treecomp.from_dict("yes").predict_one({}) == "yes"


@given(st.integers(), st.booleans())
def test_numbers_and_groups_survive_the_textbook_form(seed, regress):
    model = random_model(seed, regress=regress)
    copy = treecomp.from_dict(model.to_dict())
    forest, tree = model.forest, model.forest.tree
    for record in random_records(seed, 30):
        cells = forest.read(record)
        path = tree.path(forest.features, cells)
        # The form does not say where an unlisted category goes.
        if all(
            cells[tree.feature[node]] in tree.members_of(child)
            for node, child in zip(path, path[1:], strict=False)  # noqa: RUF007
            if forest.features[tree.feature[node]].is_categorical
        ):
            assert copy.predict_one(record) == model.predict_one(record)


@pytest.mark.parametrize(
    ("nested", "message"),
    [
        ({"a": {1: "x"}, "b": {1: "x"}}, "one column"),
        ({"a": "x"}, 'column "a" must map'),
        ({"a": {1: None, 2: "x"}}, "no label"),
        ({"a": {1: [], 2: "x"}}, "text or a number"),
        ({"a": {"<= 1": {"a": {"r": 1, "g": 2}}, "> 1": 2}}, "both as a number and"),
        ({"a": {("r", "g"): 1, "g": 2}}, "same category"),
    ],
)
def test_a_malformed_dict_is_refused(nested, message):
    with pytest.raises(TreecompError, match=message):
        treecomp.from_dict(nested)


def test_a_dict_that_holds_itself_is_refused():
    nested = {"a": {1: "x"}}
    nested["a"][2] = nested
    with pytest.raises(TreecompError, match="contains itself"):
        treecomp.from_dict(nested)
