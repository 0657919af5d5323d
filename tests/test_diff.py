import csv
import json
import subprocess
import sys
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import treecomp
from tests import oracles
from tests.oracles import COLOUR, CUTS, FLAG, SIZES
from tests.support import EXAMPLES, random_model, run
from treecomp.core.rules import merge_answers
from treecomp.features import Feature

FEATURES = (SIZES[0], COLOUR, FLAG)


def check_against_search(old, new, records):
    """The regions are exactly the pairs of rules on which some record's answers differ."""
    difference = old.diff(new, limit=0)
    differing = [r for r in records if old.predict_one(r) != new.predict_one(r)]
    assert difference.equivalent == difference.ok == (not difference) == (not differing)
    numbers = [merge_answers(m.forest.tree).original_rule for m in (old, new)]

    def rules(record):
        forests = (old.forest, new.forest)
        leaves = [each.tree.path(each.features, each.read(record))[-1] for each in forests]
        return numbers[0][leaves[0]], numbers[1][leaves[1]]

    pairs = [(region.old_rule, region.new_rule) for region in difference.regions]
    assert sorted(pairs) == sorted(set(map(rules, differing)))
    for region in difference.regions:
        assert old.predict_one(region.example) == region.old_answer != region.new_answer
        assert new.predict_one(region.example) == region.new_answer
        assert rules(region.example) == (region.old_rule, region.new_rule)
    return json.loads(json.dumps(difference.to_dict(), allow_nan=False)), differing


@given(st.integers(), st.booleans(), st.booleans())
def test_a_rearranged_tree_is_equivalent_unless_one_reachable_cell_changes(seed, regress, spoil):
    model = random_model(seed, regress=regress, features=FEATURES, cuts=CUTS)
    _, differing = check_against_search(
        model, oracles.regrown(model, seed, spoil), oracles.every_record()
    )
    assert spoil or not differing


@given(st.integers())
def test_the_conditions_cover_exactly_the_records_that_differ(seed):
    old, new = (random_model(seed + n, features=FEATURES, cuts=CUTS) for n in (0, 1))
    records = oracles.every_record()
    found, differing = check_against_search(old, new, records)
    for record in records:
        inside = [oracles.meets(each["conditions"], record, FEATURES) for each in found["regions"]]
        assert sum(inside) == (record in differing)


READINGS = (
    *SIZES,
    Feature("size", "categorical", (0, 1)),
    Feature("size", "categorical", (False, True)),
    Feature("size", "categorical", ("0", "01", "1", "2.5", "NA", "inf")),
)
SPELLINGS = ["0", "00", "1", "01", "001", "2.5", "02.5", "NA", "?", "inf", "Infinity"]


@pytest.mark.parametrize("old_size", READINGS)
@pytest.mark.parametrize("new_size", READINGS)
def test_models_that_read_their_columns_differently(old_size, new_size):
    pink = Feature("colour", "categorical", ("green", "pink", "red"))
    values = {"size": oracles.VALUES["size"] + SPELLINGS, "colour": oracles.VALUES["colour"]}
    for seed in range(3):
        old = random_model(seed, features=(old_size, COLOUR), cuts=CUTS)
        new = random_model(seed + seed % 2, features=(new_size, pink), cuts=CUTS)
        check_against_search(old, new, oracles.every_record(values))


def test_one_new_category_is_one_region():
    old = treecomp.from_dict({"job": {"cook": "no", "nurse": "no", "pilot": "yes"}})
    new = treecomp.from_dict({"job": {"actor": "yes", "cook": "no", "nurse": "no", "pilot": "yes"}})
    old_default, new_default = (each.predict_one({"job": None}) for each in (old, new))
    assert old_default == new_default == "no"
    (region,) = old.diff(new).regions
    assert region.example == {"job": "actor"}
    assert str(region).endswith("where job = actor\n  for example: job = actor")


def test_columns_that_come_and_go_are_noted_and_compared():
    old, new = (treecomp.from_dict({name: {"p": "no", "q": "yes"}}) for name in "ab")
    values = ["p", "q", "other", None]
    found, _ = check_against_search(old, new, oracles.every_record({"a": values, "b": values}))
    assert found["notes"] == ['The new model also reads "b".', 'The new model no longer reads "a".']


def test_a_tolerance_lets_regression_answers_be_near():
    old, new = (
        treecomp.train({"x": [1, 2], "y": [5.5, high]}, task="regress") for high in (7.5, 7.75)
    )
    assert "7.5 → 7.75" in str(old.diff(new, tolerance=0.2))
    assert old.diff(new, tolerance=0.25).equivalent


def test_chains_2000_deep_and_the_limit():
    assert oracles.chain(2000).diff(oracles.chain(2000)).equivalent
    (region,) = oracles.chain(2000).diff(oracles.chain(2001)).regions
    assert [str(each) for each in region.conditions] == ["x > 2000 (or missing)"]
    many = oracles.chain(2000).diff(oracles.chain(2000, step=2), limit=7)
    assert (len(many.regions), many.complete) == (7, False)
    assert "more than 7 regions" in str(many)


@pytest.fixture(scope="module")
def penguins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("diff")
    for depth in (1, 3):
        model = treecomp.train(
            EXAMPLES / "penguins.csv", "species", algorithm="id3", max_depth=depth
        )
        model.save(folder / f"{depth}.json")
    return folder / "1.json", folder / "3.json", EXAMPLES / "penguins.csv"


def test_flips_are_grouped_by_rule_and_decide_the_exit_status(penguins):
    old_path, new_path, data = penguins
    old, new = treecomp.load(old_path), treecomp.load(new_path)
    rows = list(csv.DictReader(data.read_text(encoding="utf-8").splitlines()))
    expected = Counter(
        (oracles.rule_of(old, row), oracles.rule_of(new, row))
        for row in rows
        if old.predict_one(row) != new.predict_one(row)
    )
    result = run("diff", old_path, new_path, "--data", data, "--json")
    found = json.loads(result.stdout)
    assert result.exit_code == 1
    assert {(f["old_rule"], f["new_rule"]): f["rows"] for f in found["flips"]} == expected
    assert (found["rows"], found["flipped"]) == (len(rows), expected.total())
    assert found["regions"][0]["rows"] == max(expected.values())

    share = expected.total() / len(rows)
    for bound, status in ((share, 0), (share - 0.001, 1), ("100%", 0), ("1%", 1), (5, 2), ("x", 2)):
        assert (
            run("diff", old_path, new_path, "--data", data, "--fail-over", bound).exit_code
            == status
        )
    assert "needs data" in run("diff", old_path, new_path, "--fail-over", 0.1).stderr
    header = data.read_text(encoding="utf-8").splitlines()[0]
    empty = run("diff", old_path, new_path, "--data", "-", "--fail-over", 0.1, input=header)
    assert empty.exit_code == 2
    same = run("diff", old_path, old_path)
    assert (same.exit_code, "equivalent" in same.stdout) == (0, True)


def test_rows_may_come_from_standard_input(penguins):
    old, new, data = penguins
    piped = run("diff", old, new, "--data", "-", input=data.read_bytes())
    assert piped.stdout == run("diff", old, new, "--data", data).stdout != ""


def test_a_closed_pipe_does_not_hide_a_difference(penguins):
    command = [sys.executable, "-m", "treecomp", "diff", *penguins[:2]]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 1)
