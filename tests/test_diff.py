import csv
import itertools
import json
import random
import subprocess
import sys
import warnings
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import treecomp
from tests import oracles
from tests.oracles import COLOUR, CUTS, FLAG, SIZES
from tests.support import EXAMPLES, calibrated_model, random_model, random_records, run
from treecomp.core.build import Node, build
from treecomp.core.rules import rules_of
from treecomp.features import Feature
from treecomp.support.dates import DateForm
from treecomp.support.notation import Notation
from treecomp.tree import Forest

FEATURES = (SIZES[0], COLOUR, FLAG)


def check_against_search(old, new, records):
    """The regions are exactly the pairs of rules on which some record's answers differ."""
    difference = old.diff(new, limit=0, labels_only=True)
    differing = [r for r in records if oracles.answer_of(old, r) != oracles.answer_of(new, r)]
    assert difference.equivalent == difference.ok == (not difference) == (not differing)
    numbers = [rules_of(m.forest).original_rule for m in (old, new)]

    def rules(record):
        forests = (old.forest, new.forest)
        leaves = [each.tree.path(each.features, each.read(record))[-1] for each in forests]
        return numbers[0][leaves[0]], numbers[1][leaves[1]]

    pairs = [(region.old_rule, region.new_rule) for region in difference.regions]
    assert sorted(pairs) == sorted(set(map(rules, differing)))
    for region in difference.regions:
        assert oracles.answer_of(old, region.example) == region.old_answer != region.new_answer
        assert oracles.answer_of(new, region.example) == region.new_answer
        assert rules(region.example) == (region.old_rule, region.new_rule)
    check_largest_shift(old, new, records)
    return json.loads(json.dumps(difference.to_dict(), allow_nan=False)), differing


def check_largest_shift(old, new, records):
    difference = old.diff(new)
    largest = max(oracles.shift_of(old, new, record) for record in records)
    if largest < 1e-12:
        assert difference.shift is None
        return
    assert (difference.equivalent, difference.ok) == (False, False)
    assert difference.shift.size == pytest.approx(largest)
    assert oracles.shift_of(old, new, difference.shift_at.example) == pytest.approx(largest)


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
    Feature("size", "categorical", (-1, 0, 1), truncates=True),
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


@given(st.integers())
def test_the_largest_shift_between_stored_probabilities(seed):
    old, new = (calibrated_model(seed + n, features=FEATURES, cuts=CUTS) for n in (0, 1))
    check_largest_shift(old, new, oracles.every_record())


def test_the_largest_shift_among_many_classes():
    rng = random.Random(0)
    old, new = (
        treecomp.train(
            {"x": [n % 7 for n in range(700)]},
            [f"k{rng.randrange(90)}" for _ in range(700)],
            algorithm="id3",
        )
        for _ in range(2)
    )
    check_largest_shift(old, new, [{"x": x} for x in range(7)])


def test_models_with_one_label_differ_in_their_probabilities(tmp_path):
    paths = tmp_path / "old.json", tmp_path / "new.json"
    for path, at_risk in zip(paths, (4, 0), strict=True):
        oracles.risk_tree(at_risk).save(path)
    result = run("diff", *paths)
    assert (result.exit_code, "equivalent" in result.stdout) == (1, False)
    assert "The largest shift is 40 points: P(yes) 40% → 0%" in result.stdout
    assert "where group = b" in result.stdout
    assert run("diff", *paths, "--labels-only").exit_code == 0
    assert run("diff", *paths, "--tolerance", 0.41).exit_code == 0

    def on_rows(*flags):
        return run("diff", *paths, "--data", "-", *flags, input="group\na\nb\na\na\n")

    assert "1 of 4 rows shift (25.0%); the mean over all is 10 points" in on_rows().stdout
    assert on_rows("--fail-over", 0).exit_code == 0
    assert on_rows("--fail-over", "20%", "--tolerance", 0.1).exit_code == 1
    assert on_rows("--fail-over", "25%", "--tolerance", 0.1).exit_code == 0


HOMES = Feature("size", "categorical", ("NA", "own", "rent", "été"))
SPELT = (
    HOMES,
    replace(HOMES, exact=True),
    replace(HOMES, missing_as=0),
    replace(HOMES, spellings=(("let", 2),)),
    Feature("size", "categorical", ("NA", "OWN", "Rent", "rent")),
)
RAW = [
    "NA",
    "own",
    "OWN",
    "rent",
    "Rent",
    "RENT",
    " rent",
    "let",
    "LET",
    "été",
    "ÉTÉ",
    "?",
    "x",
    None,
]


@pytest.mark.parametrize("old_home", SPELT)
@pytest.mark.parametrize("new_home", SPELT)
def test_models_that_spell_their_categories_differently(old_home, new_home):
    def says_what_it_reads(feature):
        nodes = [Node(0, otherwise=5, children=list(range(1, 7)))]
        nodes += [Node(members=[code][: code < 5], values={0: code}, rows=1) for code in range(6)]
        return treecomp.Model(Forest((feature,), "y", None, (build(nodes)[0],)))

    old, new = map(says_what_it_reads, (old_home, new_home))
    regions = old.diff(new, limit=0).regions
    assert bool(regions) == (old_home != new_home)
    for each in regions:
        answers = oracles.answer_of(old, each.example), oracles.answer_of(new, each.example)
        assert answers == (each.old_answer, each.new_answer)
    met = {(old_home.code(raw), new_home.code(raw)) for raw in RAW}
    assert {(a, b) for a, b in met if a != b} <= {(r.old_answer, r.new_answer) for r in regions}


@pytest.mark.parametrize(
    ("old", "new", "note"),
    [
        ({}, {"notation": Notation(",", ".")}, '"2.500" was 2.5, and is now 2500'),
        ({"notation": Notation(prefix="$")}, {}, '"$1" was 1, and is now refused'),
        (
            {"dates": DateForm("days", "dmy", "/")},
            {"dates": DateForm("days", "mdy", "/")},
            '"02/03/2024" was 2024-03-02, and is now 2024-02-03',
        ),
        ({}, {"dates": DateForm()}, "held numbers, and now holds dates"),
    ],
)
def test_the_same_tree_is_not_equivalent_if_it_reads_numbers_otherwise(old, new, note):
    old, new = (oracles.one_cut(Feature("v", **each), 2020) for each in (old, new))
    for difference in (old.diff(new), old.diff(new, labels_only=True)):
        assert (difference.equivalent, difference.ok) == (False, False)
        assert note in str(difference)


def test_models_that_read_a_cell_otherwise_are_not_said_to_give_the_same_labels():
    old, new = oracles.risk_tree(4), oracles.risk_tree(0)
    difference = old.diff(treecomp.Model(replace(new.forest, absent_is_missing=True)))
    assert difference.shift
    assert difference.verdict == "The models differ in how they read their columns."


def test_what_a_sparse_matrix_leaves_out_is_part_of_the_reading():
    old = oracles.one_cut(Feature("v"), 1)
    difference = old.diff(treecomp.Model(replace(old.forest, absent_is_missing=True)))
    assert (difference.equivalent, "was 0, and is now missing" in str(difference)) == (False, True)


def test_days_are_compared_with_seconds():
    days = oracles.one_cut(Feature("at", dates=DateForm()), 19783)
    seconds = Feature("at", dates=DateForm("seconds"))
    assert days.diff(oracles.one_cut(seconds, 19784 * 86400 - 1)).equivalent
    (region,) = days.diff(oracles.one_cut(seconds, 19783 * 86400)).regions
    assert str(region.conditions[0]) == "2024-03-01 00:00:00 < at ≤ 2024-03-01 23:59:59"


@pytest.mark.parametrize("seed", range(16))
def test_forests_with_few_inputs_are_compared_on_them_all(seed):
    features = (SIZES[seed % 4], COLOUR, FLAG)
    shape = {"features": features, "cuts": CUTS, "regress": seed % 3 == 0}
    old = calibrated_model(seed, n_trees=3 if seed % 2 else None, **shape)
    new = calibrated_model(seed + 100, n_trees=2, **shape)
    records, difference = oracles.every_record(), old.diff(new)
    check_largest_shift(old, new, records)
    assert difference.tried is None
    for each in difference.regions:
        answers = oracles.answer_of(old, each.example), oracles.answer_of(new, each.example)
        assert answers == pytest.approx((each.old_answer, each.new_answer))
    if old.classes:
        met = {(oracles.answer_of(old, each), oracles.answer_of(new, each)) for each in records}
        found = [(each.old_answer, each.new_answer) for each in difference.regions]
        assert sorted(found) == sorted((a, b) for a, b in met if a != b)


def with_trees(model, trees, **changes):
    return treecomp.Model(replace(model.forest, trees=tuple(trees), **changes))


@pytest.fixture(scope="module")
def wide():
    """Two classes, and too many inputs to try them all."""
    features = tuple(Feature(f"x{n}") for n in range(12))
    cuts = [n / 7 for n in range(40)]
    models = (random_model(n, n_trees=30, features=features, cuts=cuts) for n in range(50))
    return next(each for each in models if len(each.forest.combine.base) == 1)


def test_forests_are_equivalent_only_where_that_is_shown(wide, tmp_path):
    trees = wide.forest.trees
    assert wide.diff(wide).equivalent is True
    moved = [replace(t, feature=np.where(t.feature < 0, -1, 11 - t.feature)) for t in trees]
    assert wide.diff(with_trees(wide, moved, features=wide.forest.features[::-1])).equivalent
    few = with_trees(wide, trees[:2])
    assert few.diff(with_trees(wide, trees[1::-1])).equivalent is True

    wide.save(tmp_path / "old.json")
    with_trees(wide, trees[::-1]).save(tmp_path / "new.json")
    result = run("diff", tmp_path / "old.json", tmp_path / "new.json", "--json")
    found = json.loads(result.stdout)
    assert (result.exit_code, found["equivalent"], found["tried"] > 10_000) == (1, None, True)
    assert "equivalent" not in found["verdict"]


def test_a_cut_that_moves_by_one_float_in_one_tree_is_found(wide):
    trees = list(wide.forest.trees)
    tree = trees[17]
    trees[17] = replace(tree, cut=np.append(np.nextafter(tree.cut[0], np.inf), tree.cut[1:]))
    new = with_trees(wide, trees)
    difference = wide.diff(new)
    assert difference.equivalent is False
    assert oracles.shift_of(wide, new, difference.shift_at.example) > 0


def test_a_threshold_that_barely_moves_is_found(wide):
    old, new = wide.with_threshold(0.5), wide.with_threshold(0.5001)
    (region,) = old.diff(new, labels_only=True).regions
    assert (oracles.answer_of(old, region.example), oracles.answer_of(new, region.example)) == (
        "b",
        "a",
    )


@pytest.mark.parametrize("lone", [False, True])
def test_rows_that_flip_and_the_column_behind_it(wide, lone):
    """The new model has one more tree, which reads only x3."""
    old = wide
    if lone:
        old = oracles.one_cut(Feature("x3"), 2.0)
        old = treecomp.Model(replace(old.forest, classes=("a", "b")))
    stump = [Node(3, 1.0, 0, [1, 2], rows=2), *(Node(rows=1, values={0: v}) for v in (-9, 9))]
    new = with_trees(wide, [*(() if lone else wide.forest.trees), build(stump)[0]])
    new = with_trees(new, new.forest.trees, combine=replace(wide.forest.combine, divisor=1.0))
    old = old if lone else with_trees(old, old.forest.trees, combine=new.forest.combine)
    rows = random_records(0, 200, wide.forest.features, cuts=[0.5, 1.5, 3.0])
    difference = old.diff(new, rows, limit=5)
    answers = [(oracles.answer_of(old, each), oracles.answer_of(new, each)) for each in rows]
    flipped = [number for number, (a, b) in enumerate(answers, 1) if a != b]
    assert list(difference.flipped_rows) == flipped != []
    groups = {(each.old_answer, each.new_answer): each.rows for each in difference.flips}
    assert groups == Counter(pair for pair in answers if pair[0] != pair[1])
    shifts = [oracles.shift_of(old, new, each) for each in rows]
    assert difference.mean_shift == pytest.approx(np.mean(shifts))
    assert next(iter(difference.columns)) == "x3"
    first = difference.changed_rows[0]
    assert first.shift.size == pytest.approx(max(shifts[number - 1] for number in flipped))
    assert next(iter(first.columns)) == "x3"
    assert f"row {first.row}: " in str(difference)
    json.dumps(difference.to_dict(), allow_nan=False)


@pytest.mark.parametrize("seed", range(30))
def test_a_model_with_one_small_change_is_equivalent_only_if_no_record_shows_it(seed):
    rng, shape = random.Random(seed), {"regress": seed % 4 == 0, "n_trees": seed % 3 or None}
    old = calibrated_model(seed, features=FEATURES, cuts=CUTS, **shape)
    *trees, last = old.forest.trees
    is_picked = (np.arange(last.n_nodes) == rng.randrange(last.n_nodes // 2 + 1)) * (
        last.feature >= 0
    )
    otherwise = np.where(is_picked, last.otherwise == 0, last.otherwise).astype(np.int32)
    changes = [
        {"trees": (*trees, replace(last, otherwise=otherwise))},
        {"trees": (last, *trees)},
        {"features": (rng.choice(SIZES), *FEATURES[1:])},
    ]
    new = treecomp.Model(replace(old.forest, **rng.choice(changes)))
    largest = max(oracles.shift_of(old, new, each) for each in oracles.every_record())
    assert old.diff(new).equivalent == (largest < 1e-12)


def test_a_file_is_read_as_scoring_reads_it_and_alike_for_both_models(tmp_path):
    model, table = oracles.one_cut(Feature("v"), 2), tmp_path / "rows.csv"
    table.write_text("v;w\n1,5;a\n2,5;b\n")
    with pytest.warns(treecomp.ReadingWarning, match="decimal mark"):
        assert model.diff(oracles.one_cut(Feature("v"), 3), table).flipped_rows == (2,)
    table.write_text("a\np\nq\n")
    old, new = (treecomp.from_dict({name: {"p": "no", "q": "yes"}}) for name in ("a", "x0"))
    with (
        pytest.raises(treecomp.TreecompError, match="other rows"),
        pytest.warns(UserWarning, match="unseen"),
    ):
        old.diff(new, table)


def test_a_classifier_against_a_regression_and_forests_with_no_split():
    models = [random_model(2, n_trees=2, regress=r, depth=d) for r in (0, 1) for d in (0, 3)]
    rows = random_records(0, 5, cuts=[0.0])
    for old, new in itertools.permutations([*models, random_model(2)], 2):
        with warnings.catch_warnings(action="ignore"):
            difference = old.diff(new, rows)
        flips = [oracles.answer_of(old, each) != oracles.answer_of(new, each) for each in rows]
        assert (difference.equivalent, difference.flipped) == (False, sum(flips))
        assert str(difference).startswith("The models")


def test_one_new_category_is_one_region():
    old = treecomp.from_dict({"job": {"cook": "no", "nurse": "no", "pilot": "yes"}})
    new = treecomp.from_dict({"job": {"actor": "yes", "cook": "no", "nurse": "no", "pilot": "yes"}})
    old_default, new_default = (oracles.answer_of(each, {"job": None}) for each in (old, new))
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
    near = old.diff(new, tolerance=0.25)
    assert near.equivalent
    assert near.verdict.endswith("to within 0.25.")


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
        if oracles.answer_of(old, row) != oracles.answer_of(new, row)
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
