import csv
import io
import json
import os
import re
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import treecomp
from tests import oracles
from tests.support import (
    EXAMPLES,
    FEATURES,
    calibrated_model,
    need_module,
    random_model,
    random_records,
    run,
)
from treecomp.features import Feature
from treecomp.inspection.outline import outline_fields
from treecomp.support.dates import DateForm
from treecomp.support.notation import Notation

PENGUINS = EXAMPLES / "penguins.csv"


def check_partition(model, records):
    found = json.loads(json.dumps(model.rules().to_dict(), allow_nan=False))["rules"]
    assert [rule["number"] for rule in found] == list(range(1, len(found) + 1))
    matched = set()
    for record in records:
        (rule,) = [
            r for r in found if oracles.meets(r["conditions"], record, model.forest.features)
        ]
        assert rule["answer"] == oracles.answer_of(model, record)
        assert rule["number"] == oracles.rule_of(model, record)
        matched.add(rule["number"])
    for rule in found:
        assert len({each["column"] for each in rule["conditions"]}) == len(rule["conditions"])
    return matched, {rule["number"] for rule in found if rule["reachable"]}


@given(st.integers(), st.booleans())
def test_each_record_matches_one_rule_whose_answer_is_the_models(seed, regress):
    matched, reachable = check_partition(
        random_model(seed, regress=regress), random_records(seed, 30, FEATURES)
    )
    assert matched <= reachable


@pytest.mark.parametrize("size", oracles.SIZES)
@pytest.mark.parametrize("seed", range(5))
def test_a_rule_is_reachable_exactly_when_some_record_matches_it(seed, size):
    model = random_model(seed, features=(size, oracles.COLOUR), cuts=oracles.CUTS, regress=True)
    values = {name: oracles.VALUES[name] for name in ("size", "colour")}
    matched, reachable = check_partition(model, oracles.every_record(values))
    assert matched == reachable


@given(st.integers())
def test_rules_by_probability_give_each_records_probabilities(seed):
    model = calibrated_model(seed)
    found = model.rules(by="probability").to_dict()["rules"]
    for record in random_records(seed, 15):
        (rule,) = [each for each in found if oracles.meets(each["conditions"], record, FEATURES)]
        assert rule["number"] == oracles.rule_of(model, record, "probability")
        assert rule["answer"] == oracles.answer_of(model, record)
        assert rule["probabilities"] == oracles.chances_of(model, record)


def test_rules_go_by_probability_unasked_when_the_label_never_changes(tmp_path):
    model = oracles.risk_tree()
    assert [(rule.verdict, rule.premise) for rule in model.rules()] == [
        ("no, P(yes) 40%", "group = b"),
        ("no, P(yes) 0%", "group = a (or missing or unseen)"),
    ]
    assert "The label is always no" in str(model.rules())
    assert "group = b → no, P(yes) 40%  [rule 1: yes in 4 of 10 rows]" in str(model)
    assert "# rule 1: yes in 4 of 10 rows" in model.emit("python", proba=True)
    odd = treecomp.Model(replace(model.forest, classes=("a", "b */")))
    assert "rule 1: the second class in 4 of 10 rows" in odd.emit("c", proba=True)
    rows = list(csv.DictReader(io.StringIO(model.rules().to_csv(), newline="")))
    assert [row["probability of yes"] for row in rows] == ["0.4", "0"]
    model.save(tmp_path / "risk.json")
    assert run("rules", tmp_path / "risk.json", "--by", "label").stdout.endswith("  always\n")


def test_rules_follow_and_state_the_threshold():
    model = oracles.risk_tree().with_threshold(0.125)
    assert [(rule.answer, rule.evidence) for rule in model.rules()] == [
        ("yes", "4 of 10 rows"),
        ("no", "90 of 90 rows"),
    ]
    assert model.rules().threshold == 0.125
    rules = model.rules()
    for text in (rules, rules.to_markdown(), model, model.explain({"group": "a"})):
        assert "yes where P(yes) is above the threshold of 12.5%" in str(text)


@pytest.mark.parametrize(
    ("counts", "cut", "written"),
    [
        ("days", 19783, "2024-03-01"),
        ("seconds", 19783 * 86400 + 60, "2024-03-01 00:01:00"),
        ("clock", 52200, "14:30:00"),
    ],
)
def test_a_cut_on_dates_reads_as_a_date(counts, cut, written):
    model = oracles.one_cut(Feature("signup", dates=DateForm(counts)), cut)
    assert model.rules()[0].premise == f"signup ≤ {written}"
    assert model.rules()[0].conditions[0].to_dict()["ranges"][0]["at_most"] == written
    assert f"signup > {written} (or missing) → hi" in str(model)
    assert f"≤ {written}<" in model._repr_svg_()
    why = model.explain({"signup": written})
    assert f"signup is {written}, so signup ≤ {written}" in str(why)
    assert model.forest.features[0].number(why.changes["signup"]) == cut + 1


@given(st.integers(), st.booleans())
def test_a_forests_rules_add_up_to_its_scores(seed, regress):
    model = calibrated_model(seed, regress=regress, n_trees=3)
    forest, rules = model.forest, json.loads(json.dumps(model.rules().to_dict()))["rules"]
    head = outline_fields(forest)
    assert len(rules) == model.n_leaves == str(model).count("→")
    for record in random_records(seed, 8):
        met = [each for each in rules if oracles.meets(each["conditions"], record, FEATURES)]
        assert [each["tree"] for each in met] == [0, 1, 2]
        sums = [
            base + sum(each["amounts"].get(name, 0) for each in met)
            for name, base in zip(head["scores"], head["combine"]["base"], strict=True)
        ]
        expected = forest.scores(forest.read(record))
        assert [each / head["combine"]["divisor"] for each in sums] == pytest.approx(expected)


def test_a_forests_rules_are_counted_on_data_and_chosen_by_class():
    model = next(m for seed in range(20) if len((m := random_model(seed, n_trees=3)).classes) == 3)
    records = [each | {"y": "a"} for each in random_records(0, 60, cuts=(0.0, 0.1))]
    with pytest.warns(treecomp.UnseenWarning):
        rules = model.rules(records)
    for rule, fields in zip(rules, rules.to_dict()["rules"], strict=True):
        met = [each for each in records if oracles.meets(fields["conditions"], each, FEATURES)]
        wrong = sum(oracles.answer_of(model, each) != "a" for each in met)
        assert (rule.support, rule.errors) == (len(met), wrong)
    assert rules.to_csv().startswith("tree,rule,prediction,")
    assert rules.to_markdown().startswith("| tree | rule | y |")
    for tree in range(3):
        own, kept = (
            [r for r in each if r.tree == tree] for each in (rules, model.rules(label="b"))
        )
        amounts = {rule.number: rule.amounts.get("b", 0) for rule in own}
        mean = sum(amounts[r.number] * r.rows for r in own) / sum(r.rows for r in own)
        assert [r.number for r in kept] == [n for n in amounts if amounts[n] > mean + 1e-12]


def test_a_forests_importances_are_scikit_learns_before_it_scales_each_tree():
    ensemble = need_module("sklearn.ensemble")
    x = np.random.default_rng(0).normal(size=(300, 4))
    y = x[:, 0] + x[:, 1] ** 2
    for peer, target in (
        (ensemble.RandomForestClassifier(5, max_depth=4), np.digitize(y, [0, 1])),
        (ensemble.RandomForestRegressor(5, max_depth=4), y),
    ):
        peer.set_params(random_state=0, bootstrap=False, max_features=2).fit(x, target)
        gains = sum(each.tree_.compute_feature_importances(False) for each in peer.estimators_)
        model = treecomp.convert(peer)
        found = [model.importances()[name] for name in model.features]
        assert found == pytest.approx(gains / gains.sum())


def test_control_characters_never_reach_a_terminal(tmp_path):
    odd = "\x1b[2J\x9b"
    features = (Feature(f"c{odd}", "categorical", (f"p{odd}", "q")), Feature(f"n{odd}"))
    paths = [tmp_path / f"{name}.json" for name in ("tree", "other", "forest")]
    for path, seed, n_trees in zip(paths, (1, 2, 3), (None, None, 2), strict=True):
        forest = random_model(seed, features=features, n_trees=n_trees).forest
        classes = tuple(each + odd for each in forest.classes)
        treecomp.Model(replace(forest, classes=classes, target=odd, origin=odd)).save(path)
    record = [f"c{odd}=new{odd}", f"n{odd}=1"]
    for path in (paths[0], paths[2]):
        for arguments in (
            ["show", path],
            ["show", path, "--importances"],
            ["rules", path, "--by", "probability"],
            ["rules", path, "--format", "markdown"],
            ["explain", path, *record],
            ["explain", path, record[0]],
            ["explain", path, record[0], *record],
            ["diff", paths[1], path],
        ):
            result = run(*arguments)
            assert "\\x1b" in result.output
            assert not re.search("[\x1b\x9b]", result.output)


def test_conditions_on_a_column_are_merged_and_gaps_are_stated():
    ages = treecomp.train({"age": [20, 40, 50, 70, 71], "y": list("abbcc")})
    assert [rule.premise for rule in sorted(ages.rules(), key=lambda rule: rule.answer)] == [
        "age ≤ 30",
        "30 < age ≤ 60 (or missing)",
        "age > 60",
    ]
    jobs = treecomp.from_dict({"job": {"a": "x", "b": "x", "c, d": "x", "missing": "y", "e": "y"}})
    assert [rule.premise for rule in jobs.rules()] == [
        'job in {e, "missing"}',
        'job in {a, b, "c, d"} (or missing or unseen)',
    ]


def test_rule_numbers_are_those_of_the_generated_code():
    model = treecomp.train(EXAMPLES / "lenses.csv")
    in_code = re.findall(r'return "(.*)"  # rule (\d+): (\d+) of (\d+)', model.emit("python"))
    assert sorted(in_code, key=lambda each: int(each[1])) == [
        (rule.answer, str(rule.number), f"{rule.confidence * rule.rows:g}", f"{rule.rows:g}")
        for rule in model.rules()
    ]


@pytest.fixture(scope="module")
def penguins(tmp_path_factory):
    path = tmp_path_factory.mktemp("rules") / "penguins.json"
    treecomp.train(PENGUINS, "species", algorithm="id3", max_depth=2).save(path)
    return path


def penguin_rows():
    return list(csv.DictReader(PENGUINS.read_text(encoding="utf-8").splitlines()))


def test_support_and_errors_are_counted_on_the_data(penguins):
    model, rows = treecomp.load(penguins), penguin_rows()[::3]
    support = Counter(oracles.rule_of(model, row) for row in rows)
    errors = Counter(
        oracles.rule_of(model, r) for r in rows if oracles.answer_of(model, r) != r["species"]
    )
    assert errors
    for rule in model.rules(rows):
        assert (rule.support, rule.errors) == (support[rule.number], errors[rule.number])
    unlabelled = [{name: row[name] for name in row if name != "species"} for row in rows]
    for rule in model.rules(unlabelled):
        assert (rule.support, rule.errors) == (support[rule.number], None)
    partly = [row | {"species": None} if n % 2 else row for n, row in enumerate(rows)]
    assert [rule.support for rule in model.rules(partly)] == [r.support for r in model.rules(rows)]


def test_a_regression_rule_has_its_rmse():
    model = treecomp.train({"x": [1, 9], "y": [10.5, 20.5]}, task="regress")
    rules = model.rules({"x": [0, 2], "y": [13.5, 7.5]})
    assert {(rule.answer, rule.support, rule.rmse) for rule in rules} == {
        (10.5, 2, 3.0),
        (20.5, 0, None),
    }
    assert "| 2 | 3 |" in rules.to_markdown()


def test_filters_keep_the_rule_numbers(penguins):
    every = treecomp.load(penguins).rules()
    found = json.loads(run("rules", penguins, "--class", "Gentoo", "--json").stdout)["rules"]
    assert [r["number"] for r in found] == [r.number for r in every if r.answer == "Gentoo"] != []
    assert treecomp.load(penguins).rules(top=1)[0].rows == max(rule.rows for rule in every)
    assert 'did you mean "Gentoo"' in run("rules", penguins, "--class", "gento").stderr
    numbered = treecomp.from_dict({"a": {"p": 0, "q": 1}})
    assert [rule.answer for rule in numbered.rules(label="0")] == [0]


def test_text_stays_text_in_every_format():
    model = treecomp.from_dict({"=cmd|x": {"<b>*a*": "=SUM(A1)", "line\nbreak\x1b[2J": "<=50K"}})
    rules = model.rules()
    rows = list(csv.DictReader(io.StringIO(rules.to_csv(), newline="")))
    assert {row["prediction"] for row in rows} == {"'=SUM(A1)", "<=50K"}
    assert all(row["conditions"].startswith("'=cmd|x") for row in rows)
    table = rules.to_markdown().splitlines()
    assert {len(re.findall(r"(?<!\\)\|", line)) for line in table} == {6}
    assert r"\<b>\*a\*" in rules.to_markdown()
    for text in (str(rules), str(model)):
        assert r'"line\nbreak\x1b[2J"' in text


def test_a_decimal_comma_is_pointed_out():
    model = oracles.one_cut(Feature("v", notation=Notation(",", ".")), 1.125)
    for text in (model, model.rules(), model.explain({"v": "1,5"})):
        assert "1.125" in str(text)
        assert "reads text with a decimal comma" in str(text)


def test_weights_are_not_called_rows():
    model = treecomp.train({"x": list("ppq"), "y": list("aab")}, weights=[0.5, 0.25, 2.5])
    for text in (str(model), str(model.rules()), str(model.explain({"x": "p"}))):
        assert "weight 0.75" in text
        assert "row" not in text


def test_show_has_a_line_for_each_node_as_grown():
    model = treecomp.train(EXAMPLES / "lenses.csv")
    lines = str(model).splitlines()
    assert len(lines) == model.forest.tree.n_nodes
    assert sum("→" in line for line in lines) == model.n_leaves == 9
    assert model.show(depth=1).splitlines()[1:] == [
        "├─ tearRate = normal … 41.7% soft  [rules 1–6: 5 of 12 rows]",
        "└─ tearRate = reduced (or missing or unseen) → no lenses  [rule 7: 12 of 12 rows]",
    ]


def test_show_as_json_routes_records_as_the_model_does(tmp_path):
    model = random_model(11)
    model.save(tmp_path / "model.json")
    nodes = json.loads(run("show", tmp_path / "model.json", "--json").stdout)["nodes"]
    for record in random_records(11, 50):
        node = nodes[0]
        while not node["rule"]:
            children = [each for each in nodes if each["parent"] == node["id"]]
            (node,) = [c for c in children if oracles.meets([c["condition"]], record, FEATURES)]
        assert node["answer"] == oracles.answer_of(model, record)


@given(st.integers())
def test_show_words_each_test_as_its_json_does(seed):
    model = random_model(seed)
    nodes = outline_fields(model.forest)["nodes"][1:]
    for line, node in zip(str(model).splitlines()[1:], nodes, strict=False):
        assert re.search(f"─ {re.escape(node['condition']['text'])}( →|  \\[)", line)


def test_a_chain_2000_deep():
    model = oracles.chain(2000)
    assert max(map(len, str(model).splitlines())) < 200
    assert model.rules()[1999].premise == "1998 < x ≤ 1999"
    assert model.importances() == {"x": 1.0}


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a terminal")
@pytest.mark.parametrize("flags", [[], ["--code", "python"]])
def test_colour_goes_to_a_terminal_only(penguins, flags):
    plain = run("show", penguins, *flags).stdout
    assert "\x1b" not in plain
    reader, writer = os.openpty()
    command = [sys.executable, "-m", "treecomp", "show", penguins, *flags]
    subprocess.run(command, stdout=writer, check=True, env=os.environ | {"NO_COLOR": ""})
    coloured = b""
    while coloured.count(b"\n") < plain.count("\n"):
        coloured += os.read(reader, 1 << 16)
    os.close(reader), os.close(writer)
    assert b"\x1b[" in coloured
    assert re.sub(r"\x1b\[[\d;]*m|\r", "", coloured.decode()) == plain


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a terminal")
def test_csv_on_a_terminal_shows_control_characters_as_text(tmp_path):
    treecomp.from_dict({"a": {"p": "\x1b[2J", "q": "no"}}).save(tmp_path / "model.json")
    reader, writer = os.openpty()
    command = [sys.executable, "-m", "treecomp", "rules", "model.json", "--format", "csv"]
    subprocess.run(command, stdout=writer, check=True, cwd=tmp_path)
    shown = b""
    while shown.count(b"\n") < 3:
        shown += os.read(reader, 1 << 16)
    os.close(reader), os.close(writer)
    assert (b"\\x1b[2J" in shown, b"\x1b" in shown) == (True, False)


@pytest.mark.parametrize("command", [["show"], ["rules", "--format", "csv"], ["diff"]])
def test_reading_a_model_imports_no_heavy_library(penguins, command):
    paths = [penguins] * (2 if command == ["diff"] else 1)
    arguments = [sys.executable, "-X", "importtime", "-m", "treecomp", *command, *paths]
    imported = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
    assert "numpy" in imported
    assert not re.search(r"\| +(numba|pyarrow|jinja2|matplotlib)\b", imported)


def test_an_output_is_never_an_input(penguins, tmp_path):
    data = tmp_path / "rows.csv"
    data.write_bytes(PENGUINS.read_bytes())
    (tmp_path / "link.svg").symlink_to(penguins)
    before = penguins.read_bytes()
    for arguments in (
        ["rules", penguins, "-o", penguins],
        ["rules", penguins, "--data", data, "-o", data],
        ["show", penguins, "-o", tmp_path / "link.svg"],
    ):
        result = run(*arguments)
        assert (result.exit_code, "is also an input" in result.stderr) == (2, True)
    assert (penguins.read_bytes(), data.read_bytes()) == (before, PENGUINS.read_bytes())


def test_unknown_options_and_values_are_refused(penguins):
    model = treecomp.load(penguins)
    for call, message in (
        (lambda: model.show(dept=1), 'did you mean "depth"'),
        (lambda: model.show(depth=-1), "from 0 up"),
        (lambda: model.rules(top=0), "from 1 up"),
        (lambda: model.rules(encoding="gbk"), "none was given"),
        (lambda: model.diff(model, tolerance=-1), "from 0 up"),
        (lambda: model.rules(by="risk"), '"label", "probability"'),
        (lambda: random_model(1, regress=True).rules(by="probability"), "no probabilities"),
        (lambda: random_model(1, regress=True, n_trees=2).show(by="probability"), "no probab"),
    ):
        with pytest.raises(treecomp.TreecompError, match=message):
            call()
