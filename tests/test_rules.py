import csv
import io
import json
import os
import re
import subprocess
import sys
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import treecomp
from tests import oracles
from tests.support import EXAMPLES, FEATURES, random_model, random_records, run
from treecomp.inspection.outline import outline_fields

PENGUINS = EXAMPLES / "penguins.csv"


def check_partition(model, records):
    found = json.loads(json.dumps(model.rules().to_dict(), allow_nan=False))["rules"]
    assert [rule["number"] for rule in found] == list(range(1, len(found) + 1))
    matched = set()
    for record in records:
        (rule,) = [
            r for r in found if oracles.meets(r["conditions"], record, model.forest.features)
        ]
        assert rule["answer"] == model.predict_one(record)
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
        oracles.rule_of(model, r) for r in rows if model.predict_one(r) != r["species"]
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
        "├─ tearRate = normal … mostly soft  [rules 1–6: 5 of 12 rows]",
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
        assert node["answer"] == model.predict_one(record)


@given(st.integers())
def test_show_words_each_test_as_its_json_does(seed):
    model = random_model(seed)
    nodes = outline_fields(model.forest)["nodes"][1:]
    for line, node in zip(str(model).splitlines()[1:], nodes, strict=bool(nodes)):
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
        (lambda: model.diff(model, tolerance=1), "for regression"),
    ):
        with pytest.raises(treecomp.TreecompError, match=message):
            call()
