"""Generated Python and JavaScript as their users meet them, templates, and the compile command."""

import csv
import json
import math
import os
import re
import runpy
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import treecomp
from tests.backends import assert_agrees, balanced, chain, load_python, lone_model
from tests.support import (
    EXAMPLES,
    ROOT,
    calibrated_model,
    need_module,
    need_tool,
    random_model,
    run,
    unavailable,
)
from tests.test_codegen_reading import COLUMNS, node, telling_models
from treecomp.codegen.languages import languages
from treecomp.core.build import Node
from treecomp.features import Feature

LANGUAGES = tuple(languages())
PENGUINS = EXAMPLES / "penguins.csv"


@cache
def lenses():
    return treecomp.train(EXAMPLES / "lenses.csv", algorithm="id3")


@cache
def penguins():
    return treecomp.train(PENGUINS, "species", algorithm="id3")


def wide(n_branches):
    """A branch for each category: half of them answer, and half ask about a number."""
    categories = tuple(f"v{index:02}" for index in range(n_branches))
    nodes = [Node(0, children=list(range(1, n_branches + 1)))]
    nodes += [Node(members=[code], label=code) for code in range(n_branches)]
    for each in nodes[1::2]:
        each.feature, each.children = 1 + len(nodes) % 3 % 2, [len(nodes), len(nodes) + 1]
        nodes += [Node(label=each.label), Node(label=n_branches)]
    features = [Feature("c", "categorical", categories), Feature("x"), Feature("y")]
    return lone_model(nodes, features, range(n_branches + 1))


def test_python_is_nested_ifs_with_real_names_and_evidence():
    text = lenses().emit("python")
    assert text.startswith('"""Predicts "class" from age, prescript, astigmatic and tearRate.')
    assert '    if tear_rate == "normal":\n        if astigmatic == ' in text
    assert re.search(r'return "no lenses"  # rule \d: 12 of 12 rows; also any other tearRate', text)
    assert "import" not in text


def test_a_rule_has_one_number_and_count_in_every_language():
    found = [re.findall(r"rule \d+: \d+ of \d+ rows?", penguins().emit(each)) for each in LANGUAGES]
    assert len(found[0]) == len(penguins().rules())
    assert all(notes == found[0] for notes in found)


def test_the_python_for_lenses_is_short_and_has_its_rules_first():
    text = lenses().emit("python")
    assert len(text.splitlines()) < 60
    assert text.rindex("# rule") < text.index("def _")


def test_python_takes_the_rows_of_a_dict_reader():
    with open(PENGUINS, newline="") as file:
        found = list(map(load_python(penguins())["predict"], csv.DictReader(file)))
    assert found == penguins().predict(PENGUINS).tolist()


def test_python_names_an_absent_key_and_text_among_numbers_on_any_path():
    predict, record = load_python(penguins())["predict"], pd.read_csv(PENGUINS).iloc[0].to_dict()
    for index in penguins().forest.used:
        feature = penguins().forest.features[index]
        with pytest.raises(KeyError, match=feature.name):
            predict({name: value for name, value in record.items() if name != feature.name})
        if not feature.is_categorical:
            with pytest.raises(ValueError, match=f'"{feature.name}" holds numbers, but got .tall'):
                predict(record | {feature.name: "tall"})


def test_javascript_names_an_absent_key_even_one_that_every_object_has(tmp_path):
    nodes = [Node(0, 0.5, 1, [1, 2]), Node(label=0), Node(label=1)]
    lone_model(nodes, [Feature("constructor")], "ab").write(tmp_path / "m.mjs")
    script = """import { predict } from "./m.mjs";
        try { predict({}); } catch (error) { console.log(JSON.stringify(error.message)); }"""
    assert node(script, tmp_path) == 'the record has no "constructor"'


def test_the_declarations_name_each_export_and_input(tmp_path):
    module, declarations = (p.read_text() for p in lenses().write(tmp_path / "m.js", proba=True))
    exports = r"export (?:function|const) (\w+)"
    assert re.findall(exports, declarations) == re.findall(exports, module)
    assert '"tearRate": "normal" | "reduced" |' in declarations
    assert (tmp_path / "m.d.ts").exists()


def assorted_python():
    """Between them, these use every part of the template."""
    flags = treecomp.train({"x": [1, 2, 3], "list": list("aab")}, [True, False, True])
    everything = {"proba": True, "rule": True, "unknown": "error"}
    for model in (lenses(), penguins(), flags, wide(30), chain(90, 0), random_model(5)):
        yield from ((model, {}), (model, everything), (model, everything | {"layout": "table"}))
    for seed in range(4):
        yield random_model(seed, n_trees=3), {"proba": True, "layout": ("ifs", "table")[seed % 2]}
        yield random_model(seed, regress=True, n_trees=seed), {}
    yield from ((model, {}) for feature in COLUMNS for model in telling_models(feature))


def test_python_passes_ruffs_default_checks(tmp_path):
    need_module("ruff")
    for index, (model, options) in enumerate(assorted_python()):
        model.write(tmp_path / f"model_{index}.py", **options)
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", str(tmp_path)]
    done = subprocess.run([*command, "--output-format=concise"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def python_3_8():
    installed = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv", "versions")
    found = next(installed.glob("3.8*/bin/python"), None) or shutil.which("python3.8")
    return str(found or unavailable("python3.8 is not installed"))


def test_python_runs_on_3_8(tmp_path):
    for model, options in list(assorted_python())[:26]:
        assert_agrees(model, "python", tmp_path, toolchain=python_3_8(), **options)


def test_size_and_shape_choose_the_layout():
    assert "_part_" not in chain(30, 0).emit("python")
    assert "def _predict_part_2(x):" in chain(90, 0).emit("python")
    assert "_BY_C_" not in wide(12).emit("python")
    assert len(re.findall(r"if c in _PREDICT_BY_C_\d:", wide(30).emit("python"))) == 2
    assert "switch (x->c)" in wide(30).emit("c")
    assert "model_predict_part_1(x)" in balanced(1000).emit("c")
    large = balanced(13_000)
    assert "model_splits[]" in large.emit("c")
    assert "model_splits[]" not in large.emit("c", layout="ifs")
    assert "model_splits[]" in lenses().emit("c", layout="table")


@pytest.mark.parametrize("back_end", ["python", "c", "javascript"])
def test_wide_nodes_are_right(back_end, tmp_path):
    assert_agrees(wide(30), back_end, tmp_path, proba=True, rule=True)


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_header_gives_the_inputs_and_a_fingerprint_that_survives_saving(language, tmp_path):
    text = penguins().emit(language)
    assert '"island": categorical, one of "Biscoe", "Dream", "Torgersen"' in text
    assert '"bill_length_mm": numeric' in text
    penguins().save(tmp_path / "m.json")
    assert treecomp.load(tmp_path / "m.json").emit(language) == text
    assert re.search(r"treecomp model \w{16}", text)[0] not in lenses().emit(language)


@pytest.mark.parametrize(
    ("language", "options", "message"),
    [
        ("pyton", {}, 'did you mean "python"'),
        ("python", {"probas": True}, 'did you mean "proba"'),
        ("python", {"unknown": "ignore"}, "setting of unknown"),
        ("python", {"proba": "yes"}, "True or False"),
        ("c", {"prefix": "my-model"}, "cannot start a C name"),
        ("sql", {"dialect": "postgresql"}, 'did you mean "postgres"'),
        ("sql", {"keep": ["Prediction"]}, "two columns"),
        ("sql", {"table": "sales."}, "not the name of a table"),
    ],
)
def test_a_bad_option_is_named(language, options, message):
    with pytest.raises(treecomp.TreecompError, match=message):
        lenses().emit(language, **options)


def test_what_a_model_cannot_give_is_refused():
    with pytest.raises(treecomp.TreecompError, match="no probabilities"):
        random_model(1, regress=True).emit("python", proba=True)
    with pytest.raises(treecomp.TreecompError, match="no rule numbers"):
        random_model(1, n_trees=2).emit("python", rule=True)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lenses().save("lenses.json")
    return tmp_path


def test_check_fails_once_a_file_is_out_of_date(folder):
    def check(*flags):
        result = run("compile", "lenses.json", "-o", "m.c", "--check", *flags)
        return result.exit_code, result.stdout

    assert check() == (1, "".join(f"m.{s} is out of date: it does not exist.\n" for s in "ch"))
    assert run("compile", "lenses.json", "-o", "m.c").exit_code == 0
    Path("m.c").write_bytes(Path("m.c").read_bytes().replace(b"\n", b"\r\n"))
    assert check() == (0, "m.c is up to date.\nm.h is up to date.\n")
    assert "options" in check("--proba")[1]
    Path("m.h").write_text(edited := Path("m.h").read_text() + "/* mine */\n")
    assert check()[0] == 1
    assert Path("m.h").read_text() == edited
    penguins().save("lenses.json")
    assert "generated from model" in check()[1]


def test_nothing_of_the_users_is_overwritten(folder):
    shutil.copy("lenses.json", "model.py")
    Path("t.j2").write_text("{{ target }}")
    Path("app.h").write_text("int mine(void);\n")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for arguments, message in (
        (("lenses.json", "-o", "./lenses.json"), "also an input"),
        (("model.py", "-o", "model.py"), "also an input"),
        (("lenses.json", "-o", "t.j2", "--template", "t.j2"), "also an input"),
        (("lenses.json", "-o", "new.py", "-o", "app.c"), "not generated by treecomp"),
    ):
        result = run("compile", *arguments)
        assert (result.exit_code, message in result.stderr) == (2, True)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_asking_for_a_source_and_its_header_gives_a_pair(folder):
    assert run("compile", "lenses.json", "-o", "m.c", "-o", "m.h").exit_code == 0
    assert "rule 1" not in Path("m.h").read_text()


def test_compile_is_light_and_gives_the_same_bytes_under_any_hash_seed(folder):
    random_model(5).save("m.json")
    outputs = [word for suffix in ("py", "c", "js", "sql") for word in ("-o", f"m.{suffix}")]
    results = []
    for seed in "12":
        command = [sys.executable, "-X", "importtime", "-m", "treecomp", "compile", "m.json"]
        environment = os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": str(ROOT)}
        done = subprocess.run([*command, *outputs, "--proba"], capture_output=True, env=environment)
        assert done.returncode == 0
        assert not re.search(rb"\b(numba|pyarrow|pandas)\b", done.stderr)
        results.append({path: path.read_bytes() for path in folder.glob("m.*")})
    assert results[0] == results[1]


@pytest.mark.filterwarnings("ignore:Categories unseen")
@pytest.mark.parametrize("model", [penguins, lambda: chain(90, 0), lambda: random_model(5)])
def test_the_manuals_template_adds_perl(model, folder):
    page = (ROOT / "docs" / "templates.md").read_text(encoding="utf-8")
    Path("perl.j2").write_text(re.search(r"<<'END'\n(.*?)\nEND\n", page, re.DOTALL)[1] + "\n")
    model().save("m.json")
    assert run("compile", "m.json", "-o", "m.pl", "--template", "perl.j2").exit_code == 0
    forest, rng = model().forest, np.random.default_rng(0)
    numbers = [None, *(cut + step for cut in forest.tree.cut.tolist() for step in (0, 0.01))]
    choices = {
        f.name: [*f.categories, None, "99"] if f.is_categorical else numbers
        for f in forest.features
    }
    records = [{k: v[rng.integers(len(v))] for k, v in choices.items()} for _ in range(300)]
    script = r'require "./m.pl"; print predict($_), "\n" for @{JSON::PP::decode_json(<STDIN>)}'
    finite = [record for record in records if math.inf not in record.values()]
    done = subprocess.run(
        [need_tool("perl"), "-MJSON::PP", "-e", script.replace("<STDIN>", "scalar <STDIN>")],
        input=json.dumps(finite), capture_output=True, text=True, check=True,
    )  # fmt: skip
    assert done.stdout.split() == [model().predict_one(record) for record in finite]


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ target.__class__.__mro__ }}", "line 1: .*unsafe"),
        ("\n{{ classes.append(1) }}", "line 2: .*unsafe"),
        ("{% include 'lenses.json' %}", "no loader"),
        ("\n\n{{ clases }}", "line 3: 'clases' is undefined"),
        ("{% for %}", "line 1: Expected an expression"),
    ],
)
def test_a_template_stays_in_the_sandbox_and_its_mistakes_are_placed(template, message, folder):
    Path("t.j2").write_text(template)
    with pytest.raises(treecomp.TreecompError, match=f"t.j2, ?.*{message}"):
        lenses().emit(template="t.j2")


def calibrated_models():
    for seed in range(6):
        yield calibrated_model(seed, n_trees=3)
    yield calibrated_model(1, n_trees=2, regress=True)
    yield from map(calibrated_model, range(2))


@pytest.mark.parametrize("back_end", ["python", "c", "javascript"])
def test_links_and_stored_probabilities_are_followed(back_end, tmp_path):
    for index, model in enumerate(calibrated_models()):
        proba, layout = bool(model.classes and index % 3), ("ifs", "table")[index % 2]
        assert_agrees(model, back_end, tmp_path, proba=proba, layout=layout, sample=200)


def test_a_template_writes_a_json_output_unless_it_has_another(folder):
    Path("t.j2").write_text('{"target": {{ target | quoted }}}')
    assert run("compile", "lenses.json", "--template", "t.j2", "-o", "out.json").exit_code == 0
    assert json.loads(Path("out.json").read_text()) == {"target": "class"}
    run("compile", "lenses.json", "--template", "t.j2", "-o", "out.json", "-o", "out.txt")
    assert treecomp.load("out.json").classes == lenses().classes


def risk():
    """Always "no", with a probability of "yes" of 0 in group a and 0.4 in group b."""
    groups, labels = ["a"] * 90 + ["b"] * 10, ["no"] * 96 + ["yes"] * 4
    return treecomp.train({"group": groups}, labels, algorithm="id3")


def test_rules_go_by_probability_where_the_label_never_changes():
    code = load_python(risk(), rule=True)
    assert {code["rule"]({"group": group}) for group in "ab"} == {1, 2}
    assert 'return "no"  # rules 1 to 2' in risk().emit("python")
    assert load_python(risk(), rule=True, by="label")["rule"]({}) == 1


def test_compile_takes_a_threshold_and_verify_follows_it(folder):
    risk().save("risk.json")
    outputs = ("-o", "risk.py", "-o", "low.json")
    assert run("compile", "risk.json", "--threshold", "30%", *outputs).exit_code == 0
    assert runpy.run_path("risk.py")["predict"]({"group": "b"}) == "yes"
    assert treecomp.load("low.json").predict_one({"group": "b"}) == "yes"
    assert run("verify", "risk.json", "risk.py").exit_code == 0


def test_compiled_templates_are_kept_and_never_stale_or_fatal(tmp_path):
    def rendered(text=None):
        if text:
            (tmp_path / "t.j2").write_text(text)
        environment = runpy.run_path(loader)["environment"]()
        return environment.get_template("t.j2").render()

    loader = shutil.copy(ROOT / "templates" / "__init__.py", tmp_path)
    assert rendered("{{ 1 + 1 }}") == "2"
    (kept,) = (tmp_path / "__pycache__").iterdir()
    kept.write_bytes(kept.read_bytes()[:20])
    assert rendered() == "2"
    assert kept.stat().st_size > 20
    assert rendered("{{ 1 + 2 }}") == "3"
    shutil.rmtree(kept.parent)
    kept.parent.touch()  # nowhere to write
    assert rendered() == "3"
